/* A program that calls back runs on a thread of its own, while its caller answers in a receive
 * loop. Waiting on a dirty scheduler instead could take the last one from a callback that needs it.
 */
#include "nif.h"

#include <pthread.h>
#include <string.h>

typedef struct Job {
    Program *program;
    Handles arguments;
    ErlNifPid caller;
    frit_cancel_token *token;
    pthread_mutex_t lock;
    pthread_cond_t answered;
    /* Under the lock. */
    bool is_asking, is_stopped;
    const frit_host_array *results;
    int result_count;
} Job;

static ErlNifResourceType *job_type;
static _Thread_local Job *current_job;

static void destroy(ErlNifEnv *env, void *object) {
    (void)env;
    Job *job = object;
    frit_cancel_token_free(job->token);
    enif_release_resource(job->program);
}

static void stop(Job *job) {
    frit_cancel(job->token);
    pthread_mutex_lock(&job->lock);
    job->is_stopped = true;
    job->is_asking = false;
    pthread_cond_signal(&job->answered);
    pthread_mutex_unlock(&job->lock);
}

static void on_death(ErlNifEnv *env, void *object, ErlNifPid *pid, ErlNifMonitor *monitor) {
    (void)env, (void)pid, (void)monitor;
    stop(object);
}

bool jobs_start(ErlNifEnv *env) {
    ErlNifResourceTypeInit methods = {.dtor = destroy, .down = on_death};
    job_type = enif_open_resource_type_x(env, "job", &methods,
                                         ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER, NULL);
    return job_type != NULL;
}

/* Sends {job, message}, and frees `env`. */
static void tell_caller(Job *job, ErlNifEnv *env, Term message) {
    enif_send(NULL, &job->caller, env,
              enif_make_tuple2(env, enif_make_resource(env, job), message));
    enif_free_env(env);
}

const char *call_elixir(const frit_host_array *arguments, int argument_count,
                        const frit_host_array *results, int result_count, void *user) {
    Job *job = current_job;
    if (!job)
        return "a hook cannot run here";
    ErlNifEnv *env = enif_alloc_env();
    Term list = enif_make_list(env, 0);
    for (int i = argument_count - 1; i >= 0; i--) {
        ErlNifBinary binary;
        if (!enif_alloc_binary(array_bytes(arguments[i].dtype, arguments[i].shape), &binary)) {
            enif_free_env(env);
            return "out of memory for a hook's tensors";
        }
        memcpy(binary.data, arguments[i].data, binary.size);
        list = enif_make_list_cell(env, enif_make_binary(env, &binary), list);
    }
    pthread_mutex_lock(&job->lock);
    job->results = results;
    job->result_count = result_count;
    job->is_asking = !job->is_stopped;
    pthread_mutex_unlock(&job->lock);
    Term number = enif_make_int(env, (int)(intptr_t)user);
    tell_caller(job, env, enif_make_tuple3(env, enif_make_atom(env, "callback"), number, list));
    pthread_mutex_lock(&job->lock);
    while (job->is_asking)
        pthread_cond_wait(&job->answered, &job->lock);
    bool is_stopped = job->is_stopped;
    pthread_mutex_unlock(&job->lock);
    return is_stopped ? "it was stopped" : NULL;
}

static void *work(void *object) {
    Job *job = current_job = object;
    ErlNifEnv *env = enif_alloc_env();
    Handles results = {0};
    frit_cancel_token_use(job->token);
    Term answer =
        !handles_new(&results, frit_program_result_count(job->program->code)) ? make_no_memory(env)
        : run_program(job->program, &job->arguments, &results) ? make_latest_error(env)
                                                               : make_results(env, &results);
    frit_cancel_token_use(NULL);
    handles_free(&results);
    handles_free(&job->arguments);
    tell_caller(job, env, answer);
    enif_release_resource(job);
    return NULL;
}

Term nif_start(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    Program *program = get_program(env, terms[0]);
    Handles arguments = {0};
    Term answer = 0;
    if (!program)
        return enif_make_badarg(env);
    if (!get_arguments(env, terms[1], &arguments, &answer))
        return answer;
    Job *job = enif_alloc_resource(job_type, sizeof *job);
    *job = (Job){program, arguments, .token = frit_cancel_token_new(NULL, NULL),
                 .lock = PTHREAD_MUTEX_INITIALIZER, .answered = PTHREAD_COND_INITIALIZER};
    enif_keep_resource(program);
    answer = make_ok(env, enif_make_resource(env, job));
    pthread_t thread = 0;
    if (job->token && enif_self(env, &job->caller) &&
        !enif_monitor_process(env, job, &job->caller, NULL) &&
        !pthread_create(&thread, NULL, work, job)) {
        pthread_detach(thread);
        return answer;
    }
    handles_free(&job->arguments);
    enif_release_resource(job);
    return make_error(env, FRIT_ERROR_MEMORY, "could not start a thread for a call with hooks");
}

static bool store_results(ErlNifEnv *env, const Job *job, Term list) {
    Term head = 0;
    for (int i = 0; i < job->result_count; i++) {
        const frit_host_array *result = &job->results[i];
        ErlNifBinary data;
        if (!enif_get_list_cell(env, list, &head, &list) ||
            !enif_inspect_binary(env, head, &data) ||
            data.size != array_bytes(result->dtype, result->shape))
            return false;
        memcpy(result->data, data.data, data.size);
    }
    return enif_is_empty_list(env, list);
}

/* Anything but the binaries that the callback owes stops the job. */
Term nif_resume(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    Job *job = NULL;
    if (!enif_get_resource(env, terms[0], job_type, (void **)&job))
        return enif_make_badarg(env);
    pthread_mutex_lock(&job->lock);
    bool goes_on = job->is_asking && store_results(env, job, terms[1]);
    job->is_asking &= !goes_on;
    pthread_cond_signal(&job->answered);
    pthread_mutex_unlock(&job->lock);
    if (!goes_on)
        stop(job);
    return enif_make_atom(env, "ok");
}
