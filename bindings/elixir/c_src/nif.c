/* The NIF's table, and the settings of the process. */
#include "nif.h"

static Term nif_device_name(ErlNifEnv *env, int count, const Term *terms) {
    const char *device = get_text(env, terms[0]);
    if (!device)
        return enif_make_badarg(env);
    if (!is_cpu(device) && is_on_normal_scheduler())
        return go_dirty(env, nif_device_name, count, terms); /* it may start the driver */
    const char *name = frit_device_name(device);
    return name ? make_ok(env, make_text(env, name)) : make_latest_error(env);
}

static Term nif_memory_stats(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    const char *device = get_text(env, terms[0]);
    frit_memory_usage usage;
    if (!device)
        return enif_make_badarg(env);
    if (frit_memory_stats(device, &usage))
        return make_latest_error(env);
    return make_ok(env, enif_make_tuple3(env, enif_make_uint64(env, usage.in_use),
                                         enif_make_uint64(env, usage.reserved),
                                         enif_make_uint64(env, usage.peak)));
}

static Term nif_set_memory_limit(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    const char *device = get_text(env, terms[0]);
    ErlNifUInt64 bytes = 0;
    double fraction = 0;
    if (device && enif_get_uint64(env, terms[1], &bytes))
        return make_status(env, frit_memory_set_limit(device, bytes));
    if (device && enif_get_double(env, terms[1], &fraction))
        return make_status(env, frit_memory_set_fraction(device, fraction));
    return enif_make_badarg(env);
}

static Term nif_release_memory(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    const char *device = get_text(env, terms[0]);
    return device ? make_status(env, frit_memory_release(device)) : enif_make_badarg(env);
}

static Term nif_set_threads(ErlNifEnv *env, int count, const Term *terms) {
    (void)count;
    int threads = 0;
    return enif_get_int(env, terms[0], &threads) ? make_status(env, frit_set_threads(threads))
                                                 : enif_make_badarg(env);
}

static Term nif_threads(ErlNifEnv *env, int count, const Term *terms) {
    (void)count, (void)terms;
    int threads = frit_get_threads();
    return threads ? make_ok(env, enif_make_int(env, threads)) : make_latest_error(env);
}

static int load(ErlNifEnv *env, void **data, Term information) {
    (void)data, (void)information;
    terms_start(env);
    plans_start(env);
    return !(buffers_start(env) && programs_start(env) && jobs_start(env));
}

static int upgrade(ErlNifEnv *env, void **data, void **old_data, Term information) {
    (void)old_data;
    return load(env, data, information);
}

enum { DIRTY = ERL_NIF_DIRTY_JOB_CPU_BOUND };

/* The others go to a dirty scheduler when they need one. */
static ErlNifFunc functions[] = {
    {"to_device", 2, nif_to_device, 0},
    {"read", 1, nif_read, 0},
    {"free", 1, nif_free, 0},
    {"new_cache", 1, nif_new_cache, 0},
    {"cache_stats", 1, nif_cache_stats, 0},
    {"find", 2, nif_find, 0},
    {"end_lookup", 2, nif_end_lookup, 0},
    {"compile", 3, nif_compile, DIRTY},
    {"explain", 3, nif_explain, DIRTY},
    {"profile", 4, nif_profile, DIRTY},
    {"export", 4, nif_export, DIRTY},
    {"run", 2, nif_run, 0},
    {"evaluate", 5, nif_apply, 0},
    {"start", 2, nif_start, 0},
    {"resume", 2, nif_resume, 0},
    {"device_name", 1, nif_device_name, 0},
    {"memory_stats", 1, nif_memory_stats, 0},
    {"set_memory_limit", 2, nif_set_memory_limit, DIRTY},
    {"release_memory", 1, nif_release_memory, DIRTY},
    {"set_threads", 1, nif_set_threads, 0},
    {"threads", 0, nif_threads, 0},
};

ERL_NIF_INIT(Elixir.Frit.Native, functions, load, NULL, upgrade, NULL)
