/* Calls the functions of the library that it is given; test_aarch64.c builds it for that processor.
 *
 * For each call it reads a name, in NAME_BYTES, and the contents of every parameter. It writes the
 * status, the error, and the contents again. Each array ends where the accessible memory does. */
#include <dlfcn.h>
#include <frit/exported.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { NAME_BYTES = 32, MOST_PARAMETERS = 1024 };

static void require(bool condition, const char *failure) {
    if (!condition) {
        (void)fprintf(stderr, "runner: %s\n", failure);
        exit(EXIT_FAILURE);
    }
}

static void *guarded(size_t bytes) {
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t room = (bytes / page + 1) * page;
    char *memory = mmap(NULL, room + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && !mprotect(memory, room, PROT_READ | PROT_WRITE), "no memory");
    return memset(memory + room - bytes, 0xff, bytes);
}

static void call_function(const frit_exported *function) {
    void *arrays[MOST_PARAMETERS];
    require(function->parameter_count <= MOST_PARAMETERS, "too many parameters");
    for (int i = 0; i < function->parameter_count; i++) {
        size_t bytes = function->parameters[i].bytes;
        arrays[i] = guarded(bytes);
        require(fread(arrays[i], 1, bytes, stdin) == bytes, "the input is short");
    }
    frit_call call = {.workspace = guarded(function->workspace_bytes),
                      .workspace_bytes = function->workspace_bytes,
                      .threads = function->threads};
    int status = function->generic(arrays, &call);
    (void)fwrite(&status, sizeof status, 1, stdout);
    (void)fwrite(call.error, sizeof call.error, 1, stdout);
    for (int i = 0; i < function->parameter_count; i++)
        (void)fwrite(arrays[i], 1, function->parameters[i].bytes, stdout);
    require(!fflush(stdout), "cannot write");
}

int main(int count, char **arguments) {
    require(count == 2, "usage: runner LIBRARY");
    void *library = dlopen(arguments[1], RTLD_NOW);
    require(library, dlerror());
    for (char name[NAME_BYTES]; fread(name, sizeof name, 1, stdin);) {
        void *address = dlsym(library, name);
        require(address, name);
        const frit_exported *(*info)(void) = NULL;
        memcpy((void *)&info, (void *)&address, sizeof address);
        call_function(info());
    }
    return 0;
}
