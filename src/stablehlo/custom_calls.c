/* The custom calls that JAX emits, apart from factorisations. */
#include "ir/routine/routine.h"
#include "stablehlo/import.h"

#include <stdlib.h>
#include <string.h>

int64_t site_option(const OpSite *s, const char *name) {
    const Portable *module = s->importer->module;
    int options = attribute_entry(module, s->op->dictionary, "mhlo.backend_config");
    return attribute_integer(
        module,
        attribute_entry(module, options < 0 ? site_attribute(s, "backend_config") : options, name));
}

static Node *log_gamma(OpSite *s) {
    return frit_xla_elementwise("lgamma", s->x, 1);
}

static Node *digamma(OpSite *s) {
    return frit_xla_elementwise("digamma", s->x, 1);
}

/* It is exact here. The operands are the values, their indices, and an initial value for each, of
 * which the first is the worst that a value can be. */
static Node *approximate_top(OpSite *s) {
    int rank = node_rank(s->x[0]);
    int64_t axis = site_option(s, "reduction_dim");
    Scalar worst = 0;
    site_require(s,
                 axis >= 0 && axis < rank && s->type.shape.rank == rank &&
                     shape_equal(&s->x[0]->type.shape, &s->x[1]->type.shape) &&
                     known_scalar(s->x[2], &worst),
                 "its operands do not fit");
    int mode = scalar_to_double(s->x[2]->type.dtype, worst) <= 0 ? SORT_DESCENDS : 0;
    Node *order = build_sort(move_axis(s->x[0], (int)axis, rank - 1), mode | SORT_GIVES_POSITIONS,
                             s->type.shape.dims[axis]);
    order = move_axis(order, rank - 1, (int)axis);
    s->results[1] = gather_along(s->x[1], order, (int)axis);
    return gather_along(s->x[0], order, (int)axis);
}

static Node *translate_nothing(OpSite *s) {
    (void)s;
    return NULL;
}

static Node *callback(OpSite *s) {
    const char *number = attribute_string(s->importer->module, site_attribute(s, "backend_config"));
    void *user = (void *)(uintptr_t)strtoull(number, NULL, 10); /* NOLINT: it is only a number */
    bool has_effect = site_integer(s, "has_side_effect");
    if (!s->result_count) {
        if (has_effect)
            frit_debug_callback(s->graph, s->importer->host, user, s->x, s->count);
        return NULL;
    }
    frit_host_array *like = NEW_ARRAY(&s->importer->arena, frit_host_array, s->result_count);
    for (int i = 0; i < s->result_count; i++) {
        Type type = site_result_type(s, i);
        like[i] = (frit_host_array){type.dtype, type.shape, NULL};
    }
    frit_pure_callback(s->graph, s->importer->host, user, s->x, s->count, like, s->results,
                       s->result_count);
    if (has_effect && s->results[0])
        build_effect(s->results[0]->operands, 1);
    return s->results[0];
}

static const Translation custom_calls[] = {
    {"frit.callback", callback, AT_LEAST(0), 0, NULL},
    {"cpu_lgamma_ffi", log_gamma, 1, 0, NULL},
    {"cpu_digamma_ffi", digamma, 1, 0, NULL},
    {"ApproxTopK", approximate_top, 4, 0, NULL},
    {"AllocateBuffer", translate_zeros, 0, 0, NULL},
    {"dce_sink", translate_nothing, 1, 0, NULL},
    /* These say where an array is to lie, and how. */
    {"Sharding", translate_identity, 1, 0, NULL},
    {"LayoutConstraint", translate_identity, 1, 0, NULL},
    {"annotate_device_placement", translate_identity, 1, 0, NULL},
};

const Translation *find_custom_call(const Importer *importer, const char *target) {
    for (const Translation *t = custom_calls; t < custom_calls + COUNT_OF(custom_calls); t++)
        if (!strcmp(t->name, target))
            return t->translate != callback || importer->host ? t : NULL;
    return find_factorisation(target);
}

Node *translate_custom_call(OpSite *s) {
    const Translation *t = find_custom_call(
        s->importer, attribute_string(s->importer->module, site_attribute(s, "call_target_name")));
    site_require(s, t->operand_count < 0 || t->operand_count == s->count,
                 "it has the wrong number of operands");
    return t->translate(s);
}
