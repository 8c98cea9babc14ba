#include "base/system/file.h"

#include "base/text.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool read_all(int descriptor, void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t step = read(descriptor, (char *)data + done, size - done);
        if (step > 0)
            done += (size_t)step;
        else if (!step || errno != EINTR)
            return false;
    }
    return true;
}

bool write_all(int descriptor, const void *data, size_t size) {
    for (size_t done = 0; done < size;) {
        ssize_t step = write(descriptor, (const char *)data + done, size - done);
        if (step > 0)
            done += (size_t)step;
        else if (!step || errno != EINTR)
            return false;
    }
    return true;
}

static frit_status fail_because(const char *verb, const char *path, int cause, const char *reason) {
    char buffer[128];
    fail(FRIT_ERROR_FILE, "cannot %s %s: %s", verb, path,
         reason ? reason : strerror_r(cause, buffer, sizeof buffer));
    errno = cause;
    return FRIT_ERROR_FILE;
}

frit_status fail_file(const char *verb, const char *path) {
    return fail_because(verb, path, errno, NULL);
}

static frit_status require_regular(const char *verb, const char *path, const struct stat *status) {
    if (S_ISDIR(status->st_mode))
        return fail_because(verb, path, EISDIR, NULL);
    return S_ISREG(status->st_mode) ? FRIT_OK
                                    : fail_because(verb, path, EINVAL, "not a regular file");
}

frit_status source_open(Source *source, const char *path) {
    if (!path)
        return fail(FRIT_ERROR_VALUE, "the path is NULL");
    /* Opening a pipe would otherwise wait for a writer. */
    int descriptor = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    *source = (Source){path, descriptor >= 0, descriptor, 0};
    struct stat status;
    if (!source->is_open || fstat(descriptor, &status))
        return fail_file("read", path);
    source->size = (uint64_t)status.st_size;
    return require_regular("read", path, &status);
}

frit_status source_read(Source *source, void *data, size_t size) {
    errno = 0;
    if (read_all(source->descriptor, data, size))
        return FRIT_OK;
    return errno ? fail_file("read", source->path)
                 : fail_because("read", source->path, EIO, "it shrank while it was being read");
}

void source_close(Source *source) {
    int cause = errno;
    if (source->is_open)
        close(source->descriptor);
    source->is_open = false;
    errno = cause;
}

const char *base_name(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

const char *path_beside(Arena *arena, const char *path, const char *name) {
    return arena_format(arena, "%.*s%s", (int)(base_name(path) - path), path, name);
}

frit_status draft_open(Draft *draft, const char *path) {
    draft->path = path;
    draft->file.is_open = false;
    if (!path)
        return fail(FRIT_ERROR_VALUE, "the path is NULL");
    struct stat old;
    bool replaces = realpath(path, draft->target) && !stat(draft->target, &old);
    if (!replaces && (errno != ENOENT || !*base_name(path)))
        return fail_file("write", path);
    if (replaces && require_regular("write", path, &old))
        return FRIT_ERROR_FILE;
    if (!replaces && snprintf(draft->target, PATH_MAX, "%s", path) >= PATH_MAX)
        return fail_because("write", path, ENAMETOOLONG, NULL);

    const char *target = draft->target;
    snprintf(draft->folder, sizeof draft->folder, "%.*s.", (int)(base_name(target) - target),
             target);
    mode_t mode = replaces ? old.st_mode & ACCESSPERMS : DEFFILEMODE;
    if (!temporary_file(&draft->file, draft->folder, mode))
        return fail_file("write", path);
    if (replaces)
        fchmod(draft->file.descriptor, mode); /* past the umask, where the file system allows */
    return FRIT_OK;
}

frit_status draft_write(Draft *draft, const void *data, size_t size) {
    return write_all(draft->file.descriptor, data, size) ? FRIT_OK
                                                         : fail_file("write", draft->path);
}

frit_status draft_flush(Draft *draft) {
    return fsync(draft->file.descriptor) && errno != EINVAL ? fail_file("write", draft->path)
                                                            : FRIT_OK;
}

/* Makes a new name outlast a loss of power, where the file system can. */
static void flush_folder(const Draft *draft) {
    int folder = open(draft->folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (folder >= 0) {
        fsync(folder);
        close(folder);
    }
}

frit_status draft_close(Draft *draft, frit_status status) {
    if (!draft->file.is_open)
        return status;
    if (!status)
        status = draft_flush(draft);
    if (!status && !temporary_keep(&draft->file, draft->target))
        status = fail_file("write", draft->path);
    temporary_close(&draft->file);
    if (!status)
        flush_folder(draft);
    return status;
}
