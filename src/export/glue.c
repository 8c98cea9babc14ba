/* The C text that makes a library of compiled programs: each as static data, and its entries. */
#include "export/export.h"

#include <inttypes.h>
#include <string.h>

/* A field that the runtime reads and the glue does not print would be zero in every library. So
 * each printer lists all the fields of its struct, in order, and one that is added to the struct
 * stops this file from compiling. Print it, unless no call of an exported function can read it. */
#pragma GCC diagnostic error "-Wmissing-field-initializers"
#define ALL_FIELDS(type, ...) (void)sizeof((type){__VA_ARGS__})

/* Data that the assembler includes from a file, under the file's name. */
typedef struct Attachment {
    const char *file;
    const void *data;
    size_t size;
} Attachment;

typedef struct Glue {
    Export *export;
    Text data; /* declares the attachments */
    Text text;
    VEC(Attachment) attachments;
} Glue;

/* A C string literal for any bytes. Question marks are escaped too, or they could form a trigraph.
 */
static void print_string(Text *text, const char *string) {
    text_append(text, "\"");
    for (const unsigned char *at = (const unsigned char *)string; *at; at++)
        text_append(text, *at < ' ' || *at > '~' || strchr("\"\\?", *at) ? "\\%03o" : "%c", *at);
    text_append(text, "\"");
}

/* The name of an array that holds the data, which equal data share. */
static const char *attach(Glue *glue, const void *data, size_t size) {
    VEC_EACH (other, glue->attachments)
        if (other->size == size && (!size || memcmp(other->data, data, size) == 0))
            return other->file;
    const char *name = arena_format(&glue->export->arena, "attachment_%d", glue->attachments.count);
    (void)VEC_PUSH(&glue->export->arena, glue->attachments, (Attachment){name, data, size});
    put_file(glue->export, name, data, size);
    text_append(&glue->data, "ATTACH(%s);\n", name);
    return name;
}

/* Starts a field that is a VEC, which end_list ends. Its array has an item to spare, as C has no
 * empty ones. */
static void begin_list(Text *text, const char *field, const char *type) {
    text_append(text, "    .%s = {(%s[]){\n", field, type);
}

static void end_list(Text *text, int count) {
    text_append(text, "      {0}}, %d},\n", count);
}

static void print_numbers(Text *text, const int64_t *numbers, int count) {
    text_append(text, "(const int64_t[]){");
    for (int i = 0; i < count; i++)
        text_append(text, "%" PRId64 ", ", numbers[i]);
    text_append(text, "0}");
}

static void print_info(Text *text, const Routine *routine) {
    const Program *program = routine->program;
    text_append(text,
                "  .info = {\n    FRIT_EXPORTED_VERSION, \"%s\", \"frit \" FRIT_VERSION, \"%s\",\n",
                routine->name, program->target);
    text_append(text, "    %d, (const frit_parameter[]){\n", routine->parameters.count);
    VEC_EACH (parameter, routine->parameters) {
        const Type *type = &parameter->type;
        text_append(text, "      {");
        print_string(text, parameter->name);
        text_append(text, ", %d, \"%s\", %d, ", parameter->role, frit_dtype_name(type->dtype),
                    type->shape.rank);
        print_numbers(text, type->shape.dims, type->shape.rank);
        text_append(text, ", %zu},\n", type_bytes(type));
    }
    text_append(text, "      {0}},\n    %zu, %d, " GLUE_PREFIX "%s_generic},\n",
                routine_workspace_bytes(routine),
                program->executable.cuda ? 1 : program->executable.launch.threads, routine->name);
}

static void print_arrays(Text *text, const Program *program) {
    text_append(text, "  .arrays = (const ExportedArray[]){");
    VEC_EACH (argument, program->arguments)
        text_append(text, "{%d, -1}, ", dtype_size(dtype_real(argument->type.dtype)));
    VEC_EACH (output, program->outputs)
        text_append(text, "{%d, %d}, ", dtype_size(dtype_real(output->type.dtype)),
                    output->replaces);
    text_append(text, "{0}},\n");
}

static void print_cuda_launch(Text *text, const CudaLaunch *launch) {
    const unsigned *grid = launch->grid;
    const unsigned *block = launch->block;
    ALL_FIELDS(CudaLaunch, launch->kernel, {*grid}, {*block}, launch->shared_bytes, launch->numbers,
               launch->number_count, launch->is_cooperative, launch->may_start_early);
    text_append(text, ".launch = {\"%s\", {%u, %u, %u}, {%u, %u, %u}, %u, ", launch->kernel,
                grid[0], grid[1], grid[2], block[0], block[1], block[2], launch->shared_bytes);
    print_numbers(text, launch->numbers, launch->number_count);
    text_append(text, ", %d, %d, %d}", launch->number_count, launch->is_cooperative,
                launch->may_start_early);
}

static void print_cuda_loop(Text *text, const CudaLoop *loop) {
    ALL_FIELDS(CudaLoop, loop->length, loop->trips, loop->most_trips, loop->offset);
    text_append(text, ".loop = {%d, %d, %" PRId64 ", %" PRId64 "}", loop->length, loop->trips,
                loop->most_trips, loop->offset);
}

static void print_cuda_step(Text *text, const CudaStep *step) {
    ALL_FIELDS(CudaStep, step->kind, {step->launch});
    text_append(text, "      {%d, ", step->kind);
    if (step->kind == CUDA_STEP_LAUNCH)
        print_cuda_launch(text, &step->launch);
    else if (step->kind == CUDA_STEP_LOOP)
        print_cuda_loop(text, &step->loop);
    else
        arena_fail(text->arena, FRIT_ERROR_INTERNAL, "export: a step needs cuBLASLt or MPI");
    text_append(text, "},\n");
}

static void print_cuda_plan(Glue *glue, const CudaPlan *plan) {
    ALL_FIELDS(CudaPlan, plan->architecture, plan->ordinal, plan->cubin, plan->cubin_size,
               plan->ptx, plan->missing, plan->steps);
    Text *text = &glue->text;
    text_append(text, "    .cuda = &(const CudaPlan){.architecture = %d, .cubin = %s, .ptx = %s,\n",
                plan->architecture, attach(glue, plan->cubin, plan->cubin_size),
                attach(glue, plan->ptx, strlen(plan->ptx) + 1));
    begin_list(text, "steps", "CudaStep");
    VEC_EACH (step, plan->steps)
        print_cuda_step(text, step);
    end_list(text, plan->steps.count);
    text_append(text, "    },\n");
}

static void print_cpu_launch(Text *text, const Launch *code, const char *entry_symbol) {
    ALL_FIELDS(Launch, code->entry, code->threads, code->flush_subnormals, code->keep_team,
               code->observer, code->take_part, code->call);
    text_append(text, "    .launch = {.entry = %s, .threads = %d, .flush_subnormals = %d},\n",
                entry_symbol, code->threads, code->flush_subnormals);
}

static void print_executable(Glue *glue, const Executable *executable, const char *entry_symbol) {
    ALL_FIELDS(Executable, executable->array_count, executable->constants, executable->checks,
               executable->exchanges, executable->has_collectives, executable->has_callbacks,
               executable->workspace_bytes, executable->launch, executable->cuda,
               executable->cuda_loads);
    Text *text = &glue->text;
    text_append(text, "  .executable = {\n    .array_count = %d, .workspace_bytes = %zu,\n",
                executable->array_count, executable->workspace_bytes);

    begin_list(text, "constants", "ProgramConstant");
    VEC_EACH (constant, executable->constants) {
        ALL_FIELDS(ProgramConstant, constant->data, constant->bytes);
        text_append(text, "      {%s, %zu},\n", attach(glue, constant->data, constant->bytes),
                    constant->bytes);
    }
    end_list(text, executable->constants.count);

    begin_list(text, "checks", "ProgramCheck");
    VEC_EACH (check, executable->checks) {
        ALL_FIELDS(ProgramCheck, check->status, check->message);
        text_append(text, "      {%d, ", check->status);
        print_string(text, check->message);
        text_append(text, "},\n");
    }
    end_list(text, executable->checks.count);

    if (executable->cuda)
        print_cuda_plan(glue, executable->cuda);
    else
        print_cpu_launch(text, &executable->launch, entry_symbol);
    text_append(text, "  },\n");
}

static void print_entries(Text *text, const Routine *routine, int index) {
    const char *name = routine->name;
    text_append(text,
                "int " GLUE_PREFIX "%s_generic(void *const *arrays, frit_call *call) {\n"
                "  void *table[%d];\n"
                "  return call_exported(&function_%d, arrays, table, call);\n}\n",
                name, table_length(&routine->program->executable) + 1, index);
    text_append(text, "int " GLUE_PREFIX "%s(", name);
    print_parameters(text, routine, " ", true);
    text_append(text, ") {\n  return " GLUE_PREFIX "%s_generic((void *[]){", name);
    for (int i = 0; i < routine->parameters.count; i++)
        text_append(text, "(void *)%sp%d, ",
                    routine->parameters.items[i].role == FRIT_ROLE_NUMBER ? "&" : "", i);
    text_append(text, "0}, call);\n}\n");
    text_append(text,
                "const frit_exported *" GLUE_PREFIX "%s_info(void) { return &function_%d.info; }\n"
                "__attribute__((destructor)) static void unload_%d(void) {\n"
                "  free(atomic_exchange(&function_%d.spare, NULL));\n}\n\n",
                name, index, index, index);
}

static void print_routine(Glue *glue, const Routine *routine, int index) {
    Text *text = &glue->text;
    const Program *program = routine->program;
    if (!program->executable.cuda)
        text_append(text, "__typeof__(*(Entry)0) %s;\n", program->entry_symbol);
    text_append(text, "int " GLUE_PREFIX "%s_generic(void *const *, frit_call *);\n",
                routine->name);
    text_append(text, "static Exported function_%d = {\n", index);
    print_info(text, routine);
    print_executable(glue, &program->executable, program->entry_symbol);
    print_arrays(text, program);
    if (!program->executable.cuda)
        text_append(text, "  .features = \"%s\",\n", glue->export->options->target.features);
    if (program->calls_lapack)
        text_append(text, "  .open_libraries = lapack_open,\n");
    text_append(text, "};\n");
    print_entries(text, routine, index);
}

static const char preamble[] =
    "#include \"export/entries/entries.h\"\n"
    "#include \"native/native.h\"\n"
    "#include <stdlib.h>\n"
    "#define ATTACH(name) \\\n"
    "  __asm__(\".pushsection .rodata; .balign 64; \" #name \": .incbin \\\"\" #name \\\n"
    "          \"\\\"; .popsection\"); \\\n"
    "  extern const char name[] __attribute__((visibility(\"hidden\")))\n";

const char *write_glue(Export *export) {
    Glue glue = {export, {.arena = &export->arena}, {.arena = &export->arena}, {0}};
    text_append(&glue.data, "%s", preamble);
    for (int i = 0; i < export->routines.count; i++)
        print_routine(&glue, &export->routines.items[i], i);
    text_append(&glue.data, "\n%s", glue.text.chars);
    return glue.data.chars;
}
