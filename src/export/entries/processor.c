/* Whether this processor can run code that was compiled for another. */
#include "base/integer.h"
#include "export/entries/entries.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <string.h>

enum { EAX, EBX, ECX, EDX };

/* Bits of XCR0: the registers that the system must save for a feature to be of use. */
enum { YMM = 0x6, ZMM = 0xe6, MORE_INTEGER_REGISTERS = 1 << 19 };

typedef struct Feature {
    char name[20];
    unsigned leaf, subleaf, word, bit; /* where CPUID reports it */
    unsigned state;
} Feature;

/* Those from which LLVM picks instructions without being asked. Processors have many more, such as
 * AES, and one that lacks only those can run the code. */
/* clang-format off */
static const Feature known[] = {
    {"sse3",            1, 0, ECX, 0,  0},   {"ssse3",           1, 0, ECX, 9,  0},
    {"sse4.1",          1, 0, ECX, 19, 0},   {"sse4.2",          1, 0, ECX, 20, 0},
    {"popcnt",          1, 0, ECX, 23, 0},   {"avx",             1, 0, ECX, 28, YMM},
    {"avx2",            7, 0, EBX, 5,  YMM}, {"fma",             1, 0, ECX, 12, YMM},
    {"f16c",            1, 0, ECX, 29, YMM}, {"movbe",           1, 0, ECX, 22, 0},
    {"bmi",             7, 0, EBX, 3,  0},   {"bmi2",            7, 0, EBX, 8,  0},
    {"avx512f",         7, 0, EBX, 16, ZMM}, {"avx512dq",        7, 0, EBX, 17, ZMM},
    {"avx512cd",        7, 0, EBX, 28, ZMM}, {"avx512bw",        7, 0, EBX, 30, ZMM},
    {"avx512vl",        7, 0, EBX, 31, ZMM}, {"avx512ifma",      7, 0, EBX, 21, ZMM},
    {"avx512vbmi",      7, 0, ECX, 1,  ZMM}, {"avx512vbmi2",     7, 0, ECX, 6,  ZMM},
    {"avx512vnni",      7, 0, ECX, 11, ZMM}, {"avx512bitalg",    7, 0, ECX, 12, ZMM},
    {"avx512vpopcntdq", 7, 0, ECX, 14, ZMM}, {"avx512fp16",      7, 0, EDX, 23, ZMM},
    {"avx512bf16",      7, 1, EAX, 5,  ZMM}, {"gfni",            7, 0, ECX, 8,  0},
    {"avxvnni",         7, 1, EAX, 4,  YMM}, {"avxifma",         7, 1, EAX, 23, YMM},
    {"avxvnniint8",     7, 1, EDX, 4,  YMM}, {"avxvnniint16",    7, 1, EDX, 10, YMM},
    {"avx10.1",         7, 1, EDX, 19, ZMM}, {"avx10.1-256",     7, 1, EDX, 19, ZMM},
    {"egpr",            7, 1, EDX, 21, MORE_INTEGER_REGISTERS},
    {"sahf",   0x80000001, 0, ECX, 0,  0},   {"lzcnt",  0x80000001, 0, ECX, 5,  0},
    {"sse4a",  0x80000001, 0, ECX, 6,  0},   {"xop",    0x80000001, 0, ECX, 11, YMM},
    {"fma4",   0x80000001, 0, ECX, 16, YMM}, {"tbm",    0x80000001, 0, ECX, 21, 0},
};
/* clang-format on */

static bool is_listed(const char *features, const char *name) {
    size_t length = strlen(name);
    for (const char *plus = strchr(features, '+'); plus; plus = strchr(plus + 1, '+'))
        if (strcspn(plus + 1, ",") == length && memcmp(plus + 1, name, length) == 0)
            return true;
    return false;
}

static bool is_reported(const Feature *feature) {
    unsigned words[4] = {0};
    return __get_cpuid_count(feature->leaf, feature->subleaf, &words[EAX], &words[EBX], &words[ECX],
                             &words[EDX]) &&
           words[feature->word] >> feature->bit & 1;
}

static unsigned saved_state(void) {
    unsigned state = 0;
    if (is_reported(&(Feature){"osxsave", 1, 0, ECX, 27, 0}))
        __asm__ volatile("xgetbv" : "=a"(state) : "c"(0) : "edx");
    return state;
}

frit_status require_features(const char *features, const char *target) {
    unsigned state = saved_state();
    for (const Feature *feature = known; feature < known + COUNT_OF(known); feature++)
        if (is_listed(features, feature->name) &&
            (feature->state & ~state || !is_reported(feature)))
            return fail(FRIT_ERROR_UNSUPPORTED,
                        "this processor lacks %s, which code for the target \"%s\" needs; export "
                        "it for an older one, such as cpu:x86-64-v2",
                        feature->name, target);
    return FRIT_OK;
}

#else

/* Code for AArch64 uses only what all such processors have. */
frit_status require_features(const char *features, const char *target) {
    (void)features, (void)target;
    return FRIT_OK;
}

#endif
