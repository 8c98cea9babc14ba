/* A user's program for the trainer.h beside it. It prints what a library's entries give. */
#include "trainer.h"

#include <stdio.h>

int main(void) {
    const frit_exported *info = trainer_step_info();
    printf("%d %s\n", info->version, info->name);
    for (int i = 0; i < info->parameter_count; i++) {
        const frit_parameter *p = &info->parameters[i];
        printf("%s %d %s %d %zu\n", p->name, (int)p->role, p->dtype, p->rank, p->bytes);
    }

    float w[6] = {0};
    float x[2] = {1, -2};
    int32_t label = 2;
    double rate = 0.25;
    float loss = 0;
    frit_call call = {0};
    if (trainer_step(w, x, &label, rate, &loss, &call) ||
        trainer_step_generic((void *[]){w, x, &label, &rate, &loss}, NULL))
        return 1;
    label = 3;
    if (trainer_step(w, x, &label, rate, &(float){0}, &call) != FRIT_CALL_ERROR_INDEX)
        return 2;
    printf("%s\n%.9g", call.error, loss);
    for (int i = 0; i < 6; i++)
        printf(" %.9g", w[i]);
    return 0;
}
