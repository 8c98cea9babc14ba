#include "support/device.h"

#include <criterion/criterion.h>
#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

const char *test_device(void) {
    const char *device = getenv("FRIT_TEST_DEVICE");
    return device ? device : "cpu";
}

bool test_device_is_gpu(void) {
    return strcmp(test_device(), "cpu") != 0;
}

void skip_on_gpu(const char *reason) {
    if (test_device_is_gpu())
        cr_skip_test("%s", reason);
}

static bool find(void *library, const char *name, void *function) {
    void *address = dlsym(library, name);
    memcpy(function, &address, sizeof address);
    return address;
}

const StandIn *test_standin(void) {
    static StandIn standin;
    void *driver = test_device_is_gpu() ? dlopen("libcuda.so.1", RTLD_NOW) : NULL;
    bool found = driver && find(driver, "standin_set", &standin.set) &&
                 find(driver, "standin_count", &standin.count) &&
                 find(driver, "standin_fault", &standin.fault) &&
                 find(driver, "standin_forgive", &standin.forgive) &&
                 find(driver, "standin_finish", &standin.finish) &&
                 find(driver, "standin_forbid", &standin.forbid) &&
                 find(driver, "standin_allow", &standin.allow);
    return found ? &standin : NULL;
}
