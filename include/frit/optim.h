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

/* Hyperparameters are scalars: constants, run-time numbers, or computed, as by a schedule. */

/* Gradient descent. With a `momentum` of NULL it has no state. Otherwise its state is a velocity
 * for each parameter. */
FRIT_API frit_optimizer *frit_sgd(frit_value *learning_rate, frit_value *momentum);

/* Adam. NULL gives `beta1` 0.9, `beta2` 0.999 and `epsilon` 1e-8. Its state is the int64 number of
 * steps taken, the first moment of each parameter, then the second moment of each. */
FRIT_API frit_optimizer *frit_adam(frit_value *learning_rate, frit_value *beta1, frit_value *beta2,
                                   frit_value *epsilon);

#define FRIT_ADAM_STATE_COUNT(parameter_count) (1 + 2 * (parameter_count))

/* The initial state for `count` parameters, as new buffers that the caller frees: `count` of them
 * for momentum, FRIT_ADAM_STATE_COUNT(count) for Adam. After a failure they are all NULL. */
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

/* Stores the initial state. */
FRIT_API void frit_optimizer_init(const frit_optimizer *optimizer, frit_value *const *parameters,
                                  int count, frit_value **state, int state_count);

/* Stores the amount to add to each parameter in `updates`, which may be `gradients`, and replaces
 * the entries of `state` with the new state. `parameters` may be NULL if the optimiser does not
 * read them, as SGD and Adam do not. */
FRIT_API void frit_optimizer_update(const frit_optimizer *optimizer, frit_value *const *gradients,
                                    frit_value *const *parameters, int count, frit_value **updates,
                                    frit_value **state, int state_count);

#endif
