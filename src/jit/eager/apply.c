/* frit_apply: finds the recipe for an operation on operands of these types, or traces one.
 *
 * The ops themselves decide promotion, shapes and errors, as they do in any trace. Each thread has
 * a cache of recipes of its own, so a lookup takes no lock. Host numbers are inputs of the graph.
 * If an op asks for the value of one, as pow does, they are constants, and part of the key. */
#include "codegen/cpu/cpu.h"
#include "ir/graph/build.h"
#include "jit/eager/recipe.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { RECIPE_SETS = 64, RECIPE_WAYS = 4 };

/* What a key has besides the operands' types. A recipe is kept under the least that it needs. */
enum { BY_NUMBERS = 1, BY_SHAPES = 2 };

typedef struct RecipeKey {
    uint64_t hash;
    int length;
    uint64_t words[2 + FRIT_MAX_OPERANDS * (1 + 2 * FRIT_MAX_RANK)];
} RecipeKey;

typedef struct KeptRecipe {
    Recipe recipe;
    int runs; /* in progress, since a cancel token's check may apply other ops */
    const void *statics;
    size_t statics_size;
    RecipeKey key;
} KeptRecipe;

/* Each set is in order of use, the latest first. */
typedef struct RecipeCache {
    KeptRecipe *sets[RECIPE_SETS][RECIPE_WAYS];
} RecipeCache;

typedef struct Application {
    const frit_operation *operation;
    const frit_operand *operands;
    int count;
    /* Set if the op is elementwise, and all operands but scalars are dense and of this shape. */
    const Shape *common_shape;
    const frit_operand *unaligned;
    bool has_numbers;
    bool is_on_cpu;
    RecipeCache *cache;
    KeptRecipe *kept;
} Application;

static _Thread_local RecipeCache *own_cache;
static pthread_key_t watcher;
static bool has_watcher;

static void free_cache(void *argument) {
    RecipeCache *cache = argument;
    for (int set = 0; set < RECIPE_SETS; set++)
        for (int way = 0; way < RECIPE_WAYS && cache->sets[set][way]; way++)
            frit_graph_free(cache->sets[set][way]->recipe.graph);
    free(cache);
    own_cache = NULL;
}

__attribute__((constructor)) static void watch_threads(void) {
    has_watcher = !pthread_key_create(&watcher, free_cache);
}

static RecipeCache *open_cache(void) {
    own_cache = allocate_zeroed(sizeof *own_cache, "a cache");
    if (has_watcher)
        pthread_setspecific(watcher, own_cache);
    return own_cache;
}

static void add_word(RecipeKey *key, uint64_t word) {
    key->words[key->length++] = word;
    key->hash = hash_mix(key->hash, word);
}

static void add_buffer(RecipeKey *key, const frit_buffer *buffer, unsigned keyed) {
    const Shape *shape = &buffer->type.shape;
    add_word(key, (uint64_t)(shape->rank + 1) << 24 | (uint64_t)buffer->layout << 16 |
                      (uint64_t)buffer->weak << 8 | buffer->type.dtype);
    for (int axis = 0; keyed & BY_SHAPES && axis < shape->rank; axis++) {
        add_word(key, (uint64_t)shape->dims[axis]);
        if (buffer->layout == LAYOUT_STRIDED)
            add_word(key, (uint64_t)buffer->strides[axis]);
    }
}

static void make_key(const Application *a, unsigned keyed, RecipeKey *key) {
    const frit_operation *operation = a->operation;
    key->length = 0;
    key->hash = hash_bytes(0, operation->statics, operation->statics_size);
    add_word(key, (uintptr_t)operation->build);
    add_word(key, (uint64_t)keyed << 2 | (uint64_t)a->is_on_cpu << 1 | operation->may_view);
    for (const frit_operand *operand = a->operands; operand < a->operands + a->count; operand++) {
        if (operand->buffer)
            add_buffer(key, operand->buffer, keyed);
        else
            add_word(key, operand->dtype);
        if (!operand->buffer && keyed & BY_NUMBERS)
            add_word(key, scalar_load(operand->dtype, &operand->number));
        if (!operand->buffer && keyed & BY_NUMBERS && operand->dtype == FRIT_COMPLEX128)
            add_word(key, scalar_load(FRIT_FLOAT64, &operand->number.parts[1]));
    }
}

static bool has_key(const KeptRecipe *kept, const RecipeKey *key, const frit_operation *operation) {
    size_t size = operation->statics_size;
    return kept->key.hash == key->hash && kept->key.length == key->length &&
           kept->statics_size == size &&
           !memcmp(kept->key.words, key->words, (size_t)key->length * sizeof *key->words) &&
           (!size || !memcmp(kept->statics, operation->statics, size));
}

static void move_to_front(KeptRecipe **set, int way, KeptRecipe *kept) {
    for (; way; way--)
        set[way] = set[way - 1];
    set[0] = kept;
}

static bool find_recipe(Application *a, unsigned keyed) {
    RecipeKey key;
    make_key(a, keyed, &key);
    KeptRecipe **set = a->cache->sets[key.hash % RECIPE_SETS];
    for (int way = 0; way < RECIPE_WAYS && set[way]; way++) {
        if (has_key(set[way], &key, a->operation)) {
            move_to_front(set, way, a->kept = set[way]);
            return true;
        }
    }
    return false;
}

/* False if the recipe that it would replace is running. */
static bool keep_recipe(const Application *a) {
    KeptRecipe **set = a->cache->sets[a->kept->key.hash % RECIPE_SETS];
    const KeptRecipe *oldest = set[RECIPE_WAYS - 1];
    if (oldest && oldest->runs)
        return false;
    frit_graph_free(oldest ? oldest->recipe.graph : NULL);
    move_to_front(set, RECIPE_WAYS - 1, a->kept);
    return true;
}

static Node *operand_value(Recipe *recipe, const frit_operand *operands, int position,
                           bool numbers_are_inputs) {
    const frit_operand *operand = &operands[position];
    const frit_buffer *buffer = operand->buffer;
    Type type = buffer ? buffer->type : (Type){.dtype = operand->dtype};
    if (!buffer && !numbers_are_inputs)
        return build_unary(OP_WEAK, build_constant(recipe->graph, type, &operand->number));
    recipe->inputs[recipe->graph->inputs.count] = position;
    Node *input = build_input(recipe->graph, type);
    return !buffer || buffer->weak ? build_unary(OP_WEAK, input) : input;
}

/* A recipe with only its graph, which may be NULL or have failed. */
static Recipe trace_operation(const Application *a, bool numbers_are_inputs) {
    Recipe recipe = {.graph = frit_graph_new()};
    Node *values[FRIT_MAX_OPERANDS] = {0};
    for (int i = 0; recipe.graph && i < a->count; i++)
        values[i] = operand_value(&recipe, a->operands, i, numbers_are_inputs);
    if (recipe.graph && !recipe.graph->status)
        recipe.result = a->operation->build(recipe.graph, values, a->operation->user);
    if (recipe.graph && (frit_value_graph(recipe.result) != recipe.graph || recipe.graph->scope))
        graph_fail(recipe.graph, FRIT_ERROR_VALUE,
                   "apply: the operation gave no value of its graph");
    recipe.is_weak =
        frit_value_is_weak(recipe.result) && dtype_holds_weak(frit_value_dtype(recipe.result));
    return recipe;
}

typedef struct RecipeDraft {
    Application *application;
    Recipe recipe;
    unsigned keyed;
} RecipeDraft;

static void complete_recipe(void *context) {
    RecipeDraft *draft = context;
    Application *a = draft->application;
    const frit_operation *operation = a->operation;
    Recipe *recipe = &draft->recipe;
    Arena *arena = &recipe->graph->arena;
    if (a->is_on_cpu && cpu_generator_version())
        plan_steps(recipe, operation, a->operands);
    recipe->is_one_row &= recipe->has_steps && a->common_shape &&
                          shape_equal(a->common_shape, &recipe->result->type.shape);
    KeptRecipe *kept = NEW(arena, KeptRecipe);
    kept->recipe = *recipe;
    kept->statics = arena_copy(arena, operation->statics, operation->statics_size);
    kept->statics_size = operation->statics_size;
    make_key(a, draft->keyed | (recipe->is_one_row ? 0 : BY_SHAPES), &kept->key);
    a->kept = kept;
}

/* Leaves `kept` NULL if it fails. */
static void make_recipe(Application *a) {
    a->kept = NULL;
    RecipeDraft draft = {a, trace_operation(a, true), 0};
    if (draft.recipe.graph && draft.recipe.graph->wanted_input && a->has_numbers) {
        frit_graph_free(draft.recipe.graph);
        draft = (RecipeDraft){a, trace_operation(a, false), BY_NUMBERS};
    }
    Graph *graph = draft.recipe.graph;
    if (graph && (frit_graph_status(graph) || arena_run(&graph->arena, complete_recipe, &draft)))
        frit_graph_free(graph);
}

/* While the interpreter stands in for a kernel, a recipe serves only the shape of its graph. */
static bool find_any_recipe(Application *a) {
    for (unsigned keyed = a->common_shape ? 0 : BY_SHAPES; keyed <= (BY_SHAPES | BY_NUMBERS);
         keyed++) {
        if ((keyed & BY_NUMBERS && !a->has_numbers) || !find_recipe(a, keyed))
            continue;
        const Recipe *recipe = &a->kept->recipe;
        return keyed & BY_SHAPES || recipe->has_kernels ||
               shape_equal(a->common_shape, &recipe->result->type.shape);
    }
    return false;
}

static frit_buffer *apply(Application *a) {
    bool is_kept = find_any_recipe(a);
    if (!is_kept)
        make_recipe(a);
    if (!a->kept)
        return NULL;
    is_kept = is_kept || keep_recipe(a);
    Recipe *recipe = &a->kept->recipe;
    Type type = recipe->result->type;
    if (a->common_shape && recipe->is_one_row)
        type.shape = *a->common_shape;
    a->kept->runs++;
    frit_buffer *result = run_recipe(recipe, a->operation, a->operands, a->count, &type);
    a->kept->runs--;
    if (!is_kept)
        frit_graph_free(recipe->graph);
    return result;
}

static frit_status validate_operand(const frit_operand *operand, int position) {
    frit_dtype dtype = operand->dtype;
    if (operand->buffer && !buffer_is_live(operand->buffer))
        return fail(FRIT_ERROR_VALUE, "apply: operand %d was donated to a call", position);
    if (!operand->buffer && !dtype_is_of_host_number(dtype))
        return fail(FRIT_ERROR_TYPE,
                    "apply: operand %d is no buffer, complex128, float64, int64 or bool", position);
    return FRIT_OK;
}

/* Kernels read only whole elements, which borrowed memory may not have where they expect. */
static bool is_aligned(const frit_buffer *buffer) {
    uintptr_t bits = (uintptr_t)buffer->storage->data;
    for (int axis = 0; buffer->layout == LAYOUT_STRIDED && axis < buffer->type.shape.rank; axis++)
        bits |= buffer->type.shape.dims[axis] > 1 ? (uintptr_t)buffer->strides[axis] : 0;
    return !(bits & (uintptr_t)(dtype_size(buffer->type.dtype) - 1));
}

static frit_status survey_operands(Application *a) {
    bool are_alike = a->operation->is_elementwise;
    const Shape *shape = NULL;
    for (int i = 0; i < a->count; i++) {
        const frit_buffer *buffer = a->operands[i].buffer;
        if (validate_operand(&a->operands[i], i))
            return frit_last_status();
        a->has_numbers |= !buffer;
        if (!buffer)
            continue;
        a->is_on_cpu &= buffer->storage->device == &cpu_device;
        if (buffer->layout != LAYOUT_DENSE && !is_aligned(buffer))
            a->unaligned = &a->operands[i];
        if (buffer->type.shape.rank) {
            are_alike &= buffer->layout == LAYOUT_DENSE &&
                         (!shape || shape_equal(shape, &buffer->type.shape));
            shape = &buffer->type.shape;
        }
    }
    /* A lone element is planned as a scalar. */
    if (are_alike && shape && shape_elements(shape) > 1)
        a->common_shape = shape;
    return FRIT_OK;
}

static frit_buffer *apply_to_copy(const Application *a) {
    frit_operand operands[FRIT_MAX_OPERANDS];
    memcpy(operands, a->operands, (size_t)a->count * sizeof *operands);
    frit_buffer *copy = frit_buffer_copy(a->unaligned->buffer);
    operands[a->unaligned - a->operands].buffer = copy;
    frit_buffer *result = copy ? frit_apply(a->operation, operands, a->count) : NULL;
    frit_buffer_free(copy);
    return result;
}

frit_buffer *frit_apply(const frit_operation *operation, const frit_operand *operands, int count) {
    if (!operation || !operation->build || (operation->statics_size && !operation->statics))
        return fail_null(FRIT_ERROR_VALUE,
                         "apply: the operation, its build or its statics is NULL");
    if (count < 0 || count > FRIT_MAX_OPERANDS || (count && !operands))
        return fail_null(FRIT_ERROR_VALUE, "apply: there must be a list of 0 to %d operands",
                         FRIT_MAX_OPERANDS);
    Application a = {operation, operands, count, .is_on_cpu = true, .cache = own_cache};
    if (survey_operands(&a) || (!a.cache && !(a.cache = open_cache())))
        return NULL;
    return a.unaligned ? apply_to_copy(&a) : apply(&a);
}
