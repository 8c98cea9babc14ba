/* Reads the IDX files in which MNIST and Fashion-MNIST come. */
#ifndef IDX_H
#define IDX_H

#include <frit/frit.h>

/* The uint8 array of this rank in `folder`/`name`, with or without ".gz". If the file is missing or
 * malformed, the process ends with a message. */
frit_buffer *idx_read(const char *folder, const char *name, int rank);

#endif
