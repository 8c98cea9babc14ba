/* The importer: it runs a module's functions on values of a graph, so calls are inlined, and a
 * region is traced whenever an op of frit/primitives.h asks for its body.
 *
 * It runs inside an arena_run, which ends as soon as the graph has failed. */
#ifndef FRIT_STABLEHLO_IMPORT_H
#define FRIT_STABLEHLO_IMPORT_H

#include "ops/primitives/primitives.h"
#include "stablehlo/module.h"

typedef struct OpSite OpSite;

/* How an op, or the target of a custom call, is translated. */
typedef struct Translation {
    const char *name;
    /* Returns the first result, and stores any others. */
    Node *(*translate)(OpSite *site);
    int operand_count;      /* or, if it is negative, one less than minus the least */
    int region_count;       /* or -1 for any */
    const char *attributes; /* the op's own, in alphabetical order, with a space after each */
} Translation;

#define AT_LEAST(count) (-1 - (count))

typedef struct Importer {
    Arena arena;
    Graph *graph;
    frit_callback host;
    const Portable *module;
    const Translation **translations; /* by the name of an operation; NULL for what frit lacks */
    const char **stems;               /* the same names, less the dialect and the version */
    const char **files;               /* by location: the graph's copy of its file's name */
    HashSet functions;
    int64_t work; /* the operations and values that have been translated */
    int depth;
} Importer;

enum { MOST_FIXED_RESULTS = 5 };

/* One operation, as it is translated. */
struct OpSite {
    Importer *importer;
    Graph *graph;
    const Operation *op;
    Node **values; /* of the function that it is in */
    Node **x;      /* its operands, in a list that may be changed */
    int count;
    Node **results; /* with room for MOST_FIXED_RESULTS, at least */
    int result_count;
    Type type; /* of the first result */
};

static inline const char *name_of(const Importer *importer, const Operation *op) {
    return importer->module->names.items[op->name].text;
}

/* ---- lacks.c ---- */

/* Fills in the translations and the stems, or ends the import with all that frit lacks. */
void find_translations(Importer *importer);

/* ---- run.c ---- */

void list_functions(Importer *importer);
const Operation *find_function(Importer *importer, const char *name);
Node **run_function(Importer *importer, const Operation *function, Node *const *arguments,
                    int result_count);
/* One of those that the op's translation lists. */
int own_attribute(const Importer *importer, const Operation *op, const char *name);

/* Fails the graph, and ends the import. */
_Noreturn void site_fail(const OpSite *site, const char *reason);

static inline void site_require(const OpSite *site, bool holds, const char *reason) {
    if (!holds)
        site_fail(site, reason);
}

Type site_result_type(const OpSite *site, int position);

/* One of the op's own attributes. */
int site_attribute(const OpSite *site, const char *name);
int64_t site_integer(const OpSite *site, const char *name);
/* A list of `count` integers. One that is empty is filled with `otherwise`. */
Integers site_integers(const OpSite *site, const char *name, int count, int64_t otherwise);
frit_axes site_axes(const OpSite *site, const char *name);

/* Stores the results of the function that an attribute names, on the op's operands. */
void site_call(OpSite *site, const char *attribute);
/* A region of the op, with so many arguments and results. */
frit_xla_body site_body(OpSite *site, int region, int argument_count, int result_count);
/* The same, where the arguments that `fixed` has are those values, and the body has only the rest.
 * Results at those places are left out too, if `drops_results`. */
frit_xla_body site_partial_body(OpSite *site, int region, Node *const *fixed, int result_count,
                                bool drops_results);

/* ---- ops.c and custom_calls.c: NULL for what frit lacks ---- */

const Translation *find_translation(const char *name, const char *stem);
const Translation *find_custom_call(const Importer *importer, const char *target);

Node *translate_custom_call(OpSite *site);
/* An integer among the options of a custom call. Those of LAPACK are letters. */
int64_t site_option(const OpSite *site, const char *name);
/* The operands, as the results. */
Node *translate_identity(OpSite *site);
Node *translate_zeros(OpSite *site);

/* ---- linalg.c ---- */

Node *translate_cholesky(OpSite *site);
Node *translate_triangular_solve(OpSite *site);
/* Among the custom calls, those of LAPACK, of XLA and of frit that factor a matrix. */
const Translation *find_factorisation(const char *target);

#endif
