/* An entry is a file: the size and the bytes of each part, then a digest of the key and the parts.
 * It is written under another name and renamed. It is not flushed, since the digest exposes
 * whatever a crash leaves. */
#include "jit/cache/disk.h"

#include "base/system/file.h"
#include "jit/cache/disk_directory.h"

#include <fcntl.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

typedef struct FileName {
    char chars[128];
} FileName;

static FileName entry_name(const Digest *key) {
    FileName name;
    snprintf(name.chars, sizeof name.chars, "%s" ENTRY_SUFFIX, digest_text(key).chars);
    return name;
}

static FileName draft_name(const Digest *key) {
    static atomic_uint drafts;
    FileName name;
    snprintf(name.chars, sizeof name.chars, "%s" ENTRY_SUFFIX ".%d.%u", digest_text(key).chars,
             (int)getpid(), drafts++);
    return name;
}

static Digest checksum(const Digest *key, const Blob *parts, int count) {
    Digester digester = digest_begin();
    digest_bytes(&digester, key, sizeof *key);
    for (int i = 0; i < count; i++) {
        digest_number(&digester, (int64_t)parts[i].size);
        digest_bytes(&digester, parts[i].bytes, parts[i].size);
    }
    return digest_end(&digester);
}

static bool read_part(int file, size_t file_size, Blob *part) {
    if (!read_all(file, &part->size, sizeof part->size) || part->size > file_size)
        return false;
    part->bytes = calloc(part->size + 1, 1);
    return part->bytes && read_all(file, part->bytes, part->size);
}

static bool read_entry(int file, const Digest *key, Blob *parts, int count) {
    struct stat status;
    if (fstat(file, &status) || !S_ISREG(status.st_mode) || !is_private(&status))
        return false;
    for (int i = 0; i < count; i++)
        if (!read_part(file, (size_t)status.st_size, &parts[i]))
            return false;
    Digest stored;
    Digest found = checksum(key, parts, count);
    return read_all(file, &stored, sizeof stored) && !memcmp(&stored, &found, sizeof found);
}

bool disk_read(const DiskSettings *settings, const Digest *key, Blob *parts, int count) {
    int directory = settings->enabled ? open_cache_directory(settings->directory) : -1;
    if (directory < 0)
        return false;
    int flags = O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC;
    int file = openat(directory, entry_name(key).chars, flags);
    close(directory);
    if (file < 0)
        return false;
    bool is_whole = read_entry(file, key, parts, count);
    if (is_whole)
        futimens(file, NULL); /* eviction goes by the time of modification */
    close(file);
    for (int i = 0; i < count && !is_whole; i++) {
        free(parts[i].bytes);
        parts[i] = (Blob){0};
    }
    return is_whole;
}

static bool write_entry(int file, const Digest *key, const Blob *parts, int count) {
    for (int i = 0; i < count; i++)
        if (!write_all(file, &parts[i].size, sizeof parts[i].size) ||
            !write_all(file, parts[i].bytes, parts[i].size))
            return false;
    Digest sum = checksum(key, parts, count);
    return write_all(file, &sum, sizeof sum);
}

static void publish(int directory, const Digest *key, const Blob *parts, int count) {
    FileName draft = draft_name(key);
    int flags = O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC;
    int file = openat(directory, draft.chars, flags, S_IRUSR | S_IWUSR);
    if (file < 0)
        return;
    bool is_whole = write_entry(file, key, parts, count);
    if (close(file) || !is_whole ||
        renameat(directory, draft.chars, directory, entry_name(key).chars))
        unlinkat(directory, draft.chars, 0);
}

void disk_write(const DiskSettings *settings, const Digest *key, const Blob *parts, int count) {
    int directory = settings->enabled ? make_cache_directory(settings->directory) : -1;
    if (directory < 0)
        return;
    size_t bytes = sizeof(Digest);
    for (int i = 0; i < count; i++)
        bytes += sizeof parts[i].size + parts[i].size;
    if (reserve_cache_space(directory, bytes, settings->limit))
        publish(directory, key, parts, count);
    close(directory);
}
