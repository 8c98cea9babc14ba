/* Compiling plans, keeping their programs in the library's cache, and looking into them. */
#include "nif.h"

#include <pthread.h>
#include <string.h>

typedef struct Cache {
    frit_program_cache *programs;
} Cache;

/* A lookup that is to compile. Others wait until it ends, at the latest with its process. */
typedef struct Lookup {
    pthread_mutex_t lock;
    Cache *cache; /* NULL once it has ended */
    frit_lookup search;
    frit_cache_key key;
    char statics[];
} Lookup;

static ErlNifResourceType *program_type, *cache_type, *lookup_type;

static void destroy_program(ErlNifEnv *env, void *object) {
    (void)env;
    frit_program_free(((Program *)object)->code);
    enif_free_env(((Program *)object)->env);
}

static void destroy_cache(ErlNifEnv *env, void *object) {
    (void)env;
    frit_program_cache_free(((Cache *)object)->programs);
}

static void end_lookup(Lookup *lookup, bool will_call) {
    pthread_mutex_lock(&lookup->lock);
    if (lookup->cache) {
        frit_lookup_end(&lookup->search, will_call);
        enif_release_resource(lookup->cache);
        lookup->cache = NULL;
    }
    pthread_mutex_unlock(&lookup->lock);
}

static void destroy_lookup(ErlNifEnv *env, void *object) {
    (void)env;
    end_lookup(object, false);
}

bool programs_start(ErlNifEnv *env) {
    ErlNifResourceFlags flags = ERL_NIF_RT_CREATE | ERL_NIF_RT_TAKEOVER;
    program_type = enif_open_resource_type(env, NULL, "program", destroy_program, flags, NULL);
    cache_type = enif_open_resource_type(env, NULL, "cache", destroy_cache, flags, NULL);
    lookup_type = enif_open_resource_type(env, NULL, "lookup", destroy_lookup, flags, NULL);
    return program_type && cache_type && lookup_type;
}

static void *get_resource(ErlNifEnv *env, Term term, ErlNifResourceType *type) {
    void *object = NULL;
    return enif_get_resource(env, term, type, &object) ? object : NULL;
}

/* Gives the caller's reference to the term. */
static Term make_owner(ErlNifEnv *env, void *object) {
    Term term = enif_make_resource(env, object);
    enif_release_resource(object);
    return term;
}

Program *get_program(ErlNifEnv *env, Term term) {
    return get_resource(env, term, program_type);
}

/* ---- The cache ---- */

Term nif_new_cache(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    bool has_policy = terms[0] == enif_make_atom(env, "true");
    frit_program_cache *programs = frit_program_cache_new(
        has_policy ? FRIT_RECOMPILE_DEFAULT : FRIT_RECOMPILE_ALLOW, enif_release_resource);
    if (!programs)
        return make_latest_error(env);
    Cache *cache = enif_alloc_resource(cache_type, sizeof *cache);
    cache->programs = programs;
    return make_ok(env, make_owner(env, cache));
}

Term nif_cache_stats(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    const Cache *cache = get_resource(env, terms[0], cache_type);
    if (!cache)
        return enif_make_badarg(env);
    frit_program_cache_counts counts = frit_program_cache_stats(cache->programs);
    return enif_make_tuple2(env, enif_make_int64(env, counts.compiles),
                            enif_make_int64(env, counts.disk_hits));
}

static Term make_answer(ErlNifEnv *env, const char *kind, Term first, Term second) {
    return make_ok(env, enif_make_tuple3(env, enif_make_atom(env, kind), first, second));
}

static Term make_claim(ErlNifEnv *env, Lookup *lookup) {
    static const char *const policies[] = {[FRIT_RECOMPILE_ALLOW] = "allow",
                                           [FRIT_RECOMPILE_WARN] = "warn",
                                           [FRIT_RECOMPILE_ERROR] = "error"};
    frit_recompile policy = frit_lookup_review(&lookup->search);
    return policy == FRIT_RECOMPILE_DEFAULT
               ? make_latest_error(env)
               : make_answer(env, "compile", enif_make_resource(env, lookup),
                             enif_make_atom(env, policies[policy]));
}

Term nif_find(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    Cache *cache = get_resource(env, terms[0], cache_type);
    ErlNifBinary key;
    ErlNifPid caller;
    if (!cache || !enif_inspect_binary(env, terms[1], &key) || !enif_self(env, &caller))
        return enif_make_badarg(env);
    Lookup *lookup = enif_alloc_resource(lookup_type, sizeof *lookup + key.size);
    *lookup = (Lookup){PTHREAD_MUTEX_INITIALIZER, cache,
                       .key = {.statics = lookup->statics, .statics_size = key.size}};
    lookup->key.task = (const void *)enif_make_pid(env, &caller); /* NOLINT: it is only compared */
    memcpy(lookup->statics, key.data, key.size);
    enif_keep_resource(cache);

    frit_lookup_step step = frit_lookup_begin(&lookup->search, cache->programs, &lookup->key);
    while (step == FRIT_LOOKUP_CONTINUE)
        step = frit_lookup_next(&lookup->search);
    Program *program = step == FRIT_LOOKUP_FOUND ? lookup->search.data : NULL;
    Term answer = program ? make_answer(env, "found", enif_make_resource(env, program),
                                        enif_make_copy(env, program->description))
                  : step == FRIT_LOOKUP_WAIT    ? make_ok(env, enif_make_atom(env, "wait"))
                  : step == FRIT_LOOKUP_COMPILE ? make_claim(env, lookup)
                                                : make_latest_error(env);
    if (step != FRIT_LOOKUP_COMPILE)
        end_lookup(lookup, step == FRIT_LOOKUP_FOUND);
    enif_release_resource(lookup);
    return answer;
}

Term nif_end_lookup(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    Lookup *lookup = get_resource(env, terms[0], lookup_type);
    Program *program = get_program(env, terms[1]);
    if (!lookup)
        return enif_make_badarg(env);
    frit_status status = FRIT_OK;
    pthread_mutex_lock(&lookup->lock);
    if (program && lookup->cache) {
        enif_keep_resource(program);
        if ((status = frit_lookup_add(&lookup->search, program->code, program)))
            enif_release_resource(program);
    }
    pthread_mutex_unlock(&lookup->lock);
    Term answer = make_status(env, status);
    end_lookup(lookup, program && !status);
    return answer;
}

/* ---- What takes a plan and a target, and runs on a dirty scheduler ---- */

typedef Term Action(ErlNifEnv *env, frit_graph *graph, const frit_options *options,
                    const Term *terms);

static Term with_graph(ErlNifEnv *env, const Term *terms, Action *action) {
    const char *target = get_text(env, terms[1]);
    if (!target)
        return enif_make_badarg(env);
    frit_options *options = frit_options_new();
    frit_graph *graph =
        options && !frit_options_set_target(options, target) ? plan_to_graph(env, terms[0]) : NULL;
    Term answer = graph ? action(env, graph, options, terms) : make_latest_error(env);
    frit_graph_free(graph);
    frit_options_free(options);
    return answer;
}

static Term compile(ErlNifEnv *env, frit_graph *graph, const frit_options *options,
                    const Term *terms) {
    const char *device = frit_device_name(get_text(env, terms[1]));
    frit_program *code = device ? frit_compile(graph, options) : NULL;
    if (!code)
        return make_latest_error(env);
    Program *program = enif_alloc_resource(program_type, sizeof *program);
    *program = (Program){code, device, enif_alloc_env(), .microseconds = INT64_MAX};
    program->description = enif_make_copy(program->env, terms[2]);
    return make_ok(env, make_owner(env, program));
}

static Term explain(ErlNifEnv *env, frit_graph *graph, const frit_options *options,
                    const Term *terms) {
    const char *view = get_text(env, terms[2]);
    if (!view)
        return enif_make_badarg(env);
    char *text = frit_explain(graph, options, view);
    Term answer = text ? make_ok(env, make_text(env, text)) : make_latest_error(env);
    frit_text_free(text);
    return answer;
}

static Term profile(ErlNifEnv *env, frit_graph *graph, const frit_options *options,
                    const Term *terms) {
    Handles arguments = {0};
    Term answer = 0;
    int calls = 0;
    if (!enif_get_int(env, terms[3], &calls))
        return enif_make_badarg(env);
    if (!get_arguments(env, terms[2], &arguments, &answer))
        return answer;
    frit_profile *times = frit_profile_new(graph, options, arguments.items, arguments.count, calls);
    answer =
        times ? make_ok(env, make_text(env, frit_profile_report(times))) : make_latest_error(env);
    frit_profile_free(times);
    handles_free(&arguments);
    return answer;
}

static Term export(ErlNifEnv *env, frit_graph *graph, const frit_options *options,
                   const Term *terms) {
    const char *path = get_text(env, terms[2]);
    const char *name = get_text(env, terms[3]);
    if (!path || !name)
        return enif_make_badarg(env);
    return make_status(env, frit_export(graph, options, path, *name ? name : NULL));
}

#define WITH_GRAPH(action)                                            \
    Term nif_##action(ErlNifEnv *env, int count, const Term *terms) { \
        (void)count;                                                  \
        return with_graph(env, terms, action);                        \
    }
WITH_GRAPH(compile)
WITH_GRAPH(explain)
WITH_GRAPH(profile)
WITH_GRAPH(export)
