/* The programs that frit_evaluate used last, shared by the whole process. Thread-safe. */
#ifndef FRIT_JIT_RECENT_H
#define FRIT_JIT_RECENT_H

#include "runtime/program.h"

enum { RECENT_PROGRAMS = 256 };

/* A new reference to the program with this key, or NULL. */
Program *recent_find(const char *key);

/* Keeps a reference to the program, in place of the one that has gone unused for longest. */
void recent_add(const char *key, Program *program);

#endif
