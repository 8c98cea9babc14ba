/* The parts of an export. All that take an arena run inside an arena_run on it.
 *
 * A function is compiled as it would be for the JIT, but keeps its objects. To write a library, the
 * system's C compiler builds those together with the runtime's own sources and with glue: C text
 * that holds each program as static data, and defines the entries. */
#ifndef FRIT_EXPORT_EXPORT_H
#define FRIT_EXPORT_EXPORT_H

#include "base/text.h"
#include "ir/graph/graph.h"
#include "jit/options.h"
#include "runtime/program.h"

#include <frit/exported.h>

typedef struct Parameter {
    const char *name;       /* the graph's, or else the identifier */
    const char *identifier; /* unique in its function */
    frit_role role;
    Type type;
} Parameter;

/* One exported function. */
typedef struct Routine {
    const char *name;       /* NULL, if it was not given, until the library is written */
    const char *graph_name; /* or NULL */
    VEC(Parameter) parameters;
    Program *program;
} Routine;

typedef VEC(Routine) RoutineVec;

/* A routine's public symbols are its name followed by each of these. */
enum { ENTRY_KINDS = 3 };
extern const char *const entry_suffixes[ENTRY_KINDS];

/* The glue defines them with this before the name, so that no name can clash with the runtime's. */
#define GLUE_PREFIX "frit_public_"

/* signature.c */

void list_parameters(Arena *arena, const Graph *graph, Routine *routine);
/* "model_predict", for the file "model.so". */
const char *default_name(Arena *arena, const char *stem, const Routine *routine);
/* Fails unless a C program can have a function of this name beside those of `others`. */
frit_status check_name(const char *name, const Routine *others, int count);
/* The typed entry's parameters, with `separator` between them. The glue numbers them instead. */
void print_parameters(Text *text, const Routine *routine, const char *separator, bool is_numbered);
/* The workspace that a caller must supply, with room to align it. */
size_t routine_workspace_bytes(const Routine *routine);

/* header.c */

typedef enum LibraryForm { FORM_SHARED, FORM_STATIC, FORM_OBJECT, FORM_COUNT } LibraryForm;

/* A library that is being written. */
typedef struct Export {
    Arena arena;
    const Options *options;
    RoutineVec routines; /* all named */
    LibraryForm form;
    bool is_threaded;
    bool has_natives, calls_lapack;
    const char *folder; /* empty at first, for the files of the build */
    const char *compiler;
} Export;

const char *write_header(Export *export, const char *file);

/* glue.c */

/* Returns the C text, and writes the data that it includes as files in the folder. */
const char *write_glue(Export *export);

/* command.c */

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

/* build.c */

/* Builds the library in the folder, and returns the path of the result. */
const char *build_library(Export *export);
/* Writes a file, whose name may have slashes, in the folder. */
void put_file(Export *export, const char *file, const void *data, size_t size);
/* What a program that links the static library or the object must link too. */
const char *link_flags(const Export *export);

/* cmake/carried.cmake: the files of which a library is built, each as a path from the root and then
 * a text, both terminated. An empty path ends them. */
extern const char carried_files[];

/* The text of the carried file that has this path. */
const char *carried_text(const char *path);

#endif
