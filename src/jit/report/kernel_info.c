/* What a program tells of each kernel, whichever the back end. */
#include "base/system/file.h"
#include "jit/compilation.h"

#include <stdlib.h>
#include <string.h>

static void find_ops(Compilation *c, const Kernel *kernel, frit_kernel_info *info) {
    const char **ops = NEW_ARRAY(&c->arena, const char *, kernel->nodes.count);
    VEC_EACH (node, kernel->nodes)
        if (node_is_work(*node))
            ops[info->op_count++] = node_name(*node);
    info->ops = (const char **)keep(c, (void *)ops, (size_t)info->op_count * sizeof *ops);
}

static int compare_locations(const void *a, const void *b) {
    return location_compare(a, b);
}

/* Neighbouring kernels mostly come from one file, whose name they then share. */
static const char *keep_file(Compilation *c, const char *file) {
    if (!c->latest_file || strcmp(c->latest_file, file) != 0)
        c->latest_file = keep_string(c, file);
    return c->latest_file;
}

/* The source lines of the kernel's ops. Hash-consing shares a view or a constant among all the
 * lines that make it, so its line counts only in a kernel that does no other work. */
static void find_lines(Compilation *c, const Kernel *kernel, frit_kernel_info *info) {
    Location *found = NEW_ARRAY(&c->arena, Location, kernel->nodes.count);
    int count = 0;
    VEC_EACH (node, kernel->nodes)
        if ((*node)->location.file && (node_is_work(*node) || !info->op_count))
            found[count++] = (*node)->location;
    qsort(found, (size_t)count, sizeof *found, compare_locations);
    frit_source_line *lines = NEW_ARRAY(&c->arena, frit_source_line, count);
    for (int i = 0; i < count; i++)
        if (!i || location_compare(&found[i - 1], &found[i]))
            lines[info->line_count++] =
                (frit_source_line){keep_file(c, found[i].file), found[i].line};
    info->lines = keep(c, lines, (size_t)info->line_count * sizeof *lines);
}

void print_source_lines(Text *text, const frit_kernel_info *info) {
    for (int i = 0; i < info->line_count; i++) {
        const frit_source_line *line = &info->lines[i];
        if (i && strcmp(line->file, line[-1].file) == 0)
            text_append(text, ",%d", line->line);
        else
            text_append(text, "%s%s:%d", i ? " " : "", base_name(line->file), line->line);
    }
}

const char *list_kernel(Compilation *c, const Kernel *kernel) {
    Text summary = {.arena = &c->arena};
    kernel_print_summary(&summary, kernel);
    frit_kernel_info info = {.summary = keep_string(c, summary.chars),
                             .kind = kernel_kind_name(kernel->kind),
                             .loop = kernel->outer ? kernel->outer->number : -1,
                             .flops = kernel_flops(kernel),
                             .bytes = kernel_bytes(kernel)};
    find_ops(c, kernel, &info);
    find_lines(c, kernel, &info);
    /* Schedules only read their kernels, but the kernels are the compilation's to number. */
    ((Kernel *)kernel)->number = c->program->kernels.count;
    (void)VEC_PUSH(&c->program->arena, c->program->kernels, info);

    Text line = {.arena = &c->arena};
    text_append(&line, "#%d %s", kernel->number, info.summary);
    if (kernel->kind != KERNEL_LOOP)
        text_append(&line, "; %.0f FLOP, %.0f B", info.flops, info.bytes);
    text_append(&line, "%s", info.line_count ? "; " : "");
    print_source_lines(&line, &info);
    return line.chars;
}
