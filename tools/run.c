/* frit run */
#include "values.h"

#include <stdlib.h>
#include <string.h>

typedef struct Run {
    frit_graph *graph;
    int result_count, argument_count;
    frit_buffer **buffers; /* the results, and then the arguments */
} Run;

/* The name of a buffer that is output: a result, or an argument that is updated. Otherwise NULL. */
static const char *output_name(const Run *run, int index, Label *spare) {
    int argument = index - run->result_count;
    if (argument < 0)
        return result_name(run->graph, index, spare);
    return frit_graph_argument_update(run->graph, argument)
               ? argument_name(run->graph, argument, spare)
               : NULL;
}

static bool move_to(const char *device, frit_buffer **buffer) {
    frit_buffer *moved = frit_buffer_to_device(*buffer, device);
    if (!require(moved))
        return false;
    frit_buffer_free(*buffer);
    *buffer = moved;
    return true;
}

/* Where a program for the target runs. */
static const char *device_for(const char *target) {
    if (!strncmp(target, "cpu", strlen("cpu")))
        return "cpu";
    return strstr(target, ":sm_") ? "cuda" : target;
}

/* Leaves every output on the CPU, so that nothing can fail once one has been printed. */
static bool compute(const Request *request, const Run *run) {
    frit_buffer **arguments = run->buffers + run->result_count;
    frit_options *options = request_options(request);
    frit_program *program = options ? frit_compile(run->graph, options) : NULL;
    bool ok = options && require(program);
    const char *device = device_for(request->target);
    for (int i = 0; ok && i < run->argument_count; i++)
        ok = move_to(device, &arguments[i]);
    ok = ok && require(!frit_program_run(program, arguments, run->argument_count, run->buffers,
                                         run->result_count) &&
                       !frit_synchronize(device));
    for (int i = 0; ok && i < run->result_count + run->argument_count; i++)
        ok = !output_name(run, i, &(Label){0}) || move_to("cpu", &run->buffers[i]);
    frit_program_free(program);
    frit_options_free(options);
    return ok;
}

static void print_outputs(const Run *run) {
    for (int i = 0; i < run->result_count + run->argument_count; i++) {
        const char *name = output_name(run, i, &(Label){0});
        if (name)
            print_array(name, run->buffers[i]);
    }
}

static bool save_outputs(const Run *run, const char *path) {
    frit_archive *archive = frit_archive_new();
    const frit_buffer *last = NULL;
    bool ok = require(archive);
    for (int i = 0; ok && i < run->result_count + run->argument_count; i++) {
        const char *name = output_name(run, i, &(Label){0});
        if (name)
            ok = require(!frit_archive_add(archive, name, last = run->buffers[i]));
    }
    bool is_npy = has_suffix(path, ".npy");
    if (ok && is_npy && frit_archive_count(archive) != 1)
        ok = complain(
            "a .npy file holds one array, but the graph gives %d; write a .safetensors file",
            frit_archive_count(archive));
    begin_writing();
    ok = ok && require(!(is_npy ? frit_buffer_save(last, path) : frit_archive_save(archive, path)));
    end_writing();
    frit_archive_free(archive);
    return ok;
}

Exit run_command(const Request *request) {
    const char *output = request->output;
    if (output && !has_suffix(output, ".npy") && !has_suffix(output, ".safetensors"))
        return misuse(request, "%s must end in .npy or .safetensors", output);
    frit_graph *graph = request_graph(request, request->operands[0]);
    Run run = {graph, frit_graph_result_count(graph), frit_graph_argument_count(graph), NULL};
    int count = run.result_count + run.argument_count;
    run.buffers = (frit_buffer **)allocate(count, sizeof(frit_buffer *));
    bool ok = graph && run.buffers &&
              read_arguments(graph, request->operands + 1, request->operand_count - 1,
                             run.buffers + run.result_count) &&
              compute(request, &run) && (!output || save_outputs(&run, output));
    if (ok && !output)
        print_outputs(&run);
    for (int i = 0; run.buffers && i < count; i++)
        frit_buffer_free(run.buffers[i]);
    free((void *)run.buffers);
    frit_graph_free(graph);
    return ok ? EXIT_DONE : EXIT_FAILED;
}
