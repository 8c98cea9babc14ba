/* Runs the system's compiler and its tools. */
#include "export/export.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define OUTPUT_FILE "output"

void command_add(Command *command, const char *word) {
    char *copy = arena_string(command->arena, word);
    /* A program that is named by a path is found from here, and not from the command's folder. */
    if (!command->words.count && *word != '/' && strchr(word, '/')) {
        char *absolute = realpath(word, NEW_ARRAY(command->arena, char, PATH_MAX));
        copy = absolute ? absolute : copy;
    }
    (void)VEC_PUSH(command->arena, command->words, copy);
}

void command_add_all(Command *command, const char *words) {
    char *rest = arena_string(command->arena, words);
    for (const char *word; (word = strtok_r(rest, " \t", &rest));)
        command_add(command, word);
}

/* The command keeps its own temporary files in its folder, so that they go when that does. */
static char **environment(Arena *arena) {
    VEC(char *) variables = {0};
    (void)VEC_PUSH(arena, variables, "TMPDIR=.");
    for (char **variable = environ; variable && *variable; variable++)
        if (strncmp(*variable, "TMPDIR=", strlen("TMPDIR=")) != 0)
            (void)VEC_PUSH(arena, variables, *variable);
    (void)VEC_PUSH(arena, variables, NULL);
    return variables.items;
}

/* Returns 0 or an errno. */
static int spawn(const Command *command, pid_t *child) {
    char **variables = environment(command->arena);
    posix_spawn_file_actions_t actions;
    int cause = posix_spawn_file_actions_init(&actions);
    if (cause)
        return cause;
    cause = posix_spawn_file_actions_addchdir_np(&actions, command->folder);
    if (!cause)
        cause = posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    if (!cause)
        cause = posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, OUTPUT_FILE,
                                                 O_WRONLY | O_CREAT | O_TRUNC, 0600);
    if (!cause)
        cause = posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);

    /* A compiler waits for children of its own, which it cannot do if it ignores SIGCHLD. */
    posix_spawnattr_t attributes;
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigdefault(&attributes, &signals);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);
    if (!cause)
        cause = posix_spawnp(child, command->words.items[0], &actions, &attributes,
                             command->words.items, variables);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return cause;
}

/* A host that ignores SIGCHLD, or reaps all children, leaves nothing to read. A failure then shows
 * later, as a file that is missing. */
static bool succeeds(pid_t child) {
    int status = 0;
    while (waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return WIFEXITED(status) && !WEXITSTATUS(status);
}

static char *read_output(const Command *command) {
    const char *path = arena_format(command->arena, "%s/" OUTPUT_FILE, command->folder);
    char *output = NEW_ARRAY(command->arena, char, PATH_MAX + 1);
    int file = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t length = file < 0 ? 0 : read(file, output, PATH_MAX);
    if (file >= 0)
        close(file);
    if (length > 0 && output[length - 1] == '\n')
        output[length - 1] = '\0';
    return output;
}

char *command_run(Command *command) {
    (void)VEC_PUSH(command->arena, command->words, NULL);
    const char *program = command->words.items[0];
    pid_t child = 0;
    int cause = spawn(command, &child);
    char reason[128];
    if (cause)
        arena_fail(command->arena, FRIT_ERROR_UNSUPPORTED,
                   "export: cannot run %s: %s. Linking needs a C compiler and binutils: install "
                   "them, or name one in FRIT_CC.",
                   program, strerror_r(cause, reason, sizeof reason));
    bool is_done = succeeds(child);
    char *output = read_output(command);
    if (is_done)
        return output;
    fail(FRIT_ERROR_FILE, "export: %s failed%s%s", program, *output ? ": " : "", output);
    errno = EIO;
    arena_escape(command->arena, FRIT_ERROR_FILE);
}
