#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    frit_archive *archive = frit_archive_load(as_file(data, size));
    if (!succeeded(archive))
        return 0;
    for (int i = 0; i < frit_archive_count(archive); i++)
        check_buffer(frit_archive_get(archive, frit_archive_name(archive, i)), size);
    for (int i = 0; i < frit_archive_metadata_count(archive); i++)
        require(frit_archive_metadata(archive, frit_archive_metadata_key(archive, i)), "a value");
    frit_archive_free(archive);
    return 0;
}
