/* The CUDA back end: loop IR to CUDA C, and CUDA C to a CUBIN through NVRTC, which is opened on
 * first use. Neither needs a GPU or a driver. Everything here may be called from several threads at
 * once. */
#ifndef FRIT_CODEGEN_CUDA_CUDA_H
#define FRIT_CODEGEN_CUDA_CUDA_H

#include "ir/loop/loop.h"

/* One source that needs no headers. Functions with `block_threads` are kernels of the same name.
 * Runs inside an arena_run. */
void cuda_print(Text *text, const Module *module);

typedef struct Cubin {
    char *bytes;
    size_t size;
    char *log; /* ptxas's account of each kernel's registers and spills */
    char *ptx; /* what ptxas was given */
} Cubin;

/* Compiles for the architecture, which is 90 for sm_90, with the newest NVRTC that knows it. The
 * result is in the arena. This returns when memory runs out, even inside an arena_run. */
frit_status cuda_compile(Arena *arena, const char *source, int architecture, Cubin *cubin);

/* Adds what tells the newest NVRTC from other builds. False if nothing does, or it is missing. */
bool cuda_digest_generator(Digester *digester);

/* The latest architecture that NVRTC knows; or 0, with an error, if NVRTC is missing. */
int cuda_newest_architecture(void);

/* Where that NVRTC is; or NULL, with an error. */
const char *cuda_generator_path(void);

/* What to compile for, to run on a GPU of this architecture: itself, or if no NVRTC knows it, the
 * first of its generation or of an earlier one, whose PTX the driver can compile. */
int cuda_nearest_architecture(int architecture);

#endif
