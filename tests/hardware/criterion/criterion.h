/* The part of Criterion's interface that the device tests use, for machines that lack Criterion. */
#ifndef FRIT_TESTS_HARDWARE_CRITERION_H
#define FRIT_TESTS_HARDWARE_CRITERION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>

/* With no `body`, it gives the `init` and `fini` of a suite. */
typedef struct TestEntry {
    const char *suite, *name;
    void (*body)(void);
    void (*init)(void);
    void (*fini)(void);
    int timeout; /* left to CTest */
    struct TestEntry *next;
} TestEntry;

extern const TestEntry *criterion_current_test;

void register_test(TestEntry *entry);
/* Fails the test, and goes on. The format starts with a space, since it may not be empty. */
void fail_test(const char *file, int line, const char *condition, const char *format, ...)
    __attribute__((format(printf, 4, 5)));
_Noreturn void end_test(bool skipped);

#define REGISTER_(identifier, ...)                                         \
    __attribute__((constructor)) static void register_##identifier(void) { \
        static TestEntry entry = {__VA_ARGS__};                            \
        register_test(&entry);                                             \
    }

#define TestSuite(group, ...) REGISTER_(group, .suite = #group, __VA_ARGS__) struct TestEntry

#define Test(group, ...) TEST_(group, __VA_ARGS__, )
#define TEST_(group, test, ...)                                                                    \
    static void group##_##test(void);                                                              \
    REGISTER_(group##_##test, .suite = #group, .name = #test, .body = group##_##test, __VA_ARGS__) \
    static void group##_##test(void)

#define CHECK_(fatal, condition, ...)                                   \
    do {                                                                \
        if (!(condition)) {                                             \
            fail_test(__FILE__, __LINE__, #condition, " " __VA_ARGS__); \
            if (fatal)                                                  \
                end_test(false);                                        \
        }                                                               \
    } while (0)

#define cr_skip_test(...) (printf(__VA_ARGS__), putchar('\n'), end_test(true))

#define cr_assert(a, ...) CHECK_(true, a, __VA_ARGS__)
#define cr_assert_fail(...) CHECK_(true, false, __VA_ARGS__)
#define cr_assert_not(a, ...) CHECK_(true, !(a), __VA_ARGS__)
#define cr_assert_null(a, ...) CHECK_(true, (a) == NULL, __VA_ARGS__)
#define cr_assert_not_null(a, ...) CHECK_(true, (a) != NULL, __VA_ARGS__)
#define cr_assert_eq(a, b, ...) CHECK_(true, (a) == (b), __VA_ARGS__)
#define cr_assert_neq(a, b, ...) CHECK_(true, (a) != (b), __VA_ARGS__)
#define cr_assert_lt(a, b, ...) CHECK_(true, (a) < (b), __VA_ARGS__)
#define cr_assert_leq(a, b, ...) CHECK_(true, (a) <= (b), __VA_ARGS__)
#define cr_assert_gt(a, b, ...) CHECK_(true, (a) > (b), __VA_ARGS__)
#define cr_assert_geq(a, b, ...) CHECK_(true, (a) >= (b), __VA_ARGS__)
#define cr_assert_arr_eq(a, b, bytes, ...) CHECK_(true, memcmp(a, b, bytes) == 0, __VA_ARGS__)

#define cr_expect(a, ...) CHECK_(false, a, __VA_ARGS__)
#define cr_expect_fail(...) CHECK_(false, false, __VA_ARGS__)
#define cr_expect_not(a, ...) CHECK_(false, !(a), __VA_ARGS__)
#define cr_expect_null(a, ...) CHECK_(false, (a) == NULL, __VA_ARGS__)
#define cr_expect_not_null(a, ...) CHECK_(false, (a) != NULL, __VA_ARGS__)
#define cr_expect_eq(a, b, ...) CHECK_(false, (a) == (b), __VA_ARGS__)
#define cr_expect_neq(a, b, ...) CHECK_(false, (a) != (b), __VA_ARGS__)
#define cr_expect_lt(a, b, ...) CHECK_(false, (a) < (b), __VA_ARGS__)
#define cr_expect_leq(a, b, ...) CHECK_(false, (a) <= (b), __VA_ARGS__)
#define cr_expect_gt(a, b, ...) CHECK_(false, (a) > (b), __VA_ARGS__)
#define cr_expect_geq(a, b, ...) CHECK_(false, (a) >= (b), __VA_ARGS__)
#define cr_expect_str_eq(a, b, ...) CHECK_(false, strcmp(a, b) == 0, __VA_ARGS__)
#define cr_expect_arr_eq(a, b, bytes, ...) CHECK_(false, memcmp(a, b, bytes) == 0, __VA_ARGS__)
#define cr_expect_arr_neq(a, b, bytes, ...) CHECK_(false, memcmp(a, b, bytes) != 0, __VA_ARGS__)

#endif
