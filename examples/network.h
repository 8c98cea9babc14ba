/* What the larger examples share: a multi-layer perceptron with ReLU, trained by Adam. */
#ifndef NETWORK_H
#define NETWORK_H

#include <frit/frit.h>

/* The arguments of a training step. The model follows the rest: a weight and a bias for each layer,
 * and then Adam's state. */
enum { INPUTS, TARGETS, ROWS, RATE, TOTAL, MODEL };

#define PARAMETER_COUNT(layers) (2 * (layers))
#define ARGUMENT_COUNT(layers) \
    (MODEL + PARAMETER_COUNT(layers) + FRIT_ADAM_STATE_COUNT(PARAMETER_COUNT(layers)))

/* Ends the process with frit's latest error, unless `succeeded`. */
void check(bool succeeded);
double seconds_now(void);

/* Stores a new model. `widths` has one entry more than there are layers. */
void network_new(const int64_t *widths, int layers, frit_buffer **model);

frit_value *network_apply(frit_value *const *model, int layers, frit_value *x);

/* Traces the end of a step: Adam goes down `loss`, the batch's mean, whose sum joins the total. */
void network_learn(const frit_trace *trace, int layers, frit_value *loss);

/* Calls `step` on every row of the inputs, in shuffled batches, and returns the mean loss. It fills
 * in the arguments from ROWS to TOTAL. */
double train_epoch(frit_function *step, frit_buffer **arguments, int argument_count, int batch,
                   double rate);

/* A number from 0 up to 1. The sequence is the same on every run. */
double random_fraction(void);

#endif
