/* Compiles and runs functions that a test builds directly in the loop IR. */
#ifndef FRIT_TESTS_SUPPORT_RIG_H
#define FRIT_TESTS_SUPPORT_RIG_H

#include "codegen/cpu/cpu.h"
#include "ir/loop/index.h"

enum { MAX_RIG_TARGETS = 5 };

typedef int64_t (*RigCode)(const void *a, const void *b, void *out, int64_t n);

/* A function under construction, with the parameters of a RigCode. */
typedef struct Rig {
    Arena arena;
    Module module;
    Function *f;
    Inst *a, *b, *out, *n;
    CpuCode *code;
} Rig;

Rig *rig_new(void);
/* Finishes the function. One rig at a time may be loaded. */
RigCode rig_load(Rig *rig, const Target *target);
/* Finishes the function, or translates it again. The text lives as long as the rig. */
const char *rig_text(Rig *rig, const Target *target, CpuFormat format);
void rig_free(Rig *rig);

/* The index `first` + 0, 1, ..., lanes - 1. */
Inst *rig_span(Rig *rig, int64_t first, int lanes);

Target named_target(const char *name);
/* The host, then each named target that runs on it. Returns how many. */
int runnable_targets(Target targets[MAX_RIG_TARGETS]);

#endif
