/* Finds the translation of each kind of operation, and all that a module needs and frit lacks. */
#include "stablehlo/import.h"

#include <string.h>

typedef VEC(const char *) Lacks;

/* More would not fit in a message. */
static void note_lack(Importer *importer, Lacks *lacks, const char *lack) {
    enum { MOST_LACKS = 100 };
    VEC_EACH (known, *lacks)
        if (lack && !strcmp(*known, lack))
            return;
    if (lack && lacks->count < MOST_LACKS)
        (void)VEC_PUSH(&importer->arena, *lacks, lack);
}

static void note_types(Importer *importer, Lacks *lacks, const Definitions *values) {
    const Portable *module = importer->module;
    for (int i = 0; i < values->count; i++)
        if (module->types.items[values->types[i]].dialect == DIALECT_VHLO)
            note_lack(importer, lacks, decode_type(module, values->types[i], &(Type){0}));
}

static void find_lacks(Importer *importer, const OperationList *list, Lacks *lacks) {
    note_types(importer, lacks, &list->arguments);
    for (const Operation *op = list->operations; op < list->operations + list->count; op++) {
        const Translation *t = importer->translations[op->name];
        if (!t) {
            note_lack(importer, lacks, name_of(importer, op));
        } else if (t->translate == translate_custom_call) {
            const char *target =
                attribute_string(importer->module, own_attribute(importer, op, "call_target_name"));
            if (!find_custom_call(importer, target))
                note_lack(importer, lacks,
                          arena_format(&importer->arena, "the custom call %.64s", target));
        }
        note_types(importer, lacks, &op->results);
        for (int i = 0; i < op->region_count; i++)
            find_lacks(importer, &op->regions[i], lacks);
    }
}

static void refuse_what_is_lacked(Importer *importer) {
    Lacks lacks = {0};
    find_lacks(importer, importer->module->body, &lacks);
    Text text = {.arena = &importer->arena};
    bool is_portable = false;
    VEC_EACH (name, importer->module->names)
        is_portable |= name->dialect == DIALECT_VHLO;
    if (!is_portable)
        malformed_module(&importer->arena, "it is not portable, as it has no op of VHLO");
    VEC_EACH (lack, lacks)
        text_append(&text, "%s%s", text.length ? ", " : "", *lack);
    if (lacks.count)
        arena_fail(&importer->arena, FRIT_ERROR_UNSUPPORTED,
                   "the program needs what frit lacks: %s", text.chars);
}

void find_translations(Importer *importer) {
    int count = importer->module->names.count;
    importer->translations = NEW_ARRAY(&importer->arena, const Translation *, count);
    importer->stems = NEW_ARRAY(&importer->arena, const char *, count);
    for (int i = 0; i < count; i++) {
        const OperationName *name = &importer->module->names.items[i];
        char *stem = arena_string(&importer->arena, strchr(name->text, '.') + 1);
        if (name->dialect == DIALECT_VHLO && strrchr(stem, '_'))
            *strrchr(stem, '_') = '\0';
        importer->stems[i] = stem;
        importer->translations[i] = find_translation(name->text, stem);
    }
    refuse_what_is_lacked(importer);
}
