/* Plans a recipe's steps. Views become strides. Elementwise nodes that only one node needs are
 * terms of its expression, and a dot is a sum of products. Routines, and ops that only move
 * elements, are left to the interpreter. It runs inside an arena_run on the graph's arena. */
#include "base/integer.h"
#include "ir/graph/widen.h"
#include "ir/interpreter/interpret.h"
#include "ir/interpreter/parts.h"
#include "ir/routine/routine.h"
#include "jit/eager/recipe.h"

enum {
    /* A longer graph, such as a random generator's, gains more from being compiled whole. */
    MOST_PLANNED_NODES = 256,
    /* But an elementwise formula, such as a special function, is one kernel however long it is.
     * This bounds the recursion below. */
    MOST_FORMULA_NODES = 1024,
    /* A padded array or a dot's widened operand is stored here, and is not when it is compiled. */
    MOST_COPIED_ELEMENTS = 1 << 18,
    /* A product with two sides longer than this gains from packing its operands, as a compiled one
     * does. It takes long enough, too, that its shape is unlikely to change at every call. */
    LONGEST_SHORT_SIDE = 256,
    /* The same holds of a factorisation that gains from threads, or from vectors over its batch. */
    MOST_ROUTINE_CYCLES = 1 << 19,
    /* Steps read the parts of a complex array with strides, and store them before joining them. */
    MOST_COMPLEX_ELEMENTS = 1 << 14,
};

/* Where a node's elements are. Those of an iota are their own addresses, one byte apart. */
typedef struct Place {
    BasedAddress first;
    bool is_positions;
    int64_t strides[FRIT_MAX_RANK]; /* in elements */
} Place;

/* The owner of a node is the one whose expression it is a term of. */
enum { OWNER_NONE = -1, OWNER_ITSELF = -2 };

typedef struct RecipePlanner {
    Recipe *recipe;
    Arena *arena;
    int owners[MOST_FORMULA_NODES]; /* these three are by node id */
    uint16_t terms[MOST_FORMULA_NODES];
    Place *places;
    bool compiles_numbers_in;

    /* The step that is being made. */
    RecipeStep *step;
    VEC(ExpressionTerm) step_terms;
    int axis_count;
    WalkAxis *axes;
    int sizes[MOST_STREAMS];
} RecipePlanner;

/* Whether each element is the operand's at the same position, or its only one. */
static bool is_transparent(const Node *node) {
    return node_is_view(node) && (node_elements(node->operands[0]) == 1 ||
                                  (node_keeps_order(node) &&
                                   shape_equal(&node->type.shape, &node->operands[0]->type.shape)));
}

static bool is_thin(const Node *dot) {
    const int64_t *matrix = dot->type.shape.dims + node_rank(dot) - 2;
    return matrix[0] == 1 || matrix[1] == 1;
}

static bool can_plan_dot(const Node *dot) {
    const int64_t *matrix = dot->type.shape.dims + node_rank(dot) - 2;
    int64_t depth = dot->operands[0]->type.shape.dims[node_rank(dot) - 1];
    int long_sides = (matrix[0] > LONGEST_SHORT_SIDE) + (matrix[1] > LONGEST_SHORT_SIDE) +
                     (depth > LONGEST_SHORT_SIDE);
    for (int i = 0; i < 2; i++)
        if (widening_under_views(dot->operands[i]) &&
            node_elements(dot->operands[i]) > MOST_COPIED_ELEMENTS)
            return false;
    return (is_thin(dot) || long_sides < 2) && depth <= MAX_ELEMENTS / node_elements(dot);
}

static bool can_plan(const Node *node) {
    if (!node_elements(node) || op_has(node->op, OP_EXCHANGES))
        return false;
    bool is_free = op_is(node->op, CLASS_SOURCE) || node_is_view(node);
    if ((op_is(node->op, CLASS_COMPLEX) || (node_is_complex(node) && !is_free)) &&
        node_elements(node) > MOST_COMPLEX_ELEMENTS)
        return false;
    if (node->op == OP_DOT)
        return can_plan_dot(node);
    if (op_has(node->op, OP_ROUTINE) && routine_rules(node->op)->is_faster_compiled &&
        routine_cycles(node) > MOST_ROUTINE_CYCLES)
        return false;
    if (node->op == OP_PAD)
        return node_elements(node) <= MOST_COPIED_ELEMENTS;
    if (node->op == OP_SCATTER && node->scatter.combine != OP_SELECT)
        return false;
    if (op_is(node->op, CLASS_INDEXING) || node->op == OP_SCATTER || node->op == OP_CHECK ||
        op_has(node->op, OP_ROUTINE))
        return node->operand_count < MOST_STREAMS;
    return op_is(node->op, CLASS_SOURCE) || op_is(node->op, CLASS_ELEMENTWISE) ||
           op_is(node->op, CLASS_COMPLEX) || node->op == OP_REDUCE || node_is_view(node);
}

/* False if some node that is needed cannot be planned. */
static bool find_owners(RecipePlanner *p) {
    const Graph *graph = p->recipe->graph;
    for (int id = 0; id < graph->nodes.count; id++)
        p->owners[id] = graph->nodes.items[id]->op == OP_CHECK ? OWNER_ITSELF : OWNER_NONE;
    p->owners[p->recipe->result->id] = OWNER_ITSELF;
    for (int id = graph->nodes.count - 1; id >= 0; id--) {
        const Node *node = graph->nodes.items[id];
        if (p->owners[id] == OWNER_NONE)
            continue;
        if (!can_plan(node))
            return false;
        bool is_elementwise = op_is(node->op, CLASS_ELEMENTWISE);
        if (!is_elementwise && !is_transparent(node))
            p->owners[id] = OWNER_ITSELF;
        int owner = p->owners[id];
        if (owner == OWNER_ITSELF && (is_elementwise || node->op == OP_REDUCE))
            owner = id;
        for (int i = 0; i < (node_is_view(node) ? 1 : node->operand_count); i++) {
            int *operand = &p->owners[node->operands[i]->id];
            *operand = *operand == OWNER_NONE || *operand == owner ? owner : OWNER_ITSELF;
        }
    }
    return true;
}

static Place dense_place(BasedAddress first, const Shape *shape) {
    Place place = {.first = first};
    shape_strides(shape, place.strides);
    return place;
}

static bool is_dense(const Place *place, const Shape *shape) {
    int64_t stride = 1;
    for (int axis = shape->rank - 1; axis >= 0; stride *= shape->dims[axis--])
        if (shape->dims[axis] > 1 && place->strides[axis] != stride)
            return false;
    return true;
}

/* A recipe that outgrows a limit is planned on in the last slot, and then not used. */
static int next_slot(RecipePlanner *p, int count, int limit) {
    p->recipe->has_steps &= count < limit;
    return (int)min64(count, limit - 1);
}

static void begin_step(RecipePlanner *p) {
    p->step = NEW(p->arena, RecipeStep);
    p->step->stream_count = 1;
}

static Place end_step(RecipePlanner *p, const Type *type, int64_t copies) {
    int slot = next_slot(p, p->recipe->step_count, MOST_RECIPE_STEPS);
    p->recipe->steps[slot] = p->step;
    p->recipe->step_count = slot + 1;
    p->step->bytes = type_bytes(type) * (size_t)copies;
    p->step->streams[0].base = BASE_FIRST_STEP + slot;
    return dense_place(p->step->streams[0], &type->shape);
}

static void begin_walk(RecipePlanner *p, const Shape *box, AxisSet reduced) {
    begin_step(p);
    p->step->walk = NEW(p->arena, KernelWalk);
    p->axes = NEW_ARRAY(p->arena, WalkAxis, box->rank + 1);
    p->axis_count = box->rank;
    p->step_terms.count = p->step_terms.capacity = 0;
    for (int axis = 0; axis < box->rank; axis++) {
        p->axes[axis].extent = box->dims[axis];
        p->axes[axis].is_reduced = axis_in(reduced, axis);
    }
}

static uint16_t add_term(RecipePlanner *p, ExpressionTerm term) {
    int slot = next_slot(p, p->step_terms.count, MOST_EXPRESSION_TERMS);
    p->step_terms.count = slot;
    (void)VEC_PUSH(p->arena, p->step_terms, term);
    p->recipe->is_exact &= !op_has(term.op, OP_MATH);
    return (uint16_t)slot;
}

/* The place's first `rank` axes are the walk's. */
static uint16_t add_stream(RecipePlanner *p, const Place *place, frit_dtype dtype, int rank) {
    int stream = next_slot(p, p->step->stream_count, MOST_STREAMS);
    p->step->stream_count = stream + 1;
    p->step->streams[stream] = place->first;
    p->recipe->has_steps &= !dtype_is(dtype, KIND_COMPLEX); /* no kernel copies those */
    p->sizes[stream] = place->is_positions ? 1 : dtype_size(dtype);
    for (int axis = 0; axis < rank; axis++)
        p->axes[axis].strides[stream] = place->strides[axis] * p->sizes[stream];
    return add_term(p, (ExpressionTerm){.op = place->is_positions ? OP_IOTA : OP_INPUT,
                                        .dtype = (uint8_t)dtype,
                                        .stream = stream});
}

/* `combine` is 0 if the walk folds nothing. */
static Place end_walk(RecipePlanner *p, const Type *type, Op combine) {
    KernelWalk *walk = p->step->walk;
    walk->expression.terms = p->step_terms.items;
    walk->expression.term_count = (uint16_t)p->step_terms.count;
    walk->expression.combine = (uint8_t)combine;
    walk->expression.stream_count = (uint8_t)p->step->stream_count;
    p->sizes[0] = dtype_size(type->dtype);
    p->recipe->is_exact &= !combine || !dtype_is(type->dtype, KIND_FLOAT);
    int64_t partials = arrange_walk(walk, p->axes, p->axis_count, p->sizes);
    Place place = end_step(p, type, partials);
    if (partials == 1)
        return place;
    Shape box = FRIT_SHAPE(partials, shape_elements(&type->shape));
    begin_walk(p, &box, 1);
    place = dense_place(place.first, &box);
    add_stream(p, &place, type->dtype, box.rank);
    return end_walk(p, type, combine);
}

static bool has_short_exponent(const Node *node, double *exponent) {
    Scalar value = 0;
    if (node->op != OP_POW || !known_scalar(node->operands[1], &value))
        return false;
    Inst constant = {.kind = INST_CONSTANT, .number = (int64_t)value};
    return is_short_power(&(Inst){.kind = INST_APPLY,
                                  .op = OP_POW,
                                  .dtype = node->type.dtype,
                                  .operands = (Inst *[]){NULL, &constant}},
                          exponent);
}

static uint16_t add_number(RecipePlanner *p, frit_dtype dtype, Scalar number) {
    return add_term(p, (ExpressionTerm){OP_CONSTANT, (uint8_t)dtype, .number = number});
}

static bool is_number(const Node *node) {
    return node->op == OP_CONSTANT && !node_rank(node);
}

static uint16_t term_of(RecipePlanner *p, const Node *node, bool *has_term);

static uint16_t add_elementwise(RecipePlanner *p, const Node *node, bool *has_term) {
    ExpressionTerm term = {.op = (uint8_t)node->op, .dtype = (uint8_t)node->type.dtype};
    double exponent = 0;
    bool is_short = has_short_exponent(node, &exponent);
    for (int i = 0; i < node->operand_count - is_short; i++)
        term.operands[i] = term_of(p, node->operands[i], has_term);
    if (is_short)
        term.operands[1] = add_number(p, term.dtype, scalar_from_double(term.dtype, exponent));
    return add_term(p, term);
}

/* `has_term` is by node id, for the present walk. */
static uint16_t term_of(RecipePlanner *p, const Node *node, bool *has_term) {
    uint16_t *term = &p->terms[node->id];
    if (has_term[node->id])
        return *term;
    has_term[node->id] = true;
    if (p->compiles_numbers_in && is_number(node))
        *term = add_number(p, node->type.dtype, scalar_load(node->type.dtype, node->constant.data));
    else if (p->owners[node->id] == OWNER_ITSELF)
        *term = add_stream(p, &p->places[node->id], node->type.dtype,
                           node_elements(node) > 1 ? node_rank(node) : 0);
    else if (node_is_view(node))
        *term = term_of(p, node->operands[0], has_term);
    else
        *term = add_elementwise(p, node, has_term);
    return *term;
}

static Place plan_expression(RecipePlanner *p, const Node *node) {
    bool has_term[MOST_FORMULA_NODES] = {0};
    if (node->op != OP_REDUCE) {
        begin_walk(p, &node->type.shape, 0);
        add_elementwise(p, node, has_term);
        return end_walk(p, &node->type, 0);
    }
    begin_walk(p, &node->operands[0]->type.shape, node->reduce.axes);
    term_of(p, node->operands[0], has_term);
    return end_walk(p, &node->type, node->reduce.combine);
}

static Place plan_copy(RecipePlanner *p, const Node *node) {
    begin_walk(p, &node->type.shape, 0);
    add_stream(p, &p->places[node->id], node->type.dtype, node_rank(node));
    return end_walk(p, &node->type, 0);
}

static void make_dense(RecipePlanner *p, const Node *node) {
    Place *place = &p->places[node->id];
    if (place->is_positions || !is_dense(place, &node->type.shape))
        *place = plan_copy(p, node);
}

/* A thin one is an ordinary sum. Register tiles need the rows of the right operand to be dense. */
static Place plan_dot(RecipePlanner *p, const Node *dot) {
    int rank = node_rank(dot);
    ExpressionTerm product = {OP_MUL, (uint8_t)dot->type.dtype, .operands = {0, 1}};
    const Place *right = &p->places[dot->operands[1]->id];
    if (!is_thin(dot) && (right->is_positions || right->strides[rank - 1] != 1))
        make_dense(p, dot->operands[1]);
    if (!is_thin(dot) && p->places[dot->operands[0]->id].is_positions)
        make_dense(p, dot->operands[0]);
    begin_walk(p, &dot->type.shape, 0);
    p->step->walk->expression.folding = is_thin(dot) ? FOLD_NOTHING : FOLD_DEPTH;
    WalkAxis *depth = &p->axes[p->axis_count++];
    *depth = (WalkAxis){dot->operands[0]->type.shape.dims[rank - 1], .is_reduced = true};
    for (int i = 0; i < 2; i++) {
        add_stream(p, &p->places[dot->operands[i]->id], dot->type.dtype, rank);
        int64_t *stride = &p->axes[rank - 1 - i].strides[1 + i];
        depth->strides[1 + i] = *stride;
        *stride = 0;
    }
    add_term(p, product);
    return end_walk(p, &dot->type, OP_ADD);
}

static Place plan_interpreted(RecipePlanner *p, const Node *node) {
    for (int i = 0; i < node->operand_count; i++)
        make_dense(p, node->operands[i]);
    begin_step(p);
    p->step->node = node;
    for (int i = 0; i < node->operand_count; i++)
        p->step->streams[p->step->stream_count++] = p->places[node->operands[i]->id].first;
    return end_step(p, &node->type, 1);
}

/* Changes the strides to those of a reshape that only splits axes, or adds or drops units. */
static bool split_axes(Place *place, const Shape *from, const Shape *to) {
    Place split = *place;
    int64_t stride = 0;
    int64_t left = 1; /* of the operand's axis that is being split */
    for (int axis = to->rank - 1, source = from->rank; axis >= 0; axis--) {
        while (left == 1 && source) {
            left = from->dims[--source];
            stride = place->strides[source];
        }
        if (left % to->dims[axis])
            return false;
        split.strides[axis] = stride;
        stride *= to->dims[axis];
        left /= to->dims[axis];
    }
    *place = split;
    return true;
}

static Place plan_view(RecipePlanner *p, const Node *node) {
    const Node *operand = node->operands[0];
    Place place = p->places[operand->id];
    if (node_keeps_order(node)) {
        if (split_axes(&place, &operand->type.shape, &node->type.shape))
            return place;
        make_dense(p, operand);
        return dense_place(p->places[operand->id].first, &node->type.shape);
    }
    int64_t skipped = view_strides(node, p->places[operand->id].strides, place.strides);
    place.first.offset += skipped * (place.is_positions ? 1 : dtype_size(node->type.dtype));
    return place;
}

/* A real or imaginary part is every other element of the same memory. */
static Place plan_part(const RecipePlanner *p, const Node *node) {
    Place place = p->places[node->operands[0]->id];
    for (int axis = 0; axis < node_rank(node); axis++)
        place.strides[axis] *= 2;
    place.first.offset += node->op == OP_IMAG ? dtype_size(node->type.dtype) : 0;
    return place;
}

static Place input_place(const Node *input, const frit_operand *operands, int position) {
    const frit_buffer *buffer = operands[position].buffer;
    Place place = dense_place((BasedAddress){BASE_FIRST_OPERAND + position, 0}, &input->type.shape);
    for (int axis = 0; buffer && buffer->layout == LAYOUT_STRIDED && axis < node_rank(input);
         axis++)
        place.strides[axis] = input->type.shape.dims[axis] > 1
                                  ? buffer->strides[axis] / dtype_size(input->type.dtype)
                                  : 0;
    return place;
}

static Place plan_node(RecipePlanner *p, const Node *node) {
    if (node->op == OP_CONSTANT)
        return dense_place((BasedAddress){BASE_ZERO, (intptr_t)node->constant.data},
                           &node->type.shape);
    if (node->op == OP_IOTA) {
        Place place = {.is_positions = true};
        place.strides[node->iota.axis] = 1;
        return place;
    }
    if (node_is_view(node))
        return plan_view(p, node);
    if (node->op == OP_REAL || node->op == OP_IMAG)
        return plan_part(p, node);
    if (node->op == OP_REDUCE || op_is(node->op, CLASS_ELEMENTWISE))
        return plan_expression(p, node);
    return node->op == OP_DOT ? plan_dot(p, node) : plan_interpreted(p, node);
}

static void plan_result(RecipePlanner *p, bool is_view) {
    Recipe *recipe = p->recipe;
    const Type *type = &recipe->result->type;
    const Place *place = &p->places[recipe->result->id];
    if (is_view) {
        recipe->view = place->first;
        for (int axis = 0; axis < type->shape.rank; axis++)
            recipe->view_strides[axis] = place->strides[axis] * dtype_size(type->dtype);
        return;
    }
    int last = recipe->step_count - 1;
    if (last < 0 || place->first.base != BASE_FIRST_STEP + last ||
        recipe->steps[last]->bytes != type_bytes(type) || !is_dense(place, &type->shape))
        plan_copy(p, recipe->result);
    const KernelWalk *walk = recipe->steps[0]->walk;
    recipe->is_one_row = recipe->step_count == 1 && walk && !walk->expression.combine &&
                         walk->extents[AXIS_COLUMNS] == shape_elements(&type->shape);
}

/* Numbers are streams while there is room, so that `x ** 1.7` and `x ** 1.8` share a kernel. */
static bool has_many_numbers(const Graph *graph) {
    int numbers = 0;
    VEC_EACH (node, graph->nodes)
        numbers += is_number(*node);
    return 1 + graph->inputs.count + numbers > MOST_STREAMS;
}

void plan_steps(Recipe *recipe, const frit_operation *operation, const frit_operand *operands) {
    Graph *graph = recipe->graph;
    RecipePlanner p = {.recipe = recipe, .arena = &graph->arena};
    p.compiles_numbers_in = operation->is_elementwise && has_many_numbers(graph);
    if (graph->nodes.count >
            (operation->is_elementwise ? MOST_FORMULA_NODES : MOST_PLANNED_NODES) ||
        !find_owners(&p))
        return;
    recipe->has_steps = recipe->is_exact = true;
    p.places = NEW_ARRAY(p.arena, Place, graph->nodes.count);
    for (int id = 0; id < graph->nodes.count; id++) {
        const Node *node = graph->nodes.items[id];
        if (node->op == OP_INPUT)
            p.places[id] = input_place(node, operands, recipe->inputs[node->input.position]);
        else if (p.owners[id] == OWNER_ITSELF)
            p.places[id] = plan_node(&p, node);
    }
    int base = p.places[recipe->result->id].first.base;
    plan_result(&p, operation->may_view && !recipe->step_count && base != BASE_ZERO &&
                        operands[base - BASE_FIRST_OPERAND].buffer);
}
