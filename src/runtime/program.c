/* A program's life, and what it tells of itself. */
#include "runtime/program.h"

#include <frit/cache.h>
#include <stdlib.h>

Program *program_new(void) {
    Program *program = allocate_zeroed(sizeof *program, "a program");
    if (program)
        atomic_init(&program->references, 1);
    return program;
}

Program *program_retain(Program *program) {
    atomic_fetch_add_explicit(&program->references, 1, memory_order_relaxed);
    return program;
}

void frit_program_free(frit_program *program) {
    if (!program || atomic_fetch_sub(&program->references, 1) > 1)
        return;
    if (program->code)
        program->free_code(program->code);
    cuda_unload(&program->executable);
    arena_free(&program->arena);
    free(program);
}

int frit_program_argument_count(const frit_program *program) {
    return program ? program->arguments.count : 0;
}

int frit_program_result_count(const frit_program *program) {
    return program ? program->result_count : 0;
}

static Type result_type(const Program *program, int index) {
    bool exists = index >= 0 && index < frit_program_result_count(program);
    return exists ? program->outputs.items[index].type : (Type){FRIT_BOOL, FRIT_SCALAR};
}

frit_dtype frit_program_result_dtype(const frit_program *program, int index) {
    return result_type(program, index).dtype;
}

frit_shape frit_program_result_shape(const frit_program *program, int index) {
    return result_type(program, index).shape;
}

int frit_program_kernel_count(const frit_program *program) {
    return program ? program->kernels.count : 0;
}

const frit_kernel_info *frit_program_kernel_info(const frit_program *program, int index) {
    if (!program)
        return fail_null(FRIT_ERROR_VALUE, "program_kernel: the program is NULL");
    if (index < 0 || index >= program->kernels.count)
        return fail_null(FRIT_ERROR_INDEX,
                         "program_kernel: there is no kernel %d in a program of %d", index,
                         program->kernels.count);
    return &program->kernels.items[index];
}

const char *frit_program_kernel(const frit_program *program, int index) {
    const frit_kernel_info *info = frit_program_kernel_info(program, index);
    return info ? info->summary : NULL;
}

size_t frit_program_workspace_bytes(const frit_program *program) {
    return program ? program->executable.workspace_bytes : 0;
}

size_t frit_program_peak_bytes(const frit_program *program) {
    return program ? program->peak_bytes : 0;
}

bool frit_program_is_from_disk(const frit_program *program) {
    return program && program->is_from_disk;
}

bool frit_program_has_dynamic_work(const frit_program *program) {
    return program && program->has_dynamic_work;
}

const char *frit_program_report(const frit_program *program) {
    return program ? program->report
                   : fail_null(FRIT_ERROR_VALUE, "program_report: the program is NULL");
}

const char *frit_program_source(const frit_program *program) {
    if (program && program->source)
        return program->source;
    return fail_null(FRIT_ERROR_VALUE, "program_source: the program %s",
                     program ? "was compiled without frit_options_set_keep_source" : "is NULL");
}
