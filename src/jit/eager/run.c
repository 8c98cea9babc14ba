/* Runs a recipe: its steps, or else its graph by frit_evaluate.
 *
 * A kernel is compiled when it is first needed, unless the interpreter gives the same bits. Then
 * that stands in until the kernel is worth its compile. So no result depends on what ran before. */
#include "base/cancel.h"
#include "base/integer.h"
#include "ir/interpreter/interpret.h"
#include "jit/eager/recipe.h"

#include <stdalign.h>

/* Work is in the op table's units. */
enum {
    BRIEF_WORK = 1 << 17,       /* about ten microseconds */
    EVALUATION_WORK = 1 << 13,  /* the least that a call by the interpreter counts for */
    STACK_SCRATCH_BYTES = 4096, /* for the temporaries of a small op, which skip the pool */
};

typedef struct RecipeRun {
    Recipe *recipe;
    const frit_operation *operation;
    const frit_operand *operands;
    int count;
    const Type *type;
    int64_t elements;
} RecipeRun;

static int64_t columns_of(const RecipeRun *run, const KernelWalk *walk) {
    return run->recipe->is_one_row ? run->elements : walk->extents[AXIS_COLUMNS];
}

static int64_t step_work(const RecipeRun *run, const RecipeStep *step) {
    if (step->walk)
        return walk_work(step->walk, columns_of(run, step->walk));
    bool is_routine = op_has(step->node->op, OP_ROUTINE); /* which may give less than it reads */
    return (int64_t)(is_routine ? type_bytes(&step->node->operands[0]->type) : step->bytes);
}

static bool refuses_long_work(const RecipeRun *run) {
    return run->operation->must_be_brief && fail(FRIT_ERROR_CANCELLED, "the op would not be brief");
}

static void announce_long_work(const frit_operation *operation) {
    if (operation->before_long_work)
        operation->before_long_work(operation->user);
}

/* Gives each walk its kernel, unless the interpreter should stand in. */
static frit_status find_kernels(const RecipeRun *run) {
    Recipe *recipe = run->recipe;
    bool is_worthwhile = !recipe->is_exact;
    bool lacks_some = false;
    for (int i = 0; i < recipe->step_count; i++) {
        KernelWalk *walk = recipe->steps[i]->walk;
        if (!walk || walk->kernel)
            continue;
        bool pays = false;
        int64_t work = EVALUATION_WORK + step_work(run, recipe->steps[i]);
        walk->kernel = find_kernel(&walk->expression, work, &pays);
        is_worthwhile |= pays;
        lacks_some |= !walk->kernel;
    }
    for (int i = 0; lacks_some && is_worthwhile && i < recipe->step_count; i++) {
        KernelWalk *walk = recipe->steps[i]->walk;
        if (!walk || walk->kernel || (walk->kernel = find_kernel(&walk->expression, 0, &(bool){0})))
            continue;
        if (refuses_long_work(run) || !(walk->kernel = compile_kernel(&walk->expression)))
            return frit_last_status();
    }
    recipe->has_kernels = !lacks_some || is_worthwhile;
    return FRIT_OK;
}

static frit_status run_step(const RecipeRun *run, const RecipeStep *step, const int64_t *bases) {
    union {
        int64_t numbers[MOST_STREAMS];
        void *pointers[MOST_STREAMS];
    } addresses = {0};
    for (int i = 0; i < step->stream_count; i++)
        addresses.numbers[i] = bases[step->streams[i].base] + step->streams[i].offset;
    if (step->walk)
        return run_walk(step->walk, addresses.numbers, columns_of(run, step->walk));
    const Node *node = step->node;
    const void *const *operands = (const void *const *)addresses.pointers + 1;
    if (op_has(node->op, OP_ROUTINE))
        return interpret_routine(node, operands, addresses.pointers[0], current_cancel_token());
    if (node->op != OP_CHECK)
        interpret_node(node, operands, addresses.pointers[0]);
    else if (!scalar_load(FRIT_BOOL, addresses.pointers[1]))
        return fail(node->check.status, "%s", node->check.message);
    return FRIT_OK;
}

static frit_buffer *run_steps(const RecipeRun *run) {
    const Recipe *recipe = run->recipe;
    int64_t work = 0;
    for (int i = 0; i < recipe->step_count; i++)
        work += step_work(run, recipe->steps[i]);
    if (work > BRIEF_WORK && refuses_long_work(run))
        return NULL;
    int64_t bases[BASE_COUNT];
    Storage *held[BASE_COUNT];
    int held_count = 0;
    bases[BASE_ZERO] = 0;
    for (int i = 0; i < run->count; i++) {
        const frit_buffer *buffer = run->operands[i].buffer;
        bases[BASE_FIRST_OPERAND + i] =
            buffer ? (intptr_t)buffer->storage->data : (intptr_t)&run->operands[i].number;
        if (buffer && work > BRIEF_WORK)
            held[held_count++] = storage_retain(buffer->storage);
    }
    frit_buffer *result = buffer_handle(run->type);
    if (result)
        result = buffer_complete(result, storage_new(&cpu_device, type_bytes(run->type)));
    if (result && work > BRIEF_WORK)
        announce_long_work(run->operation);

    alignas(CACHE_LINE) char scratch[STACK_SCRATCH_BYTES];
    size_t used = 0;
    bool failed =
        !result || (cancel_token_is_cancelled(current_cancel_token()) && fail_cancelled());
    FloatMode mode = float_mode_enter(recipe->graph->flushes_subnormals);
    for (int i = 0; !failed && i < recipe->step_count; i++) {
        size_t bytes = (size_t)round_up((int64_t)recipe->steps[i]->bytes, CACHE_LINE);
        void *memory = scratch + used;
        if (i == recipe->step_count - 1) {
            memory = result->storage->data;
        } else if (bytes <= sizeof scratch - used) {
            used += bytes;
        } else {
            Storage *storage = held[held_count++] = storage_new(&cpu_device, bytes);
            memory = storage ? storage->data : NULL;
        }
        bases[BASE_FIRST_STEP + i] = (intptr_t)memory;
        failed = !memory || run_step(run, recipe->steps[i], bases);
    }
    float_mode_restore(mode);
    while (held_count)
        storage_release(held[--held_count]);
    if (failed)
        frit_buffer_free(result);
    return failed ? NULL : result;
}

static frit_buffer *operand_as_buffer(const frit_operand *operand) {
    if (operand->buffer)
        return frit_buffer_share(operand->buffer);
    frit_buffer *number = frit_buffer_new(operand->dtype, FRIT_SCALAR, &operand->number);
    if (number)
        number->weak = true;
    return number;
}

static frit_buffer *evaluate_graph(const RecipeRun *run) {
    Recipe *recipe = run->recipe;
    frit_buffer *arguments[FRIT_MAX_OPERANDS] = {0};
    frit_buffer *result = NULL;
    int count = recipe->graph->inputs.count;
    bool is_ready = recipe->has_steps || !refuses_long_work(run);
    for (int i = 0; is_ready && i < count; i++)
        is_ready = (arguments[i] = operand_as_buffer(&run->operands[recipe->inputs[i]])) != NULL;
    if (is_ready && !recipe->has_steps)
        announce_long_work(run->operation);
    if (is_ready)
        frit_evaluate(recipe->graph, arguments, count, &recipe->result, 1, &result);
    for (int i = 0; i < count; i++)
        frit_buffer_free(arguments[i]);
    return result;
}

frit_buffer *run_recipe(Recipe *recipe, const frit_operation *operation,
                        const frit_operand *operands, int count, const Type *type) {
    RecipeRun run = {recipe, operation, operands, count, type, shape_elements(&type->shape)};
    if (recipe->has_steps && !recipe->has_kernels && find_kernels(&run))
        return NULL;
    if (!recipe->has_kernels)
        return evaluate_graph(&run);
    frit_buffer *result = recipe->step_count
                              ? run_steps(&run)
                              : buffer_view(operands[recipe->view.base - BASE_FIRST_OPERAND].buffer,
                                            type, recipe->view.offset, recipe->view_strides);
    if (result)
        result->weak = recipe->is_weak;
    return result;
}
