/* What environment.cmake does, for a test program that is run by hand. */
#include <stdlib.h>

__attribute__((constructor)) static void turn_off_disk_cache(void) {
    setenv("FRIT_CACHE", "0", 1);
}
