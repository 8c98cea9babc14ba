/* frit_bench: its command line, and the measurement of one workload. */
#include "bench.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char usage[] =
    "usage: frit_bench WORKLOAD [options]                    time a step\n"
    "       frit_bench machine [--threads N] [--json]        peak FLOP/s and bandwidth\n"
    "       frit_bench compile [--nodes N]                   compile cost against graph size\n"
    "       frit_bench sharing [--threads N] [--seconds S]   two processes on the same cores\n"
    "\n"
    "  WORKLOAD           mlp, tiny, mnist, wide, chain, cnn or gpt\n"
    "  --device NAME      cpu, the default, or a GPU such as cuda\n"
    "  --threads N        default: all cores\n"
    "  --seconds S        how long to time for; default 1\n"
    "  --report           print the program's kernels and memory\n"
    "  --explain TARGET   print them for a target such as cuda:sm_90, and time nothing\n"
    "  --total-cost       also time the step without its running total, in turns\n"
    "  --json             print one line for a program to read\n"
    "  --widths A,B,...   from the input to the output; for cnn, the channels and then the\n"
    "                     classes; for gpt, the vocabulary and the width\n"
    "  --length N         an image's side, or the context\n"
    "  --depth N          a transformer's blocks\n"
    "  --heads N          and its heads\n"
    "  --batch N          rows; for chain, elements\n"
    "  --activation NAME  relu, tanh, sigmoid, silu, softplus or gelu\n"
    "  --loss NAME        mse or cross_entropy\n";

enum { CHECKED_STEPS = 5 };

typedef struct Settings {
    Workload workload;
    const char *device;
    double seconds;
    int nodes;
    const char *explained_target;
    bool report;
    bool total_cost;
    bool json;
    bool is_worker; /* started by `sharing` */
} Settings;

typedef struct Measurement {
    double first_call;
    double totals[CHECKED_STEPS]; /* the running total after each of the first steps */
    double steps[2];              /* with the total, and without it if that was asked for */
} Measurement;

void die(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    fputs("frit_bench: ", stderr);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    exit(EXIT_FAILURE);
}

void check(bool succeeded) {
    if (!succeeded)
        die("%s", frit_last_error());
}

void *allocate(size_t count, size_t size) {
    void *memory = calloc(count, size);
    if (!memory)
        die("out of memory");
    return memory;
}

static int parse_count(const char *option, const char *text) {
    char *end = NULL;
    int64_t count = strtoll(text, &end, 10);
    if (*end || count < 1 || count > INT32_MAX)
        die("%s takes positive whole numbers, not \"%s\"", option, text);
    return (int)count;
}

static double parse_seconds(const char *text) {
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds < 1e6))
        die("--seconds takes a positive number, not \"%s\"", text);
    return seconds;
}

static void parse_widths(char *text, Workload *workload) {
    workload->width_count = 0;
    for (char *width = NULL; (width = strsep(&text, ",")) && workload->width_count < MAX_WIDTHS;)
        workload->widths[workload->width_count++] = parse_count("--widths", width);
    if (workload->width_count < 2 || workload->width_count == MAX_WIDTHS)
        die("--widths takes from 2 to %d widths", MAX_WIDTHS - 1);
}

static void set_option(Settings *settings, const char *option, char *value) {
    Workload *workload = &settings->workload;
    if (strcmp(option, "--threads") == 0)
        check(!frit_set_threads(parse_count(option, value)));
    else if (strcmp(option, "--device") == 0)
        settings->device = value;
    else if (strcmp(option, "--seconds") == 0)
        settings->seconds = parse_seconds(value);
    else if (strcmp(option, "--nodes") == 0)
        settings->nodes = parse_count(option, value);
    else if (strcmp(option, "--explain") == 0)
        settings->explained_target = value;
    else if (strcmp(option, "--batch") == 0)
        workload->batch = parse_count(option, value);
    else if (strcmp(option, "--length") == 0 && workload->length)
        workload->length = parse_count(option, value);
    else if (strcmp(option, "--depth") == 0 && workload->depth)
        workload->depth = parse_count(option, value);
    else if (strcmp(option, "--heads") == 0 && workload->heads)
        workload->heads = parse_count(option, value);
    else if (strcmp(option, "--widths") == 0 && workload->width_count)
        parse_widths(value, workload);
    else if (strcmp(option, "--activation") == 0 && workload->width_count)
        workload->activation = value;
    else if (strcmp(option, "--loss") == 0 && workload->width_count)
        workload->loss = value;
    else
        die("%s is not an option of %s; try --help", option, workload->name);
}

static void parse_options(Settings *settings, char **words) {
    for (char *option = NULL; (option = *words++);) {
        if (strcmp(option, "--report") == 0)
            settings->report = true;
        else if (strcmp(option, "--total-cost") == 0)
            settings->total_cost = true;
        else if (strcmp(option, "--json") == 0)
            settings->json = true;
        else if (strcmp(option, "--worker") == 0)
            settings->is_worker = true;
        else if (*words)
            set_option(settings, option, *words++);
        else
            die("%s is not an option, or lacks its value; try --help", option);
    }
}

static void print_report(frit_function *function, const Arguments *arguments) {
    frit_program *program =
        frit_function_program(function, arguments->buffers, arguments->count, NULL, 0);
    check(program);
    puts(frit_program_report(program));
    frit_program_free(program);
}

static void explain(Settings *settings) {
    Arguments arguments = workload_arguments(&settings->workload, "cpu");
    frit_options *options = frit_options_new();
    check(!frit_options_set_target(options, settings->explained_target));
    frit_function *function = frit_function_new(trace_step, &settings->workload, options);
    print_report(function, &arguments);
    frit_function_free(function);
    frit_options_free(options);
    arguments_free(&arguments);
}

static Measurement measure(Settings *settings) {
    Measurement measured = {0};
    Arguments arguments = workload_arguments(&settings->workload, settings->device);
    double start = seconds_now();
    frit_function *functions[] = {
        frit_function_new(trace_step, &settings->workload, NULL),
        frit_function_new(trace_step_without_total, &settings->workload, NULL)};
    for (int step = 0; step < CHECKED_STEPS; step++) {
        check(!frit_function_call(functions[0], arguments.buffers, arguments.count, NULL, 0));
        check(!frit_buffer_item(arguments.buffers[arguments.count - 1], &measured.totals[step]));
        if (step == 0)
            measured.first_call = seconds_now() - start;
    }
    if (settings->report)
        print_report(functions[0], &arguments);
    time_in_turns(functions, settings->total_cost ? 2 : 1, &arguments, settings->seconds,
                  measured.steps);
    frit_function_free(functions[0]);
    frit_function_free(functions[1]);
    arguments_free(&arguments);
    return measured;
}

static void print_json(const Measurement *measured) {
    printf("{\"totals\": [");
    for (int step = 0; step < CHECKED_STEPS; step++) /* as text, since JSON has no NaN */
        printf("%s\"%.9g\"", step ? ", " : "", measured->totals[step]);
    printf("], \"first_call\": %g, \"step\": %g, \"step_without_total\": %g}\n",
           measured->first_call, measured->steps[0], measured->steps[1]);
}

static void print_summary(const Workload *workload, const Measurement *measured) {
    double step = measured->steps[0];
    printf("%s, threads %d: step %.2f us, %.1f %s, start-up %.3f s, loss %.7g then %.7g\n",
           workload->name, frit_get_threads(), 1e6 * step,
           1e-9 * (workload_flops(workload) + workload_bytes(workload)) / step,
           workload->width_count ? "GFLOP/s" : "GB/s", measured->first_call - step,
           measured->totals[0],
           measured->totals[CHECKED_STEPS - 1] - measured->totals[CHECKED_STEPS - 2]);
    if (measured->steps[1] > 0)
        printf("the running total costs %+.2f%%\n", 100 * (step / measured->steps[1] - 1));
}

static void print_machine(bool json) {
    int threads = frit_get_threads();
    double flops = measure_peak_flops(threads);
    double bandwidth = measure_bandwidth(threads);
    if (json)
        printf("{\"threads\": %d, \"flops\": %g, \"bytes\": %g}\n", threads, flops, bandwidth);
    else
        printf("threads %d: %.1f GFLOP/s, %.1f GB/s\n", threads, 1e-9 * flops, 1e-9 * bandwidth);
}

int main(int argc, char **argv) {
    frit_cache_set_enabled(false); /* compiles are among the things that it times */
    if (argc < 2 || strcmp(argv[argc - 1], "--help") == 0) {
        fputs(usage, argc < 2 ? stderr : stdout);
        return argc < 2 ? EXIT_FAILURE : EXIT_SUCCESS;
    }
    bool is_machine = strcmp(argv[1], "machine") == 0;
    bool is_compile = strcmp(argv[1], "compile") == 0;
    bool is_sharing = strcmp(argv[1], "sharing") == 0;
    Settings settings = {.workload.name = argv[1], .device = "cpu", .seconds = 1, .nodes = 10000};
    if (!is_machine && !is_compile && !is_sharing)
        settings.workload = workload_named(argv[1]);
    parse_options(&settings, argv + 2);
    check(frit_get_threads());
    if (is_machine) {
        print_machine(settings.json);
    } else if (is_compile) {
        print_compile_scaling(settings.nodes);
    } else if (is_sharing) {
        print_sharing(settings.seconds);
    } else if (settings.is_worker) {
        work_when_continued(&settings.workload, settings.seconds);
    } else if (settings.explained_target) {
        explain(&settings);
    } else {
        Measurement measured = measure(&settings);
        if (settings.json)
            print_json(&measured);
        else
            print_summary(&settings.workload, &measured);
    }
    return EXIT_SUCCESS;
}
