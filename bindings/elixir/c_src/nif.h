/* What the files of the NIF share. Frit.Native describes each function as Elixir sees it.
 *
 * Nothing from Elixir is trusted. A term of the wrong form is `badarg`, and a failure of the
 * library is {:error, status, message}. */
#ifndef FRIT_NIF_H
#define FRIT_NIF_H

#include <erl_nif.h>
#include <frit/frit.h>
#include <stdatomic.h>

typedef ERL_NIF_TERM Term;
typedef Term Nif(ErlNifEnv *env, int count, const Term *terms);

/* ---- terms.c ---- */

void terms_start(ErlNifEnv *env);
Term make_ok(ErlNifEnv *env, Term value);
Term make_text(ErlNifEnv *env, const char *text);
Term make_error(ErlNifEnv *env, frit_status status, const char *message);
Term make_latest_error(ErlNifEnv *env);
/* {:ok, nil}, or the latest error. */
Term make_status(ErlNifEnv *env, frit_status status);
Term make_no_memory(ErlNifEnv *env);

/* A binary with no zero byte, which lasts as long as `env`; or NULL. */
const char *get_text(ErlNifEnv *env, Term term);
bool get_dtype(Term term, frit_dtype *dtype);
/* A list of at most FRIT_MAX_RANK integers. */
bool get_shape(ErlNifEnv *env, Term term, frit_shape *shape);
/* SIZE_MAX if an extent is negative, or the size is beyond any memory. */
size_t array_bytes(frit_dtype dtype, frit_shape shape);

bool is_cpu(const char *device);
bool is_on_normal_scheduler(void);
/* Makes the call again, on a dirty scheduler. */
Term go_dirty(ErlNifEnv *env, Nif *function, int count, const Term *terms);

/* ---- buffer.c ---- */

/* The handles of one call, all on one device. */
typedef struct Handles {
    frit_buffer **items;
    int count;
} Handles;

bool buffers_start(ErlNifEnv *env);
bool handles_new(Handles *handles, int count);
void handles_free(Handles *handles);
/* Takes a list of arrays. After a failure, `*error` is what the NIF returns. */
bool get_arguments(ErlNifEnv *env, Term list, Handles *handles, Term *error);
bool are_on_cpu(const Handles *handles);
frit_status move_arguments(Handles *handles, const char *device);
/* {:ok, {buffers, bytes}}, which takes the handles. */
Term make_results(ErlNifEnv *env, Handles *results);
Nif nif_to_device, nif_read, nif_free;

/* ---- plan.c ---- */

void plans_start(ErlNifEnv *env);
/* NULL after a failure. */
frit_graph *plan_to_graph(ErlNifEnv *env, Term plan);
/* The one result of a plan, with these values as its inputs. */
frit_value *plan_apply(ErlNifEnv *env, Term plan, frit_graph *graph, frit_value *const *operands,
                       int count);

/* ---- program.c ---- */

typedef struct Program {
    frit_program *code;
    const char *device;
    ErlNifEnv *env; /* which holds `description` */
    Term description;
    _Atomic int64_t microseconds; /* of its latest call, or INT64_MAX if that says nothing */
} Program;

bool programs_start(ErlNifEnv *env);
Program *get_program(ErlNifEnv *env, Term term);
Nif nif_new_cache, nif_cache_stats, nif_find, nif_end_lookup, nif_compile;
Nif nif_explain, nif_profile, nif_export;

/* ---- call.c ---- */

/* Moves the arguments to the program's device, and runs it. */
frit_status run_program(const Program *program, Handles *arguments, Handles *results);
Nif nif_run, nif_apply;

/* ---- job.c ---- */

bool jobs_start(ErlNifEnv *env);
/* A frit_callback, whose `user` is the number that the plan gave it. */
const char *call_elixir(const frit_host_array *arguments, int argument_count,
                        const frit_host_array *results, int result_count, void *user);
Nif nif_start, nif_resume;

#endif
