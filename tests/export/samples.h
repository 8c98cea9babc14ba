/* Graphs with references, gathered into a library in a temporary folder. */
#ifndef FRIT_TESTS_EXPORT_SAMPLES_H
#define FRIT_TESTS_EXPORT_SAMPLES_H

#include "ir/routine/routine.h"
#include "jit/temporary_cache.h"
#include "support/generate.h"
#include "support/harness_parts.h"

#include <inttypes.h>

typedef struct Sample {
    Reference reference;
    const char *label;
    const char *name; /* of its function */
} Sample;

typedef struct Samples {
    frit_library *library;
    bool flush_subnormals;
    bool lacks_lapack; /* where the library will run, so graphs that need it are left out */
    VEC(Sample) list;
} Samples;

static inline Samples new_samples(const Options *options) {
    Samples samples = {frit_library_new(options), options->flush_subnormals, .list = {0}};
    cr_assert(samples.library, "%s", frit_last_error());
    return samples;
}

static inline bool needs_lapack(const Graph *graph) {
    VEC_EACH (entry, graph->nodes) {
        const Node *node = *entry;
        if (node_body(node) ? needs_lapack(node_body(node))
                            : op_has(node->op, OP_ROUTINE) && node_elements(node) &&
                                  routine_call(node).calls_lapack)
            return true;
    }
    return false;
}

/* Takes the reference's graph. */
static inline void add_sample(Samples *samples, Reference reference, const char *label) {
    if (samples->lacks_lapack && needs_lapack(reference.graph)) {
        frit_graph_free(reference.graph);
        return;
    }
    Sample sample = {reference, label, test_format("sample_%d", samples->list.count)};
    cr_assert_eq(frit_library_add(samples->library, reference.graph, sample.name), FRIT_OK,
                 "%s: %s", label, frit_last_error());
    (void)VEC_PUSH(test_arena(), samples->list, sample);
}

/* So many of each family, or FRIT_TEST_COUNT, from FRIT_TEST_SEED on. Every other has loops. */
static inline void add_random_samples(Samples *samples, int count) {
    for (Family family = 0; family < FAMILY_COUNT; family++) {
        uint64_t left = test_setting("FRIT_TEST_COUNT", (uint64_t)count);
        for (uint64_t seed = test_setting("FRIT_TEST_SEED", 0); left; seed++) {
            Reference reference =
                seed % 2 ? generate_graph_with_loops(family, seed) : generate_graph(family, seed);
            if (reference.flush_subnormals != samples->flush_subnormals) {
                frit_graph_free(reference.graph);
                continue;
            }
            add_sample(samples, reference, test_format("family %d, seed %" PRIu64, family, seed));
            left--;
        }
    }
}

static inline const char *temporary_path(const char *file) {
    return test_format("%s/%s", cache_path, file);
}

static inline const char *write_samples(const Samples *samples, const char *file) {
    cr_assert_eq(frit_library_save(samples->library, temporary_path(file)), FRIT_OK, "%s",
                 frit_last_error());
    return temporary_path(file);
}

static inline void free_samples(Samples *samples) {
    VEC_EACH (sample, samples->list)
        frit_graph_free(sample->reference.graph);
    frit_library_free(samples->library);
}

/* The parameters of a call: a copy of each input, and then zeros for each result. */
typedef VEC(Array) Arrays;

static inline Arrays new_arrays(const Sample *sample) {
    Arrays arrays = {0};
    VEC_EACH (input, sample->reference.inputs) {
        Array copy = array_new(input->type);
        memcpy(copy.data, input->data, type_bytes(&input->type));
        (void)VEC_PUSH(test_arena(), arrays, copy);
    }
    VEC_EACH (output, sample->reference.graph->outputs)
        (void)VEC_PUSH(test_arena(), arrays, array_new((*output)->type));
    return arrays;
}

/* Holds what a call has left in the arrays, and any error that it gave, to the reference. */
static inline void expect_outcome(Sample *sample, const Arrays *arrays, int status,
                                  const char *error) {
    Graph *graph = sample->reference.graph;
    void **table = NEW_ARRAY(test_arena(), void *, arrays->count + graph->inputs.count + 1);
    int count = 0;
    VEC_EACH (array, *arrays)
        table[count++] = array->data;
    for (int i = 0; i < graph->inputs.count; i++) {
        graph->inputs.items[i].donated = false; /* so it may not change */
        if (graph->inputs.items[i].update)
            table[count++] = table[i];
    }
    Program program = {.executable.checks = {&(ProgramCheck){(frit_status)status, error}, 1, 1}};
    Ending ending = {status != 0, table, table + graph->inputs.count};
    const char *fault = find_argument_fault(&sample->reference, &ending);
    if (!fault)
        fault = compare_with_reference(&sample->reference, &program, &ending);
    cr_expect_null(fault, "%s: %s", sample->label, fault);
}

#endif
