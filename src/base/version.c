#include <frit/core.h>

const char *frit_version(void) {
    return FRIT_VERSION;
}
