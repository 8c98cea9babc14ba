/* Links objects into this process with LLVM's ORC. One linker serves the whole process, and each
 * CpuCode owns the memory and symbols of its objects. */
#include "base/integer.h"
#include "codegen/cpu/cpu.h"
#include "codegen/cpu/llvm.h"
#include "native/native.h"

#include <llvm-c/Core.h>
#include <llvm-c/LLJIT.h>
#include <math.h>
#include <pthread.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct CpuCode {
    LLVMOrcResourceTrackerRef tracker;
    LLVMOrcExecutorAddress address;
    int loads;
    char symbol[];
};

typedef struct ImportedSymbol {
    const char *name;
    void (*address)(void);
} ImportedSymbol;

#define IMPORT(name) {#name, (void (*)(void))(name)}
#define IMPORT_MATH(name) IMPORT(name), IMPORT(name##f)
#define IMPORT_NATIVE(name) IMPORT(native_##name),

/* All that generated code may call. Searching the process instead would depend on how frit was
 * loaded, and on what else the host program defines. */
/* clang-format off */
static const ImportedSymbol imports[] = {
    IMPORT_MATH(exp),   IMPORT_MATH(expm1), IMPORT_MATH(log),   IMPORT_MATH(log1p),
    IMPORT_MATH(log2),  IMPORT_MATH(log10), IMPORT_MATH(sin),   IMPORT_MATH(cos),
    IMPORT_MATH(tan),   IMPORT_MATH(asin),  IMPORT_MATH(acos),  IMPORT_MATH(atan),
    IMPORT_MATH(sinh),  IMPORT_MATH(cosh),  IMPORT_MATH(tanh),  IMPORT_MATH(asinh),
    IMPORT_MATH(acosh), IMPORT_MATH(atanh), IMPORT_MATH(erf),   IMPORT_MATH(pow),
    IMPORT_MATH(atan2), IMPORT_MATH(hypot), IMPORT_MATH(fmod),
    /* LLVM brings in these itself; the first five, on processors that lack them. */
    IMPORT_MATH(floor), IMPORT_MATH(ceil),  IMPORT_MATH(trunc), IMPORT_MATH(nearbyint),
    IMPORT_MATH(fma),   IMPORT(memcpy),     IMPORT(memmove),    IMPORT(memset),
    NATIVE_FUNCTIONS(IMPORT_NATIVE)
};
/* clang-format on */

/* The lock is held only inside LLVM, so it is free at any fork. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LLVMOrcLLJITRef linker;
static void *live_code; /* a tree of tsearch's, by symbol */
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

static frit_status link_objects(const Blob *objects, int count, CpuCode *code) {
    if (!linker && start_linker())
        return FRIT_ERROR_INTERNAL;
    code->tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(linker));
    cause[0] = '\0';
    LLVMErrorRef error = NULL;
    for (int i = 0; i < count && !error; i++)
        error = LLVMOrcLLJITAddObjectFileWithRT(
            linker, code->tracker,
            LLVMCreateMemoryBufferWithMemoryRangeCopy(objects[i].bytes, objects[i].size, "frit"));
    if (!error)
        error = LLVMOrcLLJITLookup(linker, &code->address, code->symbol);
    if (!error)
        return FRIT_OK;
    record_cause(NULL, error);
    remove_objects(code->tracker);
    return fail(FRIT_ERROR_INTERNAL, "LLVM failed to load the generated code: %s", cause);
}

static int compare_symbols(const void *a, const void *b) {
    return strcmp(((const CpuCode *)a)->symbol, ((const CpuCode *)b)->symbol);
}

static frit_status share_or_link(const Blob *objects, int count, CpuCode *fresh, CpuCode **code) {
    CpuCode **found = (CpuCode **)tsearch(fresh, &live_code, compare_symbols);
    if (!found)
        return fail(FRIT_ERROR_MEMORY, "out of memory while loading the generated code");
    frit_status status = *found == fresh ? link_objects(objects, count, fresh) : FRIT_OK;
    if (status) {
        tdelete(fresh, &live_code, compare_symbols);
        return status;
    }
    *code = *found;
    (*code)->loads++;
    return FRIT_OK;
}

frit_status cpu_load(const Blob *objects, int count, const char *symbol, CpuCode **code,
                     void (**address)(void)) {
    *address = NULL;
    *code = NULL;
    CpuCode *fresh = allocate_zeroed(sizeof *fresh + strlen(symbol) + 1, "loaded code");
    if (!fresh)
        return FRIT_ERROR_MEMORY;
    memcpy(fresh->symbol, symbol, strlen(symbol) + 1);

    llvm_enter();
    pthread_mutex_lock(&lock);
    frit_status status = share_or_link(objects, count, fresh, code);
    pthread_mutex_unlock(&lock);
    llvm_leave();

    if (*code)
        memcpy((void *)address, &(*code)->address, sizeof *address);
    if (*code != fresh)
        free(fresh);
    return status;
}

void cpu_unload(CpuCode *code) {
    if (!code)
        return;
    llvm_enter();
    pthread_mutex_lock(&lock);
    if (--code->loads == 0) {
        tdelete(code, &live_code, compare_symbols);
        remove_objects(code->tracker);
        free(code);
    }
    pthread_mutex_unlock(&lock);
    llvm_leave();
}
