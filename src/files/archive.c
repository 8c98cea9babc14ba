/* Archives in memory: two ordered maps from text, one to buffers and one to text. */
#include "base/quote.h"
#include "files/files.h"

#include <stdlib.h>
#include <string.h>

struct frit_archive {
    Arena arena;
    NameMap arrays;
    NameMap metadata;
};

static bool has_key(const void *entry, const void *key) {
    return !strcmp(((const NameEntry *)entry)->key, key);
}

NameEntry *name_map_find(const NameMap *map, const char *key) {
    return hash_set_find(&map->by_key, hash_string(key), has_key, key);
}

bool name_map_add(Arena *arena, NameMap *map, const char *key, void *value) {
    NameEntry *entry =
        arena_copy(arena, &(NameEntry){arena_string(arena, key), value}, sizeof *entry);
    if (!entry || !entry->key || !VEC_PUSH(arena, map->entries, entry))
        return false;
    bool is_added = hash_set_add(arena, &map->by_key, hash_string(key), entry);
    map->entries.count -= !is_added;
    return is_added;
}

static const char *key_at(const NameMap *map, int index) {
    int count = map ? map->entries.count : 0;
    if (index >= 0 && index < count)
        return map->entries.items[index]->key;
    return fail_null(FRIT_ERROR_INDEX, "there is no entry %d: the archive has %d", index, count);
}

frit_archive *frit_archive_new(void) {
    return allocate_zeroed(sizeof(frit_archive), "an archive");
}

void frit_archive_free(frit_archive *archive) {
    if (!archive)
        return;
    VEC_EACH (entry, archive->arrays.entries)
        frit_buffer_free((*entry)->value);
    arena_free(&archive->arena);
    free(archive);
}

static frit_status validate(const frit_archive *archive, const char *what, const char *text) {
    if (!archive || !text)
        return fail(FRIT_ERROR_VALUE, "%s is NULL", archive ? what : "the archive");
    return is_utf8(text) ? FRIT_OK : fail(FRIT_ERROR_VALUE, "%s is not UTF-8", what);
}

frit_status frit_archive_add(frit_archive *archive, const char *name, const frit_buffer *buffer) {
    if (validate(archive, "an array's name", name))
        return FRIT_ERROR_VALUE;
    if (!strcmp(name, "__metadata__"))
        return fail(FRIT_ERROR_VALUE, "safetensors reserves the name \"%s\"", name);
    if (name_map_find(&archive->arrays, name))
        return fail(FRIT_ERROR_VALUE, "two arrays are named \"%s\"", name);
    frit_buffer *share = frit_buffer_share(buffer);
    if (share && name_map_add(&archive->arena, &archive->arrays, name, share))
        return FRIT_OK;
    frit_buffer_free(share);
    return frit_last_status();
}

frit_status frit_archive_set_metadata(frit_archive *archive, const char *key, const char *value) {
    if (validate(archive, "a metadata key", key) || validate(archive, "a metadata value", value))
        return FRIT_ERROR_VALUE;
    char *copy = arena_string(&archive->arena, value);
    NameEntry *entry = name_map_find(&archive->metadata, key);
    if (copy && entry)
        entry->value = copy;
    else if (!copy || !name_map_add(&archive->arena, &archive->metadata, key, copy))
        return FRIT_ERROR_MEMORY;
    return FRIT_OK;
}

int frit_archive_count(const frit_archive *archive) {
    return archive ? archive->arrays.entries.count : 0;
}

const char *frit_archive_name(const frit_archive *archive, int index) {
    return key_at(archive ? &archive->arrays : NULL, index);
}

frit_buffer *frit_archive_get(const frit_archive *archive, const char *name) {
    if (validate(archive, "an array's name", name))
        return NULL;
    const frit_buffer *buffer = archive_find(archive, name);
    return buffer ? frit_buffer_share(buffer)
                  : fail_null(FRIT_ERROR_VALUE, "no array is named \"%s\"", name);
}

int frit_archive_metadata_count(const frit_archive *archive) {
    return archive ? archive->metadata.entries.count : 0;
}

const char *frit_archive_metadata_key(const frit_archive *archive, int index) {
    return key_at(archive ? &archive->metadata : NULL, index);
}

const char *frit_archive_metadata(const frit_archive *archive, const char *key) {
    const NameEntry *entry = archive && key ? name_map_find(&archive->metadata, key) : NULL;
    return entry ? entry->value : NULL;
}

const frit_buffer *archive_find(const frit_archive *archive, const char *name) {
    const NameEntry *entry = name_map_find(&archive->arrays, name);
    return entry ? entry->value : NULL;
}
