#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    frit_buffer *buffer = frit_buffer_load(as_file(data, size));
    if (succeeded(buffer))
        check_buffer(buffer, size);
    return 0;
}
