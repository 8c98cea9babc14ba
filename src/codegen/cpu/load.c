/* Links objects into this process with LLVM's ORC. One linker serves the whole process, and each
 * CpuCode owns the memory and symbols of its objects. */
#include "base/integer.h"
#include "codegen/cpu/cpu.h"
#include "codegen/cpu/llvm.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <math.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CpuCode {
    LLVMOrcResourceTrackerRef tracker;
};

typedef struct Import {
    const char *name;
    void (*address)(void);
} Import;

#define IMPORT(name) {#name, (void (*)(void))(name)}
#define IMPORT_MATH(name) IMPORT(name), IMPORT(name##f)

/* All that generated code may call. Searching the process instead would depend on how frit was
 * loaded, and on what else the host program defines. */
/* clang-format off */
static const Import imports[] = {
    IMPORT_MATH(exp),   IMPORT_MATH(expm1), IMPORT_MATH(log),   IMPORT_MATH(log1p),
    IMPORT_MATH(log2),  IMPORT_MATH(log10), IMPORT_MATH(sin),   IMPORT_MATH(cos),
    IMPORT_MATH(tan),   IMPORT_MATH(asin),  IMPORT_MATH(acos),  IMPORT_MATH(atan),
    IMPORT_MATH(sinh),  IMPORT_MATH(cosh),  IMPORT_MATH(tanh),  IMPORT_MATH(asinh),
    IMPORT_MATH(acosh), IMPORT_MATH(atanh), IMPORT_MATH(erf),   IMPORT_MATH(pow),
    IMPORT_MATH(atan2), IMPORT_MATH(hypot), IMPORT_MATH(fmod),
    /* LLVM brings in these itself; the roundings, on processors older than SSE4.1. */
    IMPORT_MATH(floor), IMPORT_MATH(ceil),  IMPORT_MATH(trunc), IMPORT_MATH(nearbyint),
    IMPORT(memcpy),     IMPORT(memmove),    IMPORT(memset),
};
/* clang-format on */

/* The lock is held only inside LLVM, so it is free at any fork. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LLVMOrcLLJITRef linker;
/* ORC reports the cause of a failed link apart from the failure, and by default prints it. */
static char cause[ERROR_CAPACITY];

static void record_cause(void *unused, LLVMErrorRef error) {
    (void)unused;
    char *message = LLVMGetErrorMessage(error);
    if (!cause[0])
        snprintf(cause, sizeof cause, "%s", message);
    LLVMDisposeErrorMessage(message);
}

/* ORC asks this for any undefined symbol, before it would search the process. */
static LLVMErrorRef refuse_symbols(LLVMOrcDefinitionGeneratorRef generator, void *unused,
                                   LLVMOrcLookupStateRef *state, LLVMOrcLookupKind kind,
                                   LLVMOrcJITDylibRef library, LLVMOrcJITDylibLookupFlags flags,
                                   LLVMOrcCLookupSet symbols, size_t count) {
    (void)generator, (void)unused, (void)state, (void)kind, (void)library, (void)flags;
    if (count == 0)
        return NULL;
    char message[ERROR_CAPACITY];
    snprintf(message, sizeof message, "%s is not defined",
             LLVMOrcSymbolStringPoolEntryStr(symbols[0].Name));
    return LLVMCreateStringError(message);
}

static LLVMErrorRef define_imports(LLVMOrcLLJITRef jit) {
    LLVMOrcCSymbolMapPair symbols[COUNT_OF(imports)];
    for (int i = 0; i < COUNT_OF(imports); i++)
        symbols[i] = (LLVMOrcCSymbolMapPair){
            LLVMOrcLLJITMangleAndIntern(jit, imports[i].name),
            {(uintptr_t)imports[i].address,
             {LLVMJITSymbolGenericFlagsExported | LLVMJITSymbolGenericFlagsCallable, 0}},
        };
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(jit);
    LLVMOrcJITDylibAddGenerator(
        library, LLVMOrcCreateCustomCAPIDefinitionGenerator(refuse_symbols, NULL, NULL));
    LLVMOrcMaterializationUnitRef unit = LLVMOrcAbsoluteSymbols(symbols, COUNT_OF(imports));
    LLVMErrorRef error = LLVMOrcJITDylibDefine(library, unit);
    if (error)
        LLVMOrcDisposeMaterializationUnit(unit);
    return error;
}

static frit_status start_linker(void) {
    LLVMOrcLLJITRef jit = NULL;
    LLVMErrorRef error = LLVMOrcCreateLLJIT(&jit, NULL);
    if (!error) {
        LLVMOrcExecutionSessionSetErrorReporter(LLVMOrcLLJITGetExecutionSession(jit), record_cause,
                                                NULL);
        error = define_imports(jit);
        if (error)
            LLVMConsumeError(LLVMOrcDisposeLLJIT(jit));
        else
            linker = jit;
    }
    return llvm_status(error, "start its linker");
}

static void remove_objects(LLVMOrcResourceTrackerRef tracker) {
    LLVMConsumeError(LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
    LLVMOrcSymbolStringPoolClearDeadEntries(
        LLVMOrcExecutionSessionGetSymbolStringPool(LLVMOrcLLJITGetExecutionSession(linker)));
}

static frit_status link_objects(const Blob *objects, int count, const char *symbol, CpuCode *code,
                                LLVMOrcExecutorAddress *address) {
    code->tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(linker));
    cause[0] = '\0';
    LLVMErrorRef error = NULL;
    for (int i = 0; i < count && !error; i++)
        error = LLVMOrcLLJITAddObjectFileWithRT(
            linker, code->tracker,
            LLVMCreateMemoryBufferWithMemoryRangeCopy(objects[i].bytes, objects[i].size, "frit"));
    if (!error)
        error = LLVMOrcLLJITLookup(linker, address, symbol);
    if (!error)
        return FRIT_OK;
    record_cause(NULL, error);
    remove_objects(code->tracker);
    return fail(FRIT_ERROR_INTERNAL, "LLVM failed to load the generated code: %s", cause);
}

frit_status cpu_load(const Blob *objects, int count, const char *symbol, CpuCode **code,
                     void (**address)(void)) {
    *address = NULL;
    *code = malloc(sizeof **code);
    if (!*code)
        return fail(FRIT_ERROR_MEMORY, "out of memory while loading the generated code");

    LLVMOrcExecutorAddress found = 0;
    llvm_enter();
    pthread_mutex_lock(&lock);
    frit_status status = linker ? FRIT_OK : start_linker();
    if (status == FRIT_OK)
        status = link_objects(objects, count, symbol, *code, &found);
    pthread_mutex_unlock(&lock);
    llvm_leave();

    if (status == FRIT_OK) {
        memcpy((void *)address, &found, sizeof *address);
    } else {
        free(*code);
        *code = NULL;
    }
    return status;
}

void cpu_unload(CpuCode *code) {
    if (!code)
        return;
    llvm_enter();
    pthread_mutex_lock(&lock);
    remove_objects(code->tracker);
    pthread_mutex_unlock(&lock);
    llvm_leave();
    free(code);
}
