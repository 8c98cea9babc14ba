/* Names, parameters and bad requests. tests/python/test_export.py calls what is written. */
#include "base/integer.h"
#include "export/export.h"
#include "export/samples.h"
#include "support/calls.h"

#include <dirent.h>
#include <sys/stat.h>

static void clean_up(void) {
    release_test_objects();
    remove_temporary_cache();
}

static void set_up(void) {
    make_temporary_cache();
    frit_cache_set_enabled(false);
}

TestSuite(library, .init = set_up, .fini = clean_up);

static frit_graph *negation(void) {
    frit_graph *graph = test_graph();
    frit_output(graph, frit_negative(frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(3))));
    return graph;
}

static int files_in_folder(void) {
    DIR *folder = opendir(cache_path);
    cr_assert(folder);
    int count = 0;
    while (readdir(folder))
        count++;
    closedir(folder);
    return count - 2;
}

static void expect_failure(frit_status status, frit_status expected, const char *words) {
    cr_expect_eq(status, expected, "%s", words);
    cr_expect(strstr(frit_last_error(), words), "\"%s\" lacks \"%s\"", frit_last_error(), words);
}

Test(library, parameters_get_distinct_identifiers) {
    static const char *const names[] = {"a.b", "a/b", "class", NULL, "7", "call", "state", "spare"};
    frit_graph *graph = test_graph();
    frit_value *inputs[COUNT_OF(names)];
    for (int i = 0; i < COUNT_OF(names); i++) {
        inputs[i] = i == 2 ? frit_number_input(graph, FRIT_BOOL)
                           : frit_input(graph, i ? FRIT_UINT16 : FRIT_FLOAT64, FRIT_SHAPE(2));
        if (names[i])
            frit_graph_set_argument_name(graph, i, names[i]);
    }
    frit_update(inputs[0], frit_negative(inputs[0]));
    frit_donate(inputs[6]);
    frit_donate(inputs[7]);
    /* A namesake, a second one, one of another type, and one that was not donated. */
    static const char *const results[] = {"state", "state", "spare", "a/b"};
    for (int i = 0; i < COUNT_OF(results); i++) {
        frit_output(graph, inputs[i == 2 ? 0 : 1]);
        frit_graph_set_result_name(graph, i, results[i]);
    }
    Routine routine = {0};
    Text text = {.arena = test_arena()};
    list_parameters(test_arena(), graph, &routine);
    print_parameters(&text, &routine, " ", false);
    cr_expect_str_eq(text.chars,
                     "double *a_b, const uint16_t *a_b_2, bool class_, const uint16_t *argument_3, "
                     "const uint16_t *argument_4, const uint16_t *call_, uint16_t *state, "
                     "const uint16_t *spare, uint16_t *state_2, double *spare_2, uint16_t *a_b_3, "
                     "frit_call *call");
    cr_expect_str_eq(default_name(test_arena(), "my-model.v2", &routine), "my_model_v2_run");
}

Test(library, refuses_names_that_a_program_cannot_have) {
    static const char *const refusals[][2] = {
        {"", "starts with a letter"}, {"a b", "only letters"},      {"_start", "with a letter"},
        {"class", "another use"},     {"main", "another use"},      {"exp", "C library"},
        {"free", "C library"},        {"first", "clashes"},         {"FIRST", "clashes"},
        {"first_info", "clashes"},    {"first_generic", "clashes"},
    };
    frit_library *library = frit_library_new(NULL);
    cr_assert_eq(frit_library_add(library, negation(), "first"), FRIT_OK);
    for (int i = 0; i < COUNT_OF(refusals); i++)
        expect_failure(frit_library_add(library, negation(), refusals[i][0]), FRIT_ERROR_VALUE,
                       refusals[i][1]);
    cr_expect_eq(frit_library_add(library, negation(), "first_of_all"), FRIT_OK);
    frit_library_free(library);
}

Test(library, bad_requests_write_nothing) {
    const char *path = temporary_path("model.so");
    frit_graph *broken = test_graph();
    frit_graph_fail(broken, FRIT_ERROR_TYPE, "the graph's own");
    expect_failure(frit_export(broken, NULL, path, NULL), FRIT_ERROR_TYPE, "the graph's own");
    cr_expect_neq(frit_export(NULL, NULL, path, NULL), FRIT_OK);
    expect_failure(frit_library_add(NULL, negation(), NULL), FRIT_ERROR_VALUE, "library is NULL");
    expect_failure(frit_library_save(NULL, path), FRIT_ERROR_VALUE, "library is NULL");

    frit_library *library = frit_library_new(NULL);
    expect_failure(frit_library_save(library, path), FRIT_ERROR_VALUE, "has no function");
    cr_assert_eq(frit_library_add(library, negation(), NULL), FRIT_OK);
    expect_failure(frit_library_save(library, NULL), FRIT_ERROR_VALUE, "path is NULL");
    expect_failure(frit_library_save(library, temporary_path("model.dll")), FRIT_ERROR_VALUE,
                   "must end in .so, .a or .o");
    expect_failure(frit_library_save(library, temporary_path("3d.so")), FRIT_ERROR_VALUE,
                   "cannot be called \"3d_run\"");
    cr_assert_eq(mkdir(temporary_path("taken.h"), S_IRWXU), 0);
    expect_failure(frit_library_save(library, temporary_path("taken.a")), FRIT_ERROR_FILE,
                   "taken.h: Is a directory");
    setenv("TMPDIR", cache_path, 1);
    setenv("FRIT_CC", "false", 1);
    expect_failure(frit_library_save(library, path), FRIT_ERROR_FILE, "false failed");
    setenv("FRIT_CC", "./absent", 1);
    expect_failure(frit_library_save(library, path), FRIT_ERROR_UNSUPPORTED, "FRIT_CC");
    setenv("TMPDIR", temporary_path("absent"), 1);
    expect_failure(frit_library_save(library, path), FRIT_ERROR_FILE, "absent: No such file");
    cr_expect_eq(files_in_folder(), 1);
    frit_library_free(library);
}
