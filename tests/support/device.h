/* The device that the tests of compiled code run on: "cpu", or else FRIT_TEST_DEVICE. */
#ifndef FRIT_TESTS_SUPPORT_DEVICE_H
#define FRIT_TESTS_SUPPORT_DEVICE_H

#include <stdbool.h>
#include <stdint.h>

const char *test_device(void);
bool test_device_is_gpu(void);

/* Ends the test as skipped unless the device is the CPU. */
void skip_on_gpu(const char *reason);

/* The functions of standin/standin.h. */
typedef struct StandIn {
    int (*set)(const char *name, int64_t value);
    int64_t (*count)(const char *name);
    const char *(*fault)(void);
    void (*forgive)(void);
    void (*finish)(void);
    void (*forbid)(uint64_t address, uint64_t bytes);
    void (*allow)(void);
} StandIn;

/* NULL on the CPU and on a real GPU. */
const StandIn *test_standin(void);

#endif
