/* Finds the libraries of NVIDIA's toolkit, for the code generator and for the runtime. */
#ifndef FRIT_BASE_SYSTEM_CUDA_TOOLKIT_H
#define FRIT_BASE_SYSTEM_CUDA_TOOLKIT_H

enum { CUDA_OLDEST_MAJOR = 12, CUDA_NEWEST_MAJOR = 13 };

/* The newest major version of the toolkit to use. A driver loads the code of its own and of earlier
 * ones. This does not start the driver, and needs none. */
int cuda_usable_major(void);

/* dlopen for a library such as "nvrtc", of a major version: where search_library looks, then under
 * CUDA_HOME, CUDA_PATH and /usr/local/cuda. NULL, with no error, if it is not found. */
void *cuda_open_library(const char *name, int major);

#endif
