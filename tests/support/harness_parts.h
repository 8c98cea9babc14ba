/* What harness.c shares with its counterpart for GPUs. Each returns NULL, or else a fault. */
#ifndef FRIT_TESTS_SUPPORT_HARNESS_PARTS_H
#define FRIT_TESTS_SUPPORT_HARNESS_PARTS_H

#include "jit/options.h"
#include "runtime/program.h"
#include "support/harness.h"

/* A call that has ended, with its memory on the host. */
typedef struct Ending {
    int64_t result; /* as an entry returns it */
    void **arguments, **outputs;
} Ending;

const char *find_argument_fault(const Reference *reference, const Ending *ending);
const char *compare_with_reference(Reference *reference, const Program *program,
                                   const Ending *ending);
const char *compare_calls(const Program *program, const Ending *first, const Ending *ending);

/* harness_gpu.c */
Configuration gpu_configuration_numbered(uint64_t number);
frit_status set_gpu_options(const Configuration *configuration, Options *options);
const char *find_gpu_fault(Reference *reference, const Program *program);

#endif
