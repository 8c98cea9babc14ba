#ifndef FRIT_FILES_ARCHIVE_H
#define FRIT_FILES_ARCHIVE_H

#include <frit/files.h>

/* The archive's own handle, or NULL, which is no error. */
const frit_buffer *archive_find(const frit_archive *archive, const char *name);

#endif
