/* Tells what a file is, when it is not what its reader took it for. */
#ifndef FRIT_FILES_FOREIGN_H
#define FRIT_FILES_FOREIGN_H

#include "base/system/file.h"

#define FORMAT_SAFETENSORS "a safetensors file"
#define FORMAT_NPY "a .npy file"
#define FORMAT_GRAPH "a graph file"

/* After a failure to read `source` as one of those: if it has the signature of another format, the
 * error becomes one that names that. */
void name_foreign_format(const Source *source, const char *expected);

#endif
