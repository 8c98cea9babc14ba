/* The disk cache: what hits and what misses, and that no fault changes an answer. The linker sends
 * frit's calls of write through here. */
#include "../runtime/handmade.h"
#include "temporary_cache.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

TestSuite(disk, .init = make_temporary_cache, .fini = remove_temporary_cache, .timeout = 300);

enum { NOBODY = 65534 };

static _Thread_local int64_t bytes_until_fault = INT64_MAX;
static bool fault_kills;

ssize_t __real_write(int file, const void *data, size_t size);

ssize_t __wrap_write(int file, const void *data, size_t size) {
    if (!bytes_until_fault) {
        if (fault_kills)
            raise(SIGKILL);
        errno = ENOSPC;
        return -1;
    }
    size = (int64_t)size < bytes_until_fault ? size : (size_t)bytes_until_fault;
    bytes_until_fault -= (int64_t)size;
    return __real_write(file, data, size);
}

typedef enum Source { WRONG, COMPILER, DISK } Source;

static frit_program *compile_scaling(float factor, const frit_options *options) {
    frit_graph *graph = frit_graph_new();
    frit_value *x = frit_input(graph, FRIT_FLOAT32, FRIT_SHAPE(4));
    frit_output(graph, frit_multiply(x, frit_float(graph, factor)));
    frit_program *program = frit_compile(graph, options);
    frit_graph_free(graph);
    return program;
}

static Source run_and_free(frit_program *program, float factor) {
    frit_buffer *x = vector(1, 2, 3, 4);
    frit_buffer *y = NULL;
    bool right = !frit_program_run(program, &x, 1, &y, 1) &&
                 holds(y, factor, 2 * factor, 3 * factor, 4 * factor);
    Source source = frit_program_is_from_disk(program) ? DISK : COMPILER;
    frit_program_free(program);
    free_buffers((frit_buffer *[]){x, y}, 2);
    return right ? source : WRONG;
}

static Source scale(float factor) {
    return run_and_free(compile_scaling(factor, NULL), factor);
}

static frit_cache_usage usage(void) {
    frit_cache_usage result;
    cr_assert_eq(frit_cache_stats(&result), FRIT_OK, "%s", frit_last_error());
    return result;
}

typedef struct Path {
    char chars[256];
} Path;

static Path in_cache(const char *name) {
    Path path;
    snprintf(path.chars, sizeof path.chars, "%s/%s", cache_path, name);
    return path;
}

static size_t find_files(const char *pattern, Path *first) {
    glob_t found = {0};
    glob(in_cache(pattern).chars, 0, NULL, &found);
    size_t count = found.gl_pathc;
    if (count && first)
        snprintf(first->chars, sizeof first->chars, "%s", found.gl_pathv[0]);
    globfree(&found);
    return count;
}

static struct stat status_of_file(Path path) {
    struct stat status;
    cr_assert_eq(stat(path.chars, &status), 0, "%s", path.chars);
    return status;
}

static Path only_entry(void) {
    Path path;
    cr_assert_eq(find_files("*.frit", &path), 1);
    return path;
}

static int wait_for(pid_t child) {
    int status = -1;
    cr_assert(child > 0 && waitpid(child, &status, 0) == child);
    return status;
}

Test(disk, a_later_process_finds_the_code) {
    pid_t child = fork();
    if (!child)
        _exit(scale(3) != COMPILER);
    cr_assert_eq(wait_for(child), 0);
    cr_expect_eq(scale(3), DISK);
    cr_expect_eq(status_of_file(only_entry()).st_mode & 0777, 0600);
}

Test(disk, constants_options_and_targets_have_entries_of_their_own) {
    cr_expect(scale(3) == COMPILER && scale(5) == COMPILER && scale(-3) == COMPILER);
    frit_options *options = frit_options_new();
    frit_options_set_keep_subnormals(options, false);
    cr_expect_eq(run_and_free(compile_scaling(3, options), 3), COMPILER);
    const char *targets[] = {"cpu:x86-64-v2", "cpu:x86-64-v3", "cpu:aarch64"};
    for (int i = 0; i < 6; i++) {
        frit_options_set_target(options, targets[i % 3]);
        frit_program *program = compile_scaling(3, options);
        cr_expect(program && frit_program_is_from_disk(program) == (i >= 3));
        frit_program_free(program);
    }
    frit_options_free(options);
    cr_expect(scale(3) == DISK && scale(5) == DISK && usage().entries == 7);
}

Test(disk, equal_programs_can_be_freed_in_any_order) {
    frit_program *first = compile_scaling(3, NULL);
    frit_program *second = compile_scaling(3, NULL);
    cr_expect_eq(run_and_free(first, 3), COMPILER);
    cr_expect_eq(run_and_free(second, 3), DISK);
}

Test(disk, it_can_be_turned_off_and_cleared_of_only_its_own_files) {
    close(creat(in_cache("notes.frit.txt").chars, 0600));
    cr_expect_eq(scale(3), COMPILER);
    frit_cache_set_enabled(false);
    cr_expect(scale(3) == COMPILER && scale(5) == COMPILER && usage().entries == 1);
    cr_expect_eq(frit_cache_clear(), FRIT_OK);
    cr_expect(usage().bytes == 0 && find_files("*", NULL) == 1);
}

Test(disk, the_directory_follows_the_environment_and_is_made_private) {
    frit_cache_set_directory(NULL);
    unsetenv("FRIT_CACHE_DIR");
    setenv("XDG_CACHE_HOME", "relative", 1);
    const char *names[] = {"HOME", "XDG_CACHE_HOME", "FRIT_CACHE_DIR"};
    const char *expected[] = {"HOME/.cache/frit", "XDG_CACHE_HOME/frit", "FRIT_CACHE_DIR"};
    for (int i = 0; i < 3; i++) {
        setenv(names[i], in_cache(names[i]).chars, 1);
        cr_expect(scale(3) == COMPILER && usage().entries == 1);
        cr_expect_eq(status_of_file(in_cache(expected[i])).st_mode & 0777, 0700);
    }
}

Test(disk, bad_settings_are_named) {
    EXPECT_ERROR(frit_cache_set_directory(""), FRIT_ERROR_VALUE, "empty");
    EXPECT_ERROR(frit_cache_stats(NULL), FRIT_ERROR_VALUE, "NULL");
    setenv("FRIT_CACHE_LIMIT", "lots", 1);
    EXPECT_ERROR(status_of(compile_scaling(3, NULL)), FRIT_ERROR_VALUE, "FRIT_CACHE_LIMIT");
    setenv("FRIT_CACHE_LIMIT", "2 MiB", 1);
    cr_expect_eq(usage().limit, 2 << 20);
}

static void flip_a_bit(Path path, off_t at) {
    int file = open(path.chars, O_RDWR);
    char byte = 0;
    cr_assert_eq(pread(file, &byte, 1, at), 1);
    byte ^= 0x10;
    cr_assert_eq(pwrite(file, &byte, 1, at), 1);
    close(file);
}

Test(disk, damaged_and_truncated_entries_are_replaced) {
    cr_assert_eq(scale(3), COMPILER);
    Path entry = only_entry();
    off_t size = status_of_file(entry).st_size;
    for (off_t at = 0; at < size; at += at < 9 || at > size - 50 ? 2 : 47) {
        flip_a_bit(entry, at);
        cr_assert_eq(scale(3), COMPILER, "damage at %d", (int)at);
        cr_assert_eq(truncate(entry.chars, at), 0);
        cr_assert_eq(scale(3), COMPILER, "cut at %d", (int)at);
    }
    cr_expect_eq(scale(3), DISK);
}

Test(disk, what_is_not_the_entry_is_not_loaded) {
    cr_assert_eq(scale(3), COMPILER);
    Path three = only_entry();
    cr_assert_eq(rename(three.chars, in_cache("kept").chars), 0);
    cr_assert_eq(scale(5), COMPILER);
    cr_assert_eq(rename(only_entry().chars, three.chars), 0);
    cr_expect_eq(scale(3), COMPILER, "the entry of another program");
    cr_assert_eq(chmod(three.chars, 0666), 0);
    cr_expect_eq(scale(3), COMPILER, "one that anybody can write");
    cr_assert(!unlink(three.chars) && !symlink("kept", three.chars));
    cr_expect_eq(scale(3), COMPILER, "a link");
    cr_assert(!unlink(three.chars) && !mkfifo(three.chars, 0600));
    cr_expect_eq(scale(3), COMPILER, "a pipe");
    cr_assert(!unlink(three.chars) && !mkdir(three.chars, 0700));
    cr_expect_eq(scale(3), COMPILER, "a directory");
}

Test(disk, a_writer_may_be_killed_at_any_point) {
    cr_assert_eq(scale(3), COMPILER);
    off_t size = status_of_file(only_entry()).st_size;
    for (off_t at = 0; at <= size; at += size / 6) {
        cr_assert_eq(unlink(only_entry().chars), 0);
        pid_t child = fork();
        if (!child) {
            bytes_until_fault = at;
            fault_kills = true;
            _exit(scale(3));
        }
        int status = wait_for(child);
        cr_assert(WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL);
        cr_assert(usage().entries == 0 && scale(3) == COMPILER);
        cr_assert_eq(scale(3), DISK);
    }
    cr_expect_gt(find_files("*.frit.*", NULL), 0);
    cr_expect(!frit_cache_clear() && !find_files("*", NULL));
}

Test(disk, a_full_disk_keeps_no_part_of_an_entry) {
    for (int room = 0; room < 400; room += 57) {
        bytes_until_fault = room;
        Source source = scale(3);
        bytes_until_fault = INT64_MAX;
        cr_assert(source == COMPILER && usage().bytes == 0);
    }
    pid_t child = fork();
    if (!child)
        _exit(setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, 100}) || scale(3) != COMPILER);
    cr_expect_eq(wait_for(child), 0);
    cr_expect_eq(scale(3), COMPILER);
    cr_expect_eq(scale(3), DISK);
}

static bool works_read_only(void) {
    /* Permissions do not stop the superuser. */
    if (!geteuid() && (chown(cache_path, NOBODY, NOBODY) || seteuid(NOBODY)))
        return false;
    return scale(3) == COMPILER && !chmod(cache_path, 0500) && scale(3) == DISK &&
           scale(5) == COMPILER && scale(5) == COMPILER && frit_cache_clear() != FRIT_OK;
}

Test(disk, a_read_only_directory_is_still_read) {
    pid_t child = fork();
    if (!child)
        _exit(!works_read_only());
    cr_expect_eq(wait_for(child), 0);
    chmod(cache_path, 0700);
}

static void expect_passed_over(const char *reason) {
    frit_cache_usage unused;
    cr_expect(scale(3) == COMPILER && scale(5) == COMPILER && find_files("*.frit", NULL) == 1);
    EXPECT_ERROR(frit_cache_stats(&unused), FRIT_ERROR_VALUE, reason);
    EXPECT_ERROR(frit_cache_clear(), FRIT_ERROR_VALUE, cache_path);
}

Test(disk, a_directory_that_others_can_write_or_that_is_a_file_is_passed_over) {
    cr_assert_eq(scale(3), COMPILER);
    cr_assert_eq(chmod(cache_path, 0770), 0);
    expect_passed_over("others can write");
    cr_assert_eq(chmod(cache_path, 01707), 0);
    expect_passed_over("others can write");
    frit_cache_set_directory(only_entry().chars);
    expect_passed_over("Not a directory");
}

Test(disk, a_directory_of_another_user_is_passed_over) {
    cr_assert_eq(scale(3), COMPILER);
    if (geteuid() || chown(cache_path, NOBODY, NOBODY))
        cr_skip_test("only the superuser can give a directory away");
    expect_passed_over("another user");
}

Test(disk, the_limit_holds_and_keeps_what_is_in_use) {
    frit_cache_set_limit(64 << 10);
    cr_assert_eq(scale(0.5F), COMPILER);
    for (int factor = 3; factor < 60; factor++) {
        usleep(5000); /* the times of files are coarse */
        cr_assert(scale((float)factor) == COMPILER && scale(0.5F) == DISK);
        cr_assert_leq(usage().bytes, 64 << 10);
        if (factor % 20 == 0)
            unlink(in_cache("frit.tally").chars);
    }
    cr_expect(scale(59) == DISK && scale(3) == COMPILER);
}

static bool churn(int seed) {
    for (int i = 0; i < 30; i++)
        if (scale((float)(3 + (seed + i / 2) % 9)) == WRONG ||
            (i == 3 * seed && frit_cache_clear()))
            return false;
    return true;
}

Test(disk, many_processes_write_trim_and_clear_at_once) {
    frit_cache_set_limit(24 << 10);
    pid_t children[12];
    for (int i = 0; i < 12; i++)
        if (!(children[i] = fork()))
            _exit(!churn(i));
    for (int i = 0; i < 12; i++)
        cr_expect_eq(wait_for(children[i]), 0);
    cr_expect_eq(find_files("*.frit.*", NULL), 0);
}
