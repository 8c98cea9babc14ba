/* A NIF for the tests, which asks the stand-in for the CUDA driver how much memory it holds. */
#include <dlfcn.h>
#include <erl_nif.h>
#include <stdint.h>

static ERL_NIF_TERM bytes_allocated(ErlNifEnv *env, int count, const ERL_NIF_TERM *terms) {
    (void)count, (void)terms;
    void *driver = dlopen("libcuda.so.1", RTLD_NOW);
    int64_t (*standin_count)(const char *) = NULL;
    *(void **)&standin_count = driver ? dlsym(driver, "standin_count") : NULL;
    return standin_count ? enif_make_int64(env, standin_count("bytes_allocated"))
                         : enif_make_badarg(env);
}

static ErlNifFunc functions[] = {{"bytes_allocated", 0, bytes_allocated, 0}};

ERL_NIF_INIT(Elixir.Frit.Standin, functions, NULL, NULL, NULL, NULL)
