/* Random training steps: a batch goes through a few layers to a loss, and sums over the batch come
 * back as gradients that update the parameters in place. */
#include "support/generator.h"

#include <frit/frit.h>

enum { MOST_LAYERS = 3, MOST_PARAMETERS = 2 * MOST_LAYERS + 1 };

typedef struct Network {
    Generator *g;
    frit_dtype dtype;
    Node *parameters[MOST_PARAMETERS];
    int count;
} Network;

/* Whole numbers are sparse and small, so that sums stay exact through several layers. */
static Node *new_input(Network *network, Shape shape, double scale) {
    Generator *g = network->g;
    Array array = array_new((Type){network->dtype, shape});
    for (int64_t i = 0; i < array_elements(&array); i++) {
        double number = roll_real(g->dice, -1, 1);
        if (g->whole_numbers)
            number = fabs(number) < scale ? copysign(1, number) : 0;
        array_set_number(&array, i, g->whole_numbers ? number : number * scale);
    }
    return reference_input(g->reference, array);
}

static Node *new_parameter(Network *network, Shape shape, double scale) {
    return network->parameters[network->count++] = new_input(network, shape, scale);
}

static Node *new_labels(Generator *g, int64_t count, int64_t classes) {
    Array labels = array_new((Type){FRIT_INT32, FRIT_SHAPE(count)});
    for (int64_t i = 0; i < count; i++)
        array_set(&labels, i, (Scalar)roll(g->dice, 0, classes - 1));
    if (chance(g->dice, 8))
        array_set(&labels, roll(g->dice, 0, count - 1), (Scalar)classes);
    return reference_input(g->reference, labels);
}

static int64_t random_width(Generator *g) {
    return clamp64(random_extent(g), 1, 130);
}

static int64_t width_of(const Node *x) {
    return x->type.shape.dims[1];
}

/* Rows of data: as they are, as bytes, looked up in a table, or stored by columns. */
static Node *new_batch(Network *network, int64_t rows) {
    Generator *g = network->g;
    Shape shape = FRIT_SHAPE(rows, random_width(g));
    int kind = roll(g->dice, 0, 9);
    if (kind == 0) {
        Node *bytes = reference_input(g->reference, random_array(g, (Type){FRIT_UINT8, shape}));
        return frit_multiply(build_cast(bytes, network->dtype), frit_float(g->graph, 0x1p-7));
    }
    if (kind == 1) {
        Node *table = new_parameter(network, FRIT_SHAPE(11, shape.dims[1]), 0.7);
        return frit_take(table, new_labels(g, rows, 11), 0);
    }
    if (kind == 2)
        return build_matrix_transpose(new_input(network, FRIT_SHAPE(shape.dims[1], rows), 0.7));
    return new_input(network, shape, 0.7);
}

static Node *dense(Network *network, Node *x) {
    Generator *g = network->g;
    int64_t width = chance(g->dice, 20) ? width_of(x) : random_width(g);
    double scale = 1.5 / sqrt((double)width_of(x));
    Node *weights =
        chance(g->dice, 70)
            ? new_parameter(network, FRIT_SHAPE(width_of(x), width), scale)
            : build_matrix_transpose(new_parameter(network, FRIT_SHAPE(width, width_of(x)), scale));
    Node *y = build_dot(x, weights);
    if (chance(g->dice, 80))
        y = frit_add(y, new_parameter(network, FRIT_SHAPE(width), 0.5));
    return width == width_of(x) && chance(g->dice, 50) ? frit_add(y, x) : y;
}

static Node *convolutional(Network *network, Node *x) {
    static const int widths[] = {1, 3, 8, 16, 20};
    Generator *g = network->g;
    int64_t rows = x->type.shape.dims[0];
    int64_t inputs = ONE_OF(g->dice, widths);
    int64_t outputs = ONE_OF(g->dice, widths);
    int64_t side = roll(g->dice, 2, rows > 40 ? 4 : 8);
    int64_t taps = roll(g->dice, 1, 3);
    Node *image = fit_value(x, (Type){network->dtype, FRIT_SHAPE(rows, side, side + 1, inputs)});
    Node *filter = new_parameter(network, FRIT_SHAPE(taps, 2, inputs, outputs),
                                 1 / sqrt((double)(taps * inputs)));
    frit_window window = {.stride = {roll(g->dice, 1, 2), 1}, .padding = FRIT_PADDING_SAME};
    Node *y = frit_conv(image, filter, &window, 1);
    y = frit_relu(frit_add(y, new_parameter(network, FRIT_SHAPE(outputs), 0.5)));
    window.stride[1] = roll(g->dice, 1, 2);
    y = chance(g->dice, 50) ? frit_max_pool(y, (int64_t[]){2, 2}, &window)
                            : frit_avg_pool(y, (int64_t[]){2, 2}, &window, true);
    return frit_reshape(y, FRIT_SHAPE(rows, -1));
}

/* Each row is a sequence, whose items share weights and are then mixed, as in attention. */
static Node *sequential(Network *network, Node *x) {
    Generator *g = network->g;
    int64_t rows = x->type.shape.dims[0];
    int64_t items = roll(g->dice, 2, rows > 40 ? 4 : 16);
    int64_t width = min64(random_width(g), 24);
    Node *y = fit_value(x, (Type){network->dtype, FRIT_SHAPE(rows, items, width)});
    y = frit_matmul(y, new_parameter(network, FRIT_SHAPE(width, width), 1 / sqrt((double)width)));
    y = frit_matmul(frit_softmax(frit_matmul(y, build_matrix_transpose(y)), FRIT_AXES(2)), y);
    return frit_reshape(y, FRIT_SHAPE(rows, -1));
}

static Node *layer(Network *network, Node *x) {
    int kind = x->type.shape.dims[0] > 256 ? 2 : roll(network->g->dice, 0, 5);
    return (kind == 0 ? convolutional : kind == 1 ? sequential : dense)(network, x);
}

static Node *activate(Network *network, Node *x) {
    Generator *g = network->g;
    Node *eighth = frit_float(g->graph, 0.125);
    switch (roll(g->dice, 0, 11)) {
    case 0:
        return frit_tanh(x);
    case 1:
        return chance(g->dice, 50) ? frit_sigmoid(x) : frit_gelu(x, true);
    case 2:
        return frit_subtract(x, frit_multiply(frit_sum(x, FRIT_AXES(1), true), eighth));
    case 3: /* Rows depend on each other, as in batch normalisation. */
        return frit_subtract(x, frit_mean(x, FRIT_AXES(0), true));
    case 4:
        return frit_softmax(x, FRIT_AXES(1));
    case 5:
        return frit_multiply(x, new_input(network, x->type.shape, 0.7));
    case 6:
        return frit_flip(frit_relu(x), FRIT_AXES(roll(g->dice, 0, 1)));
    default:
        return frit_relu(x);
    }
}

static Node *loss_of(Network *network, Node *y) {
    Generator *g = network->g;
    int kind = roll(g->dice, 0, 4);
    if (kind < 2)
        return frit_cross_entropy(y, new_labels(g, y->type.shape.dims[0], width_of(y)));
    Node *targets = new_input(network, y->type.shape, 0.7);
    if (kind == 2)
        return frit_mean_squared_error(y, targets);
    Node *terms = kind == 3 ? frit_square(frit_subtract(y, targets)) : frit_multiply(y, targets);
    return frit_sum(terms, FRIT_ALL_AXES, false);
}

static void minimize_with_adam(Network *network, Node *rate, Node *loss) {
    Generator *g = network->g;
    Node *state[FRIT_ADAM_STATE_COUNT(MOST_PARAMETERS)];
    state[0] = reference_input(g->reference, array_parse("int64[] 3"));
    for (int i = 0; i < 2 * network->count; i++) {
        Array moment = array_new(network->parameters[i % network->count]->type);
        for (int64_t j = 0; j < array_elements(&moment); j++)
            array_set_number(&moment, j, roll_real(g->dice, 0.01, 0.1));
        state[1 + i] = reference_input(g->reference, moment);
    }
    frit_minimize(frit_adam(rate, NULL, NULL, NULL), loss, network->parameters, network->count,
                  state, FRIT_ADAM_STATE_COUNT(network->count));
}

static void descend(Network *network, Node *rate, Node *loss) {
    Node *gradients[MOST_PARAMETERS];
    frit_grad(loss, network->parameters, network->count, gradients);
    for (int i = 0; i < network->count; i++) {
        Node *parameter = network->parameters[i];
        Node *moved = frit_subtract(parameter, frit_multiply(rate, gradients[i]));
        int kind = roll(network->g->dice, 0, 9);
        if (kind == 0) {
            frit_output(parameter->graph, gradients[i]);
        } else if (kind < 3) {
            frit_donate(parameter);
            frit_output(parameter->graph, moved);
        } else {
            frit_update(parameter, moved);
        }
    }
}

void generate_training_step(Generator *g) {
    static const int batches[] = {1, 2, 7, 16, 31, 32, 50, 64, 97, 100, 128, 211, 256, 500, 1009};
    Network network = {g, chance(g->dice, 70) ? FRIT_FLOAT32 : FRIT_FLOAT64, {0}, 0};
    g->max_elements = 100000;
    Node *x = new_batch(&network, ONE_OF(g->dice, batches));
    for (int layers = roll(g->dice, 1, MOST_LAYERS); layers > 0; layers--) {
        x = layer(&network, x);
        if (layers > 1)
            x = activate(&network, x);
        if (chance(g->dice, 12))
            offer_value(g, x);
    }
    Node *loss = loss_of(&network, x);
    (void)VEC_PUSH(test_arena(), g->pool, loss);
    if (chance(g->dice, 50)) {
        Node *total = new_input(&network, FRIT_SCALAR, 1);
        frit_update(total, frit_add(total, loss));
    }
    Node *rate = build_scalar(g->graph, network.dtype, scalar_from_double(network.dtype, 0.25));
    if (chance(g->dice, 30))
        minimize_with_adam(&network, rate, loss);
    else
        descend(&network, rate, loss);
}
