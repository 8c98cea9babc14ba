/* The explicit Runge-Kutta methods, which differ in their tableaus. */
#include "ops/ode/ode.h"

enum { MOST_STAGES = 7 };

typedef struct Tableau {
    int stages;
    double nodes[MOST_STAGES];
    double rows[MOST_STAGES][MOST_STAGES];
} Tableau;

State step_by(Problem *problem, State u, Node *h, const double *weights, const State *rates,
              int count) {
    State result = new_state(problem);
    for (int i = 0; i < problem->count; i++) {
        Node *sum = NULL;
        for (int j = 0; j < count; j++)
            if (weights[j] != 0)
                sum = combine_optional(OP_ADD, sum, scale(rates[j][i], weights[j]));
        sum = h ? multiply(spread_like(h, sum), sum) : sum;
        result[i] = u ? add(u[i], sum) : sum;
    }
    return result;
}

Node *total_of(const Problem *problem, State x) {
    Node *total = build_scalar(problem->graph, problem->ts->type.dtype, 0);
    for (int i = 0; i < problem->count; i++)
        total = add(total, spread_like(reduce_all(OP_ADD, x[i]), total));
    return total;
}

/* Sets the rates of the stages after the first, and returns the last stage's state. */
static State take_stages(Problem *problem, const Tableau *tableau, const Stretch *stretch, State u,
                         State *rates) {
    State trial = u;
    for (int stage = 1; stage < tableau->stages; stage++) {
        trial = step_by(problem, u, stretch->h, tableau->rows[stage], rates, stage);
        Node *t = add(stretch->t, scale(stretch->h, tableau->nodes[stage]));
        rates[stage] = rates_at(problem, stretch, trial, t);
    }
    return trial;
}

/* ---- The classical method of order 4 ---- */

static Attempt attempt_rk4(Problem *problem, const Stretch *stretch, State u, State first) {
    static const Tableau tableau = {4, {0, 0.5, 0.5, 1}, {{0}, {0.5}, {0, 0.5}, {0, 0, 1}}};
    static const double weights[] = {1.0 / 6, 1.0 / 3, 1.0 / 3, 1.0 / 6};
    State rates[MOST_STAGES] = {first};
    take_stages(problem, &tableau, stretch, u, rates);
    return (Attempt){.u = step_by(problem, u, stretch->h, weights, rates, tableau.stages)};
}

const OdeMethod rk4_method = {.name = "ode_rk4", .attempt = attempt_rk4};

/* ---- Ch. Tsitouras, "Runge-Kutta pairs of order 5(4) satisfying only the first column simplifying
 * assumption", Computers & Mathematics with Applications 62 (2011) ---- */

enum { TSIT5_DEGREE = 4 };

/* The last row gives the new state, so the last stage has the rates at the end of the step. */
static const Tableau tsit5 = {
    7,
    {0, 0.161, 0.327, 0.9, 0.9800255409045097, 1, 1},
    {
        {0},
        {0.161},
        {-0.008480655492356989, 0.335480655492357},
        {2.8971530571054935, -6.359448489975075, 4.3622954328695815},
        {5.325864828439257, -11.748883564062828, 7.4955393428898365, -0.09249506636175525},
        {5.86145544294642, -12.92096931784711, 8.159367898576159, -0.071584973281401,
         -0.028269050394068383},
        {0.09646076681806523, 0.01, 0.4798896504144996, 1.379008574103742, -3.290069515436081,
         2.324710524099774},
    }};
static const double tsit5_error[MOST_STAGES] = {
    -0.00178001105222577714, -0.0008164344596567469, 0.007880878010261995, -0.1447110071732629,
    0.5823571654525552,      -0.45808210592918697,   0.015151515151515152};
static const double tsit5_dense[TSIT5_DEGREE][MOST_STAGES] = {
    {1},
    {-2.763706197274826, 0.13169999999999998, 3.9302962368947516, -12.411077166933676,
     37.50931341651104, -27.896526289197286, 1.5},
    {2.9132554618219126, -0.2234, -5.941033872131505, 30.33818863028232, -88.1789048947664,
     65.09189467479366, -4},
    {-1.0530884977290216, 0.1017, 2.490627285651253, -16.548102889244902, 47.37952196281928,
     -34.87065786149661, 2.5},
};

static Node *sum_of_squared(Problem *problem, const double *weights, const State *rates) {
    State x = step_by(problem, NULL, NULL, weights, rates, tsit5.stages);
    for (int i = 0; i < problem->count; i++)
        x[i] = square(x[i]);
    return total_of(problem, x);
}

/* The last two stages are at one time, so the difference of their rates over that of their states
 * estimates the Jacobian's largest eigenvalue: Hairer and Wanner, "Solving Ordinary Differential
 * Equations II", section IV.2. Tsit5 is stable until h times that is 3.5, and the controller keeps
 * the steps swinging about that limit. */
static Node *is_at_limit(Problem *problem, const State *rates) {
    static const double NEAR_LIMIT = 2.5;
    double apart[MOST_STAGES];
    for (int j = 0; j < tsit5.stages; j++)
        apart[j] = NEAR_LIMIT * (tsit5.rows[6][j] - tsit5.rows[5][j]);
    return less(sum_of_squared(problem, apart, rates),
                sum_of_squared(problem, (double[MOST_STAGES]){[5] = -1, [6] = 1}, rates));
}

static Attempt attempt_tsit5(Problem *problem, const Stretch *stretch, State u, State first) {
    State rates[MOST_STAGES] = {first};
    Attempt attempt = {.u = take_stages(problem, &tsit5, stretch, u, rates),
                       .dense = NEW_ARRAY(&problem->arena, State, TSIT5_DEGREE)};
    attempt.rates = rates[tsit5.stages - 1];
    attempt.is_at_limit = is_at_limit(problem, rates);
    attempt.errors[0] = step_by(problem, NULL, stretch->h, tsit5_error, rates, tsit5.stages);
    for (int degree = 0; degree < TSIT5_DEGREE; degree++)
        attempt.dense[degree] =
            step_by(problem, NULL, NULL, tsit5_dense[degree], rates, tsit5.stages);
    return attempt;
}

const OdeMethod tsit5_method = {.name = "ode_tsit5",
                                .error_order = 5,
                                .dense_count = TSIT5_DEGREE,
                                .least_rtol = 2,
                                .ends_with_rates = true,
                                .attempt = attempt_tsit5};
