/* The harness on the CPU, and the comparisons that hold on any device. */
#include "base/integer.h"
#include "ir/interpreter/interpret.h"
#include "support/device.h"
#include "support/guarded.h"
#include "support/harness_parts.h"

#include <inttypes.h>
#include <string.h>

Configuration configuration_numbered(uint64_t number) {
    if (test_device_is_gpu())
        return gpu_configuration_numbered(number);
    static const int threads[] = {1, 2, 3, 7};
    static const Configuration targets[] = {
        {0},
        {.target = "cpu:x86-64-v3", .tiny_caches = true},
        {.neon_tiles = true},
        {.tiny_caches = true},
        {.target = "cpu:x86-64-v2"},
        {.target = "cpu:x86-64-v3"},
        {.neon_tiles = true, .tiny_caches = true},
    };
    Configuration configuration = targets[number % COUNT_OF(targets)];
    configuration.threads = threads[number % COUNT_OF(threads)];
    configuration.free_barriers = configuration.threads > 1 && number % 5 != 0;
    return configuration;
}

const char *configuration_text(const Configuration *configuration) {
    if (test_device_is_gpu())
        return test_format("%s%s%s%s%s", configuration->target,
                           configuration->tiny_gpu ? ", tiny GPU" : "",
                           configuration->eager_library ? ", eager library" : "",
                           configuration->grid_loops ? ", grid loops" : "",
                           configuration->loop_kernels ? test_format(", host loops from %d kernels",
                                                                     configuration->loop_kernels)
                                                       : "");
    return test_format("%s, %d threads%s%s%s",
                       configuration->target ? configuration->target : "cpu",
                       configuration->threads, configuration->neon_tiles ? ", NEON tiles" : "",
                       configuration->tiny_caches ? ", tiny caches" : "",
                       configuration->free_barriers ? ", free barriers" : "");
}

static Program *compile(const Reference *reference, const Configuration *configuration) {
    Options options = {0};
    if (test_device_is_gpu())
        return set_gpu_options(configuration, &options) ? NULL
                                                        : frit_compile(reference->graph, &options);
    if (options_copy(NULL, &options))
        return NULL;
    Options other = options;
    if (configuration->target && !frit_options_set_target(&other, configuration->target) &&
        other.target.runs_here)
        options = other;
    options.threads = configuration->threads;
    options.flush_subnormals = reference->flush_subnormals;
    if (configuration->neon_tiles) {
        options.target.vector_bytes = 16;
        options.target.vector_registers = 32;
        options.target.has_masked_loads = options.target.has_masked_stores = false;
    }
    if (configuration->tiny_caches) {
        options.target.l1_bytes = 1024;
        options.target.l2_bytes = 8192;
        options.target.l3_bytes = 65536;
    }
    /* The emitter does its work by other instructions. */
    options.target.has_pair_fma |= options.target.has_fma && configuration->tiny_caches;
    if (configuration->free_barriers) {
        options.target.team = (TeamCosts){0};
        options.target.blocking = (BlockingCosts){.least_block = 1};
    }
    return frit_compile(reference->graph, &options);
}

static const char *find_signature_fault(const Graph *graph, const Program *program) {
    NodeVec results = results_of(graph);
    if (program->arguments.count != graph->inputs.count ||
        program->outputs.count != results.count || program->result_count != graph->outputs.count)
        return "the program has the wrong number of arguments or outputs";
    for (int i = 0; i < results.count; i++) {
        const ProgramOutput *output = &program->outputs.items[i];
        const GraphInput *input =
            output->replaces < 0 ? NULL : &graph->inputs.items[output->replaces];
        bool placed = i < program->result_count ? !input || input->donated
                                                : input && input->update == results.items[i];
        if (!placed || (input && type_bytes(&input->node->type) != type_bytes(&output->type)))
            return test_format("output %d replaces argument %d", i, output->replaces);
        if (!type_equal(&output->type, &results.items[i]->type))
            return test_format("output %d is %s", i, type_text(&output->type).chars);
    }
    return NULL;
}

/* How one launch differs from the others. */
typedef struct Trial {
    int threads;
    bool at_end;
    unsigned char poison;
    bool cancelled;
} Trial;

typedef struct Call {
    VEC(Guarded) memory; /* the arguments, the outputs in new memory, the workspace */
    Ending ending;       /* its arguments and outputs are parts of one table */
} Call;

static void *add_memory(Call *call, const Trial *trial, size_t bytes, int alignment) {
    Guarded guarded = guarded_new(bytes, (size_t)alignment, trial->at_end, trial->poison);
    (void)VEC_PUSH(test_arena(), call->memory, guarded);
    return guarded.data;
}

static void *add_array(Call *call, const Trial *trial, const Type *type) {
    return add_memory(call, trial, type_bytes(type), dtype_size(dtype_real(type->dtype)));
}

static Call make_call(const Reference *reference, const Program *program, const Trial *trial) {
    int entries =
        program->arguments.count + program->outputs.count + program->executable.constants.count;
    void **table = NEW_ARRAY(test_arena(), void *, entries);
    Call call = {.ending.arguments = table};
    void **next = table;
    VEC_EACH (input, reference->inputs)
        *next++ =
            memcpy(add_array(&call, trial, &input->type), input->data, type_bytes(&input->type));
    call.ending.outputs = next;
    VEC_EACH (output, program->outputs)
        *next++ =
            output->replaces < 0 ? add_array(&call, trial, &output->type) : table[output->replaces];
    VEC_EACH (constant, program->executable.constants)
        *next++ = (void *)constant->data;
    void *workspace = add_memory(&call, trial, program->executable.workspace_bytes, CACHE_LINE);

    Launch code = program->executable.launch;
    code.threads = trial->threads;
    code.keep_team = true;
    CancelToken token = {.is_cancelled = trial->cancelled};
    call.ending.result = launch(&code, table, workspace, &token);
    return call;
}

static void free_call(Call *call) {
    VEC_EACH (guarded, call->memory)
        guarded_free(guarded);
}

const char *find_argument_fault(const Reference *reference, const Ending *ending) {
    for (int i = 0; i < reference->inputs.count; i++) {
        const GraphInput *input = &reference->graph->inputs.items[i];
        const Array *before = &reference->inputs.items[i];
        bool may_change = ending->result == ENTRY_DONE && (input->donated || input->update);
        if (!may_change &&
            memcmp(ending->arguments[i], before->data, type_bytes(&before->type)) != 0)
            return test_format("argument %d changed, in a call that returned %" PRId64, i,
                               ending->result);
    }
    return NULL;
}

static const char *find_memory_fault(const Reference *reference, const Call *call) {
    for (int i = 0; i < call->memory.count; i++)
        if (!guarded_intact(&call->memory.items[i]))
            return test_format("a write beside block %d of %d (arguments, outputs, workspace)", i,
                               call->memory.count);
    return find_argument_fault(reference, &call->ending);
}

/* The call must name the first check that fails. One that rests on rounding may go either way. */
static const char *find_check_fault(Reference *reference, const ProgramCheck *reported) {
    VEC_EACH (effect, reference->graph->effects) {
        const char *message = (*effect)->check.message;
        const Expected *condition = reference_value(reference, (*effect)->operands[0]);
        if (reported && reported->status == (*effect)->check.status &&
            expected_allows(condition, 0, 0) && strstr(reported->message, message))
            return NULL;
        if (!expected_allows(condition, 0, 1))
            return test_format("\"%s\" should fail first, but the call reports \"%s\"", message,
                               reported ? reported->message : "success");
    }
    return reported ? test_format("\"%s\" failed, but should hold", reported->message) : NULL;
}

static const char *position_text(const Shape *shape, int64_t element) {
    Shape position = {shape->rank, {0}};
    for (int axis = shape->rank - 1; axis >= 0; element /= shape->dims[axis--])
        position.dims[axis] = element % shape->dims[axis];
    return test_format("%s", shape_text(&position).chars);
}

static const char *find_value_fault(Reference *reference, const Node *node, void *contents) {
    const Expected *expected = reference_value(reference, node);
    Array actual = {node->type, contents};
    int64_t wrong = 0;
    int64_t first = 0;
    for (int64_t i = array_elements(&actual) - 1; i >= 0; i--) {
        if (!expected_allows(expected, i, array_get(&actual, i))) {
            wrong++;
            first = i;
        }
    }
    if (!wrong)
        return NULL;
    frit_dtype dtype = dtype_real(node->type.dtype);
    return test_format("%%%d%s is %s, expected %s within %g; %" PRId64 " of %" PRId64 " are wrong",
                       node->id, position_text(&node->type.shape, first >> node_is_complex(node)),
                       scalar_text(dtype, array_get(&actual, first)).chars,
                       scalar_text(dtype, array_get(&expected->value, first)).chars,
                       expected->errors[first], wrong, array_elements(&actual));
}

const char *compare_with_reference(Reference *reference, const Program *program,
                                   const Ending *ending) {
    int64_t result = ending->result;
    if (result < 0 || result > program->executable.checks.count)
        return test_format("the entry returned %" PRId64, result);
    const char *fault =
        find_check_fault(reference, result ? &program->executable.checks.items[result - 1] : NULL);
    NodeVec results = results_of(reference->graph);
    for (int i = 0; i < results.count && !fault && ending->result == ENTRY_DONE; i++)
        fault = find_value_fault(reference, results.items[i], ending->outputs[i]);
    return fault;
}

const char *compare_calls(const Program *program, const Ending *first, const Ending *ending) {
    if (ending->result != first->result)
        return test_format("the entry returned %" PRId64 " and then %" PRId64, first->result,
                           ending->result);
    for (int i = 0; i < program->outputs.count && ending->result == ENTRY_DONE; i++)
        if (memcmp(first->outputs[i], ending->outputs[i],
                   type_bytes(&program->outputs.items[i].type)) != 0)
            return test_format("output %d has other bits than in the first launch", i);
    return NULL;
}

/* The poisons differ, so an element that is never written differs between launches. */
static const char *find_launch_fault(Reference *reference, const Program *program) {
    int planned = program->executable.launch.threads;
    const Trial trials[] = {
        {planned, true, 0xff, false},
        {planned, false, 0x5a, false},
        {(planned + 1) / 2, true, 0x00, false},
        {1, false, 0xff, false},
        {planned, true, 0x7f, true},
    };
    Call first = make_call(reference, program, &trials[0]);
    const char *fault = find_memory_fault(reference, &first);
    if (!fault)
        fault = compare_with_reference(reference, program, &first.ending);
    for (int i = 1; i < COUNT_OF(trials) && !fault; i++) {
        Call call = make_call(reference, program, &trials[i]);
        fault = find_memory_fault(reference, &call);
        if (!fault && !(trials[i].cancelled && call.ending.result == ENTRY_CANCELLED))
            fault = compare_calls(program, &first.ending, &call.ending);
        if (fault)
            fault = test_format("%s (launch %d, on %d threads)", fault, i, trials[i].threads);
        free_call(&call);
    }
    free_call(&first);
    return fault;
}

const char *find_fault(Reference *reference, const Configuration *configuration) {
    Program *program = compile(reference, configuration);
    if (!program)
        return test_format("the compile failed: %s", frit_last_error());
    const char *fault = find_signature_fault(reference->graph, program);
    if (!fault)
        fault = test_device_is_gpu() ? find_gpu_fault(reference, program)
                                     : find_launch_fault(reference, program);
    if (fault)
        fault = test_format("%s\n%s", fault, frit_program_report(program));
    frit_program_free(program);
    return fault;
}

const char *find_interpreter_fault(Reference *reference) {
    return find_rewriting_fault(reference, reference->graph);
}

const char *find_rewriting_fault(Reference *reference, const Graph *rewritten) {
    NodeVec results = results_of(reference->graph);
    const void **inputs = NEW_ARRAY(test_arena(), const void *, reference->inputs.count);
    void **outputs = NEW_ARRAY(test_arena(), void *, results.count);
    for (int i = 0; i < reference->inputs.count; i++)
        inputs[i] = reference->inputs.items[i].data;
    for (int i = 0; i < results.count; i++)
        outputs[i] = array_new(results.items[i]->type).data;
    frit_status status = interpret_graph(rewritten, reference->flush_subnormals, inputs, outputs);
    const ProgramCheck failed = {.status = status, .message = (char *)frit_last_error()};
    const char *fault = find_check_fault(reference, status ? &failed : NULL);
    for (int i = 0; i < results.count && !fault && !status; i++)
        fault = find_value_fault(reference, results.items[i], outputs[i]);
    return fault;
}
