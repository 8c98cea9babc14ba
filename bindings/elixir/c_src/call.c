/* Running programs and single ops: in place where that is known to be brief, and otherwise on a
 * dirty scheduler, until the work is done or the caller has died. */
#include "nif.h"

/* The time slice of a process. */
enum { SLICE_MICROSECONDS = 1000 };

static bool has_died(void *env) {
    return !enif_is_current_process_alive(env);
}

/* NULL on a normal scheduler, or without memory, where the call then runs to its end. */
static frit_cancel_token *watch_caller(ErlNifEnv *env) {
    frit_cancel_token *token =
        is_on_normal_scheduler() ? NULL : frit_cancel_token_new(has_died, env);
    frit_cancel_token_use(token);
    return token;
}

frit_status run_program(const Program *program, Handles *arguments, Handles *results) {
    frit_status status = move_arguments(arguments, program->device);
    return status ? status
                  : frit_program_run(program->code, arguments->items, arguments->count,
                                     results->items, results->count);
}

static Term run(ErlNifEnv *env, Program *program, Handles *arguments) {
    Handles results = {0};
    if (!handles_new(&results, frit_program_result_count(program->code)))
        return make_no_memory(env);
    frit_cancel_token *token = watch_caller(env);
    ErlNifTime start = enif_monotonic_time(ERL_NIF_USEC);
    frit_status status = run_program(program, arguments, &results);
    int64_t microseconds = enif_monotonic_time(ERL_NIF_USEC) - start;
    frit_cancel_token_free(token);
    if (!status && is_cpu(program->device) && !frit_program_has_dynamic_work(program->code))
        program->microseconds = microseconds;
    if (is_on_normal_scheduler())
        enif_consume_timeslice(env, microseconds >= SLICE_MICROSECONDS
                                        ? 100
                                        : 1 + (int)(100 * microseconds / SLICE_MICROSECONDS));
    Term answer = status ? make_latest_error(env) : make_results(env, &results);
    handles_free(&results);
    return answer;
}

Term nif_run(ErlNifEnv *env, int count, const Term *terms) {
    Program *program = get_program(env, terms[0]);
    Handles arguments = {0};
    Term answer = 0;
    if (!program)
        return enif_make_badarg(env);
    if (program->microseconds > SLICE_MICROSECONDS && is_on_normal_scheduler())
        return go_dirty(env, nif_run, count, terms);
    if (!get_arguments(env, terms[1], &arguments, &answer))
        return answer;
    answer = is_on_normal_scheduler() && !are_on_cpu(&arguments)
                 ? go_dirty(env, nif_run, count, terms)
                 : run(env, program, &arguments);
    handles_free(&arguments);
    return answer;
}

/* ---- Plans that are not compiled ---- */

typedef struct Application {
    ErlNifEnv *env;
    Term plan;
    Handles arguments, results;
    bool may_view;
} Application;

static frit_value *build_result(frit_graph *graph, frit_value *const *operands, void *user) {
    const Application *a = user;
    return plan_apply(a->env, a->plan, graph, operands, a->arguments.count);
}

static bool is_one_op(const Application *a) {
    return a->arguments.count <= FRIT_MAX_OPERANDS && a->results.count == 1;
}

static frit_status apply(Application *a) {
    ErlNifBinary statics;
    frit_operand operands[FRIT_MAX_OPERANDS] = {0};
    for (int i = 0; i < a->arguments.count; i++)
        operands[i].buffer = a->arguments.items[i];
    if (!enif_term_to_binary(a->env, a->plan, &statics))
        return FRIT_ERROR_CANCELLED;
    frit_operation operation = {build_result, statics.data,
                                statics.size, .may_view = a->may_view,
                                .user = a,    .must_be_brief = is_on_normal_scheduler()};
    a->results.items[0] = frit_apply(&operation, operands, a->arguments.count);
    enif_release_binary(&statics);
    return a->results.items[0] ? FRIT_OK : frit_last_status();
}

static frit_status evaluate(Application *a) {
    enum { MOST_RESULTS = 4 };
    frit_graph *graph = plan_to_graph(a->env, a->plan);
    if (!graph)
        return frit_last_status();
    frit_value *values[MOST_RESULTS] = {0};
    if (frit_graph_result_count(graph) != a->results.count || a->results.count > MOST_RESULTS)
        frit_graph_fail(graph, FRIT_ERROR_VALUE, "the plan has another number of results");
    for (int i = 0; i < a->results.count && !frit_graph_status(graph); i++)
        values[i] = frit_graph_result(graph, i);
    frit_status status = frit_evaluate(graph, a->arguments.items, a->arguments.count, values,
                                       a->results.count, a->results.items);
    frit_graph_free(graph);
    return status;
}

/* FRIT_ERROR_CANCELLED on a normal scheduler means that it needs a dirty one. */
static frit_status try_application(Application *a, const char *device) {
    if (is_on_normal_scheduler())
        return is_one_op(a) && is_cpu(device) && are_on_cpu(&a->arguments) ? apply(a)
                                                                           : FRIT_ERROR_CANCELLED;
    frit_cancel_token *token = watch_caller(a->env);
    frit_status status = move_arguments(&a->arguments, device);
    if (!status)
        status = is_one_op(a) ? apply(a) : evaluate(a);
    frit_cancel_token_free(token);
    return status ? status : move_arguments(&a->results, device);
}

Term nif_apply(ErlNifEnv *env, int count, const Term *terms) {
    Application a = {env, terms[0], .may_view = terms[4] == enif_make_atom(env, "true")};
    const char *device = get_text(env, terms[2]);
    int result_count = 0;
    Term answer = 0;
    if (!device || !enif_get_int(env, terms[3], &result_count) || result_count < 1)
        return enif_make_badarg(env);
    if (!get_arguments(env, terms[1], &a.arguments, &answer))
        return answer;
    if (handles_new(&a.results, result_count)) {
        frit_status status = try_application(&a, device);
        answer = status == FRIT_ERROR_CANCELLED && is_on_normal_scheduler()
                     ? go_dirty(env, nif_apply, count, terms)
                 : status ? make_latest_error(env)
                          : make_results(env, &a.results);
    } else {
        answer = make_no_memory(env);
    }
    handles_free(&a.arguments);
    handles_free(&a.results);
    return answer;
}
