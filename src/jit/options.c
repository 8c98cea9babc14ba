#include "jit/options.h"

#include "codegen/cpu/cpu.h"
#include "jit/cache/settings.h"

#include <frit/diagnostics.h>
#include <frit/resources.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

frit_status options_copy(const Options *options, Options *copy) {
    *copy = options ? *options : (Options){0};
    return options ? FRIT_OK : frit_options_set_target(copy, "cpu");
}

frit_options *frit_options_new(void) {
    Options *options = allocate_zeroed(sizeof *options, "options");
    if (options && options_copy(NULL, options)) {
        free(options);
        return NULL;
    }
    return options;
}

void frit_options_free(frit_options *options) {
    free(options);
}

static frit_status no_options(void) {
    return fail(FRIT_ERROR_VALUE, "the options are NULL");
}

frit_status frit_options_set_threads(frit_options *options, int threads) {
    if (!options)
        return no_options();
    if (threads < 0 || threads > FRIT_MAX_THREADS)
        return fail(FRIT_ERROR_VALUE, "threads must be from 0 (the default) to %d, not %d",
                    FRIT_MAX_THREADS, threads);
    options->threads = threads;
    return FRIT_OK;
}

frit_status frit_options_set_target(frit_options *options, const char *target) {
    if (!options)
        return no_options();
    Target cpu = {0};
    GpuTarget gpu = {0};
    int ordinal = 0;
    bool is_cuda = target && strncmp(target, "cuda", strlen("cuda")) == 0;
    frit_status status = is_cuda ? cuda_target(target, &gpu, &ordinal) : cpu_target(target, &cpu);
    if (status)
        return status;
    options->target = cpu;
    options->gpu = gpu;
    options->ordinal = ordinal;
    snprintf(options->target_name, sizeof options->target_name, "%s", target);
    return FRIT_OK;
}

frit_status frit_options_set_keep_subnormals(frit_options *options, bool keep) {
    if (!options)
        return no_options();
    options->flush_subnormals = !keep;
    return FRIT_OK;
}

frit_status frit_options_set_keep_source(frit_options *options, bool keep) {
    if (!options)
        return no_options();
    options->keep_source = keep;
    return FRIT_OK;
}

frit_status frit_options_set_debug_nans(frit_options *options, bool on) {
    if (!options)
        return no_options();
    options->debug_nans = on ? TOGGLE_ON : TOGGLE_OFF;
    return FRIT_OK;
}

frit_status frit_options_set_recompile(frit_options *options, frit_recompile policy) {
    if (!options)
        return no_options();
    if (validate_recompile(policy))
        return FRIT_ERROR_VALUE;
    options->recompile = policy;
    return FRIT_OK;
}
