/* The command line: which subcommands there are, their options, and their help. */
#include "request.h"

#include <errno.h>
#include <getopt.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define COUNT_OF(array) ((int)(sizeof(array) / sizeof *(array)))

typedef struct Option {
    char letter; /* only "o" and "h" can be typed */
    const char *name;
    const char *spelling;
    const char *help;
} Option;

static const Option options[] = {
    {'o', "output", "-o, --output FILE", "the file to write"},
    {'n', "name", "    --name NAME", "a function's name in C; give one for each graph, or none"},
    {'v', "view", "    --view VIEW",
     "report (the default), graph, simplified, kernels, dot, loops,\n"
     "                         llvm, assembly or cuda"},
    {'t', "target", "    --target TARGET",
     "cpu (the default: this one), cpu:x86-64-v2, -v3, -v4,\n"
     "                         cpu:aarch64, cuda, cuda:1, or such as cuda:sm_90"},
    {'j', "threads", "    --threads N", "the threads to plan for; by default, FRIT_THREADS or all"},
    {'d', "dim", "    --dim NAME=SIZE",
     "fixes a dynamic dimension of an ONNX model; may be repeated"},
    {'f', "flush-subnormals", "    --flush-subnormals",
     "takes subnormal floats as zero on a CPU, for speed"},
    {'h', "help", "-h, --help", "shows this help"},
};

static bool takes_value(const Option *option) {
    return option->letter != 'f' && option->letter != 'h';
}

typedef struct Subcommand {
    const char *name;
    Exit (*perform)(const Request *request);
    const char *letters; /* of its options */
    int least_operands, most_operands;
    const char *usage, *summary, *details;
} Subcommand;

static const Subcommand subcommands[] = {
    {"build", build_command, "ontjdfh", 1, INT_MAX, " GRAPH... -o FILE",
     "Compiles graphs into a library that runs without frit",
     "FILE ends in .so, .a or .o, and a header for C and C++ goes beside it. If it ends\n"
     "in .frit, one graph is written as text instead.\n"},
    {"run", run_command, "otjdfh", 1, INT_MAX, " GRAPH [[NAME=]INPUT]...",
     "Runs a graph, and prints or saves its results",
     "An INPUT is a .npy file or a number, for the argument NAME or else for the next one\n"
     "that has no value; or a .safetensors file, for each argument that it has by name.\n"
     "FILE ends in .safetensors, or for a single result, in .npy.\n"},
    {"explain", explain_command, "vtjdfh", 1, 1, " GRAPH",
     "Shows the kernels and the memory that a graph compiles to", ""},
    {"info", info_command, "h", 0, 0, "", "Shows the processor, the threads, LLVM and CUDA", ""},
    {"cache", cache_command, "h", 0, 1, " [stats | clear]",
     "Shows or empties the disk cache of compiled code", ""},
};

static void print_overview(FILE *stream) {
    fputs("Usage: frit COMMAND [ARGUMENT]...\n\nCommands:\n", stream);
    for (int i = 0; i < COUNT_OF(subcommands); i++)
        fprintf(stream, "  %-9s %s\n", subcommands[i].name, subcommands[i].summary);
    fputs("\nOptions:\n"
          "  -h, --help     shows this help, or after a command, that command's\n"
          "      --version  shows the version\n\n"
          "A GRAPH is a .frit file, or with the Python package, an .onnx model.\n"
          "The exit status is 0 for success, 1 for a failure and 2 for a bad command line.\n",
          stream);
}

static void print_help(const Subcommand *subcommand) {
    printf("Usage: frit %s%s [OPTION]...\n\n%s.\n%s\nOptions:\n", subcommand->name,
           subcommand->usage, subcommand->summary, subcommand->details);
    for (int i = 0; i < COUNT_OF(options); i++)
        if (strchr(subcommand->letters, options[i].letter))
            printf("  %-22s %s\n", options[i].spelling, options[i].help);
}

/* -1 unless the text is a whole number up to `most`. */
static int64_t whole_number(const char *text, int64_t most) {
    char *end = NULL;
    errno = 0;
    int64_t number = strtoll(text, &end, 10);
    return end == text || *end || errno || number < 0 || number > most ? -1 : number;
}

static Exit take_dimension(Request *request, char *text) {
    char *equals = strrchr(text, '=');
    int64_t size = equals && equals != text ? whole_number(equals + 1, INT64_MAX) : -1;
    if (size < 0)
        return misuse(request, "--dim takes a name and a size, as in batch=1, not '%s'", text);
    *equals = '\0';
    request->dimensions[request->dimension_count++] = (Dimension){text, size};
    return EXIT_DONE;
}

static Exit take_option(Request *request, int letter, char *value) {
    switch (letter) {
    case 'o':
        request->output = value;
        break;
    case 'n':
        request->names[request->name_count++] = value;
        break;
    case 'v':
        request->view = value;
        break;
    case 't':
        request->target = value;
        break;
    case 'j':
        request->threads = (int)whole_number(value, FRIT_MAX_THREADS);
        if (request->threads < 1)
            return misuse(request, "--threads takes a number from 1 to %d, not '%s'",
                          FRIT_MAX_THREADS, value);
        break;
    case 'f':
        request->flush_subnormals = true;
        break;
    default:
        return take_dimension(request, value);
    }
    return EXIT_DONE;
}

static Exit check_operands(const Subcommand *subcommand, const Request *request) {
    if (request->operand_count < subcommand->least_operands)
        return misuse(request, "%s needs a graph", subcommand->name);
    if (request->operand_count > subcommand->most_operands)
        return misuse(request, "'%s' is one argument too many",
                      request->operands[subcommand->most_operands]);
    bool has_model = false;
    for (int i = 0; i < request->operand_count; i++)
        has_model |= has_suffix(request->operands[i], ".onnx");
    if (request->dimension_count && !has_model)
        return misuse(request, "--dim is for ONNX models; a graph file has fixed shapes");
    return EXIT_DONE;
}

/* The first word is the subcommand's name. */
static Exit perform(const Subcommand *subcommand, Request *request, int count, char **words) {
    struct option known[COUNT_OF(options) + 1] = {0};
    for (int i = 0, at = 0; i < COUNT_OF(options); i++)
        if (strchr(subcommand->letters, options[i].letter))
            known[at++] =
                (struct option){options[i].name, takes_value(&options[i]), NULL, options[i].letter};
    const char *letters = strchr(subcommand->letters, 'o') ? ":ho:" : ":h";
    optind = 0;
    for (int letter = 0; (letter = getopt_long(count, words, letters, known, NULL)) != -1;) {
        if (letter == 'h') {
            print_help(subcommand);
            return EXIT_DONE;
        }
        if (letter == ':')
            return misuse(request, "%s needs a value", words[optind - 1]);
        if (letter == '?')
            return misuse(request, "%s has no option '%s'", subcommand->name,
                          optopt ? (char[]){'-', (char)optopt, 0} : words[optind - 1]);
        if (take_option(request, letter, optarg))
            return EXIT_MISUSED;
    }
    request->operands = words + optind;
    request->operand_count = count - optind;
    return check_operands(subcommand, request) ? EXIT_MISUSED : subcommand->perform(request);
}

static bool asks_for_help(const char *word) {
    return !strcmp(word, "--help") || !strcmp(word, "-h") || !strcmp(word, "help");
}

static Exit dispatch(Request *request, int count, char **words) {
    if (count < 1) {
        print_overview(stderr);
        return EXIT_MISUSED;
    }
    if (!strcmp(words[0], "--version")) {
        printf("frit %s\n", frit_version());
        return EXIT_DONE;
    }
    if (asks_for_help(words[0])) {
        if (count > 1 && !asks_for_help(words[1]))
            return dispatch(request, 2, (char *[]){words[1], "--help", NULL});
        print_overview(stdout);
        return EXIT_DONE;
    }
    for (int i = 0; i < COUNT_OF(subcommands); i++) {
        if (!strcmp(words[0], subcommands[i].name)) {
            request->subcommand = words[0];
            return perform(&subcommands[i], request, count, words);
        }
    }
    return misuse(request, "there is no %s '%s'", *words[0] == '-' ? "option" : "command",
                  words[0]);
}

int command_main(int count, char **words, Importer *importer) {
    Request request = {.target = "cpu",
                       .view = "report",
                       .names = (const char **)allocate(count, sizeof(char *)),
                       .dimensions = allocate(count, sizeof(Dimension)),
                       .importer = importer};
    Exit status = request.names && request.dimensions ? dispatch(&request, count - 1, words + 1)
                                                      : EXIT_FAILED;
    free((void *)request.names);
    free(request.dimensions);
    if (fflush(stdout) || ferror(stdout)) {
        perror("frit: cannot write to standard output");
        return EXIT_FAILED;
    }
    return status;
}
