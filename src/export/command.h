/* Running the system's compiler and its tools. */
#ifndef FRIT_EXPORT_COMMAND_H
#define FRIT_EXPORT_COMMAND_H

#include "base/arena.h"

/* Start with the arena and the folder, inside an arena_run. */
typedef struct Command {
    Arena *arena;
    const char *folder; /* where it runs, and keeps what it prints */
    VEC(char *) words;
} Command;

/* Adds one word, or those between spaces. */
void command_add(Command *command, const char *word);
void command_add_all(Command *command, const char *words);

/* Runs it, and returns the start of what it printed. A failure ends the arena_run. */
char *command_run(Command *command);

#endif
