/* Rodas5P, an L-stable Rosenbrock method of order 5, for M du/dt = f. It is from G. Steinebach,
 * "Construction of Rosenbrock-Wanner method Rodas5P and numerical benchmarks within the Julia
 * Differential Equations package", BIT Numerical Mathematics 63 (2023).
 *
 * Its stages are written as slopes g, so that a step may have no length:
 *
 *     (M - gamma h J) g[i] = gamma (f(u + h sum a[i][j] g[j]) + M sum c[i][j] g[j] + h d[i] df/dt)
 *
 * Nothing is iterated, so the derivative of a step is the same method on the tangent's equations.
 */
#include "ops/linalg/operands.h"
#include "ops/ode/ode.h"

#include <frit/transforms.h>

enum { STAGES = 8, DEGREE = 4 };

static const double GAMMA = 0.21193756319429014;
static const double nodes[STAGES] = {
    0, 0.6358126895828704, 0.4095798393397535, 0.9769306725060716, 0.4288403609558664, 1, 1, 1};
static const double d[STAGES] = {0.21193756319429014, -0.42387512638858027, -0.3384627126235924,
                                 1.8046452872882734, 2.325825639765069};

/* From the sixth stage on each adds the one before to its state, and so does the step's result. The
 * last stage is the error of the state before it, which has order 4. */
#define SIXTH                                                                         \
    -7.502846399306121, 2.561846144803919, -11.627539656261098, -0.18268767659942256, \
        0.030198172008377946
static const double a[STAGES + 1][STAGES] = {
    {0},
    {3},
    {2.849394379747939, 0.45842242204463923},
    {-6.954028509809101, 2.489845061869568, -10.358996098473584},
    {2.8029986275628964, 0.5072464736228206, -0.3988312541770524, -0.04721187230404641},
    {SIXTH},
    {SIXTH, 1},
    {SIXTH, 1, 1},
    {SIXTH, 1, 1, 1},
};
static const double c[STAGES][STAGES] = {
    {0},
    {-14.155112264123755},
    {-17.97296035885952, -2.859693295451294},
    {147.12150275711716, -1.41221402718213, 71.68940251302358},
    {165.43517024871676, -0.4592823456491126, 42.90938336958603, -5.961986721573306},
    {24.854864614690072, -3.0009227002832186, 47.4931110020768, 5.5814197821558125,
     -0.6610691825249471},
    {30.91273214028599, -3.1208243349937974, 77.79954646070892, 34.28646028294783,
     -19.097331116725623, -28.087943162872662},
    {37.80277123390563, -3.2571969029072276, 112.26918849496327, 66.9347231244047,
     -40.06618937091002, -54.66780262877968, -9.48861652309627},
};
/* At a fraction x of the step, the state is off its chord by h x (1 - x) times a polynomial in x
 * that has these coefficients. */
static const double bends[DEGREE - 1][STAGES] = {
    {25.948786856663858, -2.5579724845846235, 10.433815404888879, -2.3679251022685204,
     0.524948541321073, 1.1241088310450404, 0.4272876194431874, -0.17202221070155493},
    {-9.91568850695171, -0.9689944594115154, 3.0438037242978453, -24.495224566215796,
     20.176138334709044, 15.98066361424651, -6.789040303419874, -6.710236069923372},
    {11.419903575922262, 2.8879645146136994, 72.92137995996029, 80.12511834622643,
     -52.072871366152654, -59.78993625266729, -0.15582684282751913, 4.883087185713722},
};

/* ---- The field, over all the elements of the state ---- */

Node *as_column(Problem *problem, State x) {
    Node *vector =
        ravel(&problem->arena, x, problem->count, common_dtype(problem->u0, problem->count));
    return frit_expand_dims(vector, FRIT_AXES(1));
}

State from_column(Problem *problem, Node *column) {
    State x = new_state(problem);
    unravel(column, problem->u0, problem->count, x);
    return x;
}

/* A slope that is not finite, as that of sqrt(u) at 0, is left out. The steps there are short. */
static Node *where_finite(Node *slope) {
    return masked(is_finite(slope), slope);
}

Linearised linearise_field(Problem *problem, const Stretch *stretch, State u, Node *t) {
    Stretch literal = *stretch;
    literal.is_literal = true;
    literal.is_checked = false;
    Node *x = build_unary(OP_VARIABLE, as_column(problem, u));
    t = build_unary(OP_VARIABLE, t);
    Linearised field = {
        .rates = as_column(problem, rates_at(problem, &literal, from_column(problem, x), t))};
    frit_jacfwd(&field.rates, 1, &x, 1, &field.jacobian);
    field.jacobian =
        where_finite(build_reshape(field.jacobian, FRIT_SHAPE(rows_of(x), rows_of(x))));
    if (problem->field.reads_time) {
        frit_jvp(&t, (Node *[]){ones_like(t)}, 1, &field.rates, 1, &field.by_time);
        field.by_time = where_finite(field.by_time);
    }
    stop_if_failed(&problem->arena, problem->graph);
    return field;
}

/* ---- A step ---- */

typedef struct Stages {
    Problem *problem;
    const Stretch *stretch;
    Node *u, *matrix; /* on the left of each stage's equation, over gamma */
    Node *g[STAGES];
} Stages;

static Node *weighted(const Stages *s, const double *weights, int count) {
    Node *sum = NULL;
    for (int j = 0; j < count; j++)
        sum = combine_optional(OP_ADD, sum, scale(s->g[j], weights[j]));
    return sum;
}

static Node *times_step(const Stages *s, Node *x) {
    return multiply(spread_like(s->stretch->h, x), x);
}

static Node *times_mass(const Stages *s, Node *x) {
    return s->problem->mass.matrix ? build_dot(mass_of(s->problem), x) : x;
}

/* h times a derivative of the field. In a step of no length the algebraic equations would vanish,
 * so their derivatives stand in for them, and the first stage is then gamma du/dt. */
static Node *scaled_slope(const Stages *s, Node *slope) {
    Node *scaled = times_step(s, slope);
    if (!s->problem->mass.matrix)
        return scaled;
    Node *is_instant = build_broadcast(is_zero(s->stretch->h), frit_value_shape(slope));
    return add(scaled, masked(is_instant, build_dot(s->problem->mass.algebraic, slope)));
}

/* At a fraction of the step, and a state that is reached at this mean slope. */
static Node *rates_along(const Stages *s, double fraction, Node *slope) {
    State u = from_column(s->problem, add(s->u, times_step(s, slope)));
    Node *t = add(s->stretch->t, scale(s->stretch->h, fraction));
    return as_column(s->problem, rates_at(s->problem, s->stretch, u, t));
}

static void take_stages(Stages *s, State u, State first) {
    Linearised field = linearise_field(s->problem, s->stretch, u, s->stretch->t);
    Node *mass = s->problem->mass.matrix ? mass_of(s->problem) : identity_like(field.jacobian);
    s->matrix = subtract(scale(mass, 1 / GAMMA), scaled_slope(s, field.jacobian));
    for (int i = 0; i < STAGES; i++) {
        Node *right = i ? add(rates_along(s, nodes[i], weighted(s, a[i], i)),
                              times_mass(s, weighted(s, c[i], i)))
                        : as_column(s->problem, first);
        if (field.by_time && d[i] != 0)
            right = add(right, scale(scaled_slope(s, field.by_time), d[i]));
        s->g[i] = build_solve(s->matrix, right);
    }
}

/* A stiff component ends a step where it should, however long the step is, so the last stage says
 * nothing of the polynomial: u' = 1e6 (cos t - u) would be crossed in a few steps. This is a step
 * of Newton's on the polynomial's defect, which for such a component is its error. The error of a
 * polynomial may well change sign halfway, so it is taken before that. */
static Node *error_within(const Stages *s, Node *const *dense) {
    static const double FRACTION = 0.3;
    Node *mean = NULL;
    Node *slope = NULL;
    for (int k = 0; k < DEGREE; k++) {
        mean = combine_optional(OP_ADD, mean, scale(dense[k], pow(FRACTION, k + 1)));
        slope = combine_optional(OP_ADD, slope, scale(dense[k], (k + 1) * pow(FRACTION, k)));
    }
    Node *defect = subtract(rates_along(s, FRACTION, mean), times_mass(s, slope));
    return times_step(s, build_solve(s->matrix, defect));
}

static Attempt attempt_rodas(Problem *problem, const Stretch *stretch, State u, State first) {
    Stages s = {problem, stretch, .u = as_column(problem, u)};
    take_stages(&s, u, first);
    Node *chord = weighted(&s, a[STAGES], STAGES);
    Node *dense[DEGREE];
    Node *before = NULL;
    for (int k = 0; k < DEGREE; k++) {
        Node *bend = k < DEGREE - 1 ? weighted(&s, bends[k], STAGES) : NULL;
        dense[k] = combine_optional(OP_ADD, bend, k ? negate(before) : chord);
        before = bend;
    }
    if (problem->mass.matrix) {
        Node *is_instant = build_broadcast(is_zero(stretch->h), frit_value_shape(chord));
        chord = build_select(is_instant, scale(s.g[0], 1 / GAMMA), chord);
        dense[0] = build_select(is_instant, chord, dense[0]);
    }
    Attempt attempt = {.u = from_column(problem, add(s.u, times_step(&s, chord))),
                       .errors = {from_column(problem, times_step(&s, s.g[STAGES - 1])),
                                  from_column(problem, error_within(&s, dense))},
                       .dense = NEW_ARRAY(&problem->arena, State, DEGREE)};
    for (int k = 0; k < DEGREE; k++)
        attempt.dense[k] = from_column(problem, dense[k]);
    return attempt;
}

/* Coefficients of over 100 leave more rounding in its estimates than Tsit5's have. */
const OdeMethod rosenbrock_method = {.name = "ode_rosenbrock",
                                     .error_order = 5,
                                     .dense_count = DEGREE,
                                     .least_rtol = 64,
                                     .attempt = attempt_rodas};
