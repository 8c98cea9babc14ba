/* Optimisers, shaped like optax's: gradients and state go in, updates and new state come out.
 *
 *     frit_adam_state(parameters, count, state);                    // once, on buffers
 *     frit_minimize(frit_adam(rate, NULL, NULL, NULL), loss, ...);  // in the traced step
 *
 * An optimiser holds no state itself. Like a value, it belongs to a graph and dies with it, and is
 * NULL after a failure. Errors and threads are as in frit/ops.h. */
#ifndef FRIT_OPTIM_H
#define FRIT_OPTIM_H

#include <frit/buffer.h>
#include <frit/graph.h>

typedef struct frit_optimizer frit_optimizer;

/* Hyperparameters are scalars: constants, run-time numbers, or computed, as by a schedule. A
 * velocity or moment becomes 0 once it, or the step that it gives, would be subnormal, so that a
 * long run does not slow down. */

/* Gradient descent. With a `momentum` of NULL it has no state. Otherwise its state is a velocity
 * for each parameter. */
FRIT_API frit_optimizer *frit_sgd(frit_value *learning_rate, frit_value *momentum);
/* The same with Nesterov's look ahead. `momentum` is not NULL. */
FRIT_API frit_optimizer *frit_nesterov(frit_value *learning_rate, frit_value *momentum);

/* Adam. NULL gives `beta1` 0.9, `beta2` 0.999 and `epsilon` 1e-8. Its state is the int64 number of
 * steps taken, the first moment of each parameter, then the second moment of each. In place
 * of that number, a step also takes a vector with one for each parameter. */
FRIT_API frit_optimizer *frit_adam(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                                   frit_value *epsilon);
/* The same, and each step also takes learning_rate * weight_decay of each parameter away. NULL
 * gives `weight_decay` 1e-4. */
FRIT_API frit_optimizer *frit_adamw(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                                    frit_value *epsilon, frit_value *weight_decay);

/* Divides by sqrt(mean square + epsilon). NULL gives `decay` 0.9, `epsilon` 1e-8 and no momentum.
 * Its state is the running mean square of each gradient, then with momentum a velocity for each. */
FRIT_API frit_optimizer *frit_rmsprop(frit_value *learning_rate, frit_value *decay,
                                      frit_value *epsilon, frit_value *momentum);
/* The same without momentum, but divides by sqrt(mean square) + epsilon. */
FRIT_API frit_optimizer *frit_rmsprop_epsilon_outside(frit_value *learning_rate, frit_value *decay,
                                                      frit_value *epsilon);

/* These have no state, and change the gradients for a later part of a chain. The first scales them
 * all down so that their frit_global_norm is at most `max_norm`. The second adds `weight_decay`
 * times each parameter. */
FRIT_API frit_optimizer *frit_clip_by_global_norm(frit_value *max_norm);
FRIT_API frit_optimizer *frit_add_decayed_weights(frit_value *weight_decay);

/* Leaves the gradients as they are. Its state is the int64 number of steps taken, as Adam's is, for
 * a caller that computes the hyperparameters of a later part from it. */
FRIT_API frit_optimizer *frit_count_steps(frit_graph *graph);

/* Each part takes the updates of the one before as its gradients. The state is that of each part in
 * turn. There are from 1 to 64 parts, counting those of inner chains. */
FRIT_API frit_optimizer *frit_chain(frit_optimizer *const *parts, int count);

/* Traces a scalar from `step`, a host number: the steps already taken. */
typedef frit_value *(*frit_schedule)(frit_value *step, void *user);

/* A copy of the optimiser whose learning rate is multiplied by the schedule, which is called when a
 * step is traced. One count of steps goes before the state of each part that has a learning rate.
 */
FRIT_API frit_optimizer *frit_with_schedule(const frit_optimizer *optimizer, frit_schedule schedule,
                                            void *user);

/* The initial state for `count` parameters, as new buffers on their device that the caller frees.
 * After a failure they are all NULL. The optimiser may belong to any graph, such as one made for
 * this call alone. `state_count` is what frit_optimizer_state_count gives. */
FRIT_API frit_status frit_optimizer_state(const frit_optimizer *optimizer,
                                          frit_buffer *const *parameters, int count,
                                          frit_buffer **state, int state_count);

#define FRIT_ADAM_STATE_COUNT(parameter_count) (1 + 2 * (parameter_count))

/* The same without a graph: `count` buffers for momentum, and FRIT_ADAM_STATE_COUNT(count) for Adam
 * or AdamW. */
FRIT_API frit_status frit_momentum_state(frit_buffer *const *parameters, int count,
                                         frit_buffer **state);
FRIT_API frit_status frit_adam_state(frit_buffer *const *parameters, int count,
                                     frit_buffer **state);

/* One step down the gradient of `loss`, in place. `parameters` and `state` are inputs of the graph,
 * and each gets a frit_update. */
FRIT_API void frit_minimize(const frit_optimizer *optimizer, frit_value *loss,
                            frit_value *const *parameters, int count, frit_value *const *state,
                            int state_count);

/* The functional core. After a failure, the values that it stores are NULL. */

/* How many arrays of state go with `count` parameters; 0 for a NULL optimiser. */
FRIT_API int frit_optimizer_state_count(const frit_optimizer *optimizer, int count);

/* The number of the parameter that an entry of the state belongs to, and is shaped like; -1 for a
 * count of steps, and for an entry that does not exist. */
FRIT_API int frit_optimizer_state_parameter(const frit_optimizer *optimizer, int count, int entry);

/* Stores the initial state. */
FRIT_API void frit_optimizer_init(const frit_optimizer *optimizer, frit_value *const *parameters,
                                  int count, frit_value **state, int state_count);

/* Stores the amount to add to each parameter in `updates`, which may be `gradients`, and replaces
 * the entries of `state` with the new state. `parameters` may be NULL if the optimiser does not
 * read them: only weight decay does. */
FRIT_API void frit_optimizer_update(const frit_optimizer *optimizer, frit_value *const *gradients,
                                    frit_value *const *parameters, int count, frit_value **updates,
                                    frit_value **state, int state_count);

/* The root of the sum of the squares of all elements of at least one array of floats. */
FRIT_API frit_value *frit_global_norm(frit_value *const *values, int count);

/* Schedules, as optax defines them. `step` counts from 0. The result has its type if that is a
 * float's, and is otherwise weak, as a host number is. No number of steps is negative. */

/* From `first` to `last` over the `steps` that follow `begin`. With no steps it stays at `first`.
 */
FRIT_API frit_value *frit_linear_schedule(frit_value *step, double first, double last,
                                          int64_t steps, int64_t begin);
/* `first`, times `rate` for every `steps` after `begin`: smoothly, or at once with `staircase`. */
FRIT_API frit_value *frit_exponential_schedule(frit_value *step, double first, double rate,
                                               int64_t steps, int64_t begin, bool staircase);
/* From `first` to `last` over `steps`, along half a period of a cosine. */
FRIT_API frit_value *frit_cosine_schedule(frit_value *step, double first, double last,
                                          int64_t steps);
/* Linear from `first` to `peak`, and then a cosine to `last`. `steps` includes the warm-up. */
FRIT_API frit_value *frit_warmup_cosine_schedule(frit_value *step, double first, double peak,
                                                 double last, int64_t warmup_steps, int64_t steps);
/* `first`, times the scale of each boundary that `step` has reached. */
FRIT_API frit_value *frit_piecewise_schedule(frit_value *step, double first,
                                             const int64_t *boundaries, const double *scales,
                                             int count);

#endif
