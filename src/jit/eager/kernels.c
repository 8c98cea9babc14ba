/* The process's kernels, by expression. None is ever freed, since they are as few as the ops and
 * types that a program uses. */
#include "jit/compilation.h"
#include "jit/eager/expression.h"
#include "runtime/lock.h"

#include <stdlib.h>

enum {
    BUCKETS = 1024,
    /* A compile takes a few milliseconds. It is made once the interpreter has spent about a
     * twentieth of that, as a loop soon does and a line that runs once does not. */
    WORTHWHILE_WORK = 1 << 19,
};

typedef struct KeptKernel {
    struct KeptKernel *next;
    Expression expression;
    Program *program; /* which has only the code, as its entry */
    ExpressionTerm terms[];
} KeptKernel;

/* Lists only grow, at the front, so they are read with no lock. */
static struct {
    _Atomic(KeptKernel *) first;
    _Atomic int64_t work;
} buckets[BUCKETS];

static const size_t HEAD_BYTES = offsetof(Expression, spreads) + MOST_STREAMS;

static size_t term_bytes(const Expression *expression) {
    return expression->term_count * sizeof(ExpressionTerm);
}

static bool are_equal(const Expression *a, const Expression *b) {
    return !memcmp(a, b, HEAD_BYTES) && !memcmp(a->terms, b->terms, term_bytes(a));
}

static size_t bucket_of(const Expression *expression) {
    uint64_t head = hash_bytes(0, expression, HEAD_BYTES);
    return hash_bytes(head, expression->terms, term_bytes(expression)) % BUCKETS;
}

static ExpressionKernel code_of(const Program *program) {
    return (ExpressionKernel)(void (*)(void))program->executable.launch.entry;
}

ExpressionKernel find_kernel(const Expression *expression, int64_t work, bool *is_worth_compiling) {
    size_t bucket = bucket_of(expression);
    for (const KeptKernel *kept = buckets[bucket].first; kept; kept = kept->next)
        if (are_equal(&kept->expression, expression))
            return code_of(kept->program);
    *is_worth_compiling = (buckets[bucket].work += work) >= WORTHWHILE_WORK;
    return NULL;
}

typedef struct KernelCompilation {
    Compilation c;
    const Expression *expression;
} KernelCompilation;

static void generate(void *context) {
    KernelCompilation *k = context;
    Compilation *c = &k->c;
    Module *module = NEW(&c->arena, Module);
    arena_require(&c->arena, options_copy(NULL, &c->options));
    c->options.threads = 1;
    /* A bad setting is left for a compile that the user asked for to report. */
    c->disk.enabled = !read_disk_settings(&c->disk) && c->disk.enabled;
    c->module = module;
    Function *f =
        module_add(module, lower_expression(&c->arena, k->expression, &c->options.target));
    inspect(c, VIEW_LOOPS);
    generate_cpu_code(c, f);
}

ExpressionKernel compile_kernel(const Expression *expression) {
    KeptKernel *kept = allocate_zeroed(sizeof *kept + term_bytes(expression), "a kernel");
    KernelCompilation k = {.c.program = kept ? program_new() : NULL, .expression = expression};
    bool failed = !k.c.program || arena_run(&k.c.arena, generate, &k);
    VEC_EACH (object, k.c.objects)
        free(object->bytes);
    arena_free(&k.c.arena);
    if (failed) {
        frit_program_free(k.c.program);
        free(kept);
        return NULL;
    }
    size_t bucket = bucket_of(expression);
    kept->expression = *expression;
    kept->expression.terms = memcpy(kept->terms, expression->terms, term_bytes(expression));
    kept->program = k.c.program;
    runtime_lock();
    kept->next = buckets[bucket].first;
    buckets[bucket].first = kept;
    buckets[bucket].work = 0;
    runtime_unlock();
    return code_of(kept->program);
}
