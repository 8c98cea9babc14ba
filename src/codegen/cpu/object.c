/* From loop IR to an object file, assembly or LLVM IR.
 *
 * The loop IR arrives vectorised, with no repeated or invariant work, so LLVM's optimiser has
 * nothing to add that is worth its time. It only turns variables into SSA values. */
#include "base/system/build_id.h"
#include "codegen/cpu/cpu.h"
#include "codegen/cpu/emitter.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/TargetMachine.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <stdlib.h>
#include <string.h>

/* Consumes a message of LLVM's. */
static frit_status fail_with(char *message, const char *doing) {
    frit_status status = fail(FRIT_ERROR_INTERNAL, "LLVM failed to %s: %s", doing, message);
    LLVMDisposeMessage(message);
    return status;
}

/* Without a handler LLVM prints its diagnostics, and exits after an error. */
static void record_diagnostic(LLVMDiagnosticInfoRef info, void *status) {
    if (LLVMGetDiagInfoSeverity(info) == LLVMDSError)
        *(frit_status *)status = fail_with(LLVMGetDiagInfoDescription(info), "generate code");
}

static LLVMModuleRef create_module(LLVMContextRef context, LLVMTargetMachineRef machine,
                                   const Target *target) {
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("frit", context);
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(machine);
    LLVMSetTarget(module, target->triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeTargetData(layout);
    return module;
}

static frit_status verify(LLVMModuleRef module) {
#ifdef FRIT_VERIFY
    char *message = NULL;
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message))
        return fail_with(message, "verify the code");
    LLVMDisposeMessage(message);
#else
    (void)module;
#endif
    return FRIT_OK;
}

static frit_status promote_variables(LLVMModuleRef module, LLVMTargetMachineRef machine) {
    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    LLVMErrorRef error = LLVMRunPasses(module, "mem2reg", machine, options);
    LLVMDisposePassBuilderOptions(options);
    return llvm_status(error, "optimise");
}

static frit_status copy_to_blob(const char *bytes, size_t size, Blob *output) {
    char *copy = allocate_zeroed(size + 1, "generated code");
    if (!copy)
        return FRIT_ERROR_MEMORY;
    *output = (Blob){memcpy(copy, bytes, size), size};
    return FRIT_OK;
}

static frit_status print_module(LLVMModuleRef module, Blob *output) {
    char *text = LLVMPrintModuleToString(module);
    frit_status status = copy_to_blob(text, strlen(text), output);
    LLVMDisposeMessage(text);
    return status;
}

static frit_status generate_code(LLVMModuleRef module, LLVMTargetMachineRef machine,
                                 CpuFormat format, Blob *output) {
    LLVMCodeGenFileType type = format == CPU_OBJECT ? LLVMObjectFile : LLVMAssemblyFile;
    LLVMMemoryBufferRef buffer = NULL;
    char *message = NULL;
    if (LLVMTargetMachineEmitToMemoryBuffer(machine, module, type, &message, &buffer))
        return fail_with(message, "generate code");
    frit_status status =
        copy_to_blob(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer), output);
    LLVMDisposeMemoryBuffer(buffer);
    return status;
}

static frit_status compile(Function *const *functions, int count, const char *prefix,
                           const Target *target, CpuFormat format, Blob *output) {
    LLVMTargetRef architecture = NULL;
    char *message = NULL;
    if (LLVMGetTargetFromTriple(target->triple, &architecture, &message))
        return fail_with(message, "find the target");
    LLVMTargetMachineRef machine =
        LLVMCreateTargetMachine(architecture, target->triple, target->cpu, target->features,
                                LLVMCodeGenLevelLess, LLVMRelocPIC, LLVMCodeModelSmall);
    frit_status diagnosed = FRIT_OK;
    LLVMContextRef context = LLVMContextCreate();
    LLVMContextSetDiagnosticHandler(context, record_diagnostic, &diagnosed);
    LLVMContextSetDiscardValueNames(context, true);
    LLVMModuleRef module = create_module(context, machine, target);

    frit_status status = emit_module(module, functions, count, prefix, target);
    if (status == FRIT_OK)
        status = verify(module);
    if (status == FRIT_OK)
        status = promote_variables(module, machine);
    if (status == FRIT_OK)
        status = format == CPU_LLVM_IR ? print_module(module, output)
                                       : generate_code(module, machine, format, output);

    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    LLVMDisposeTargetMachine(machine);
    return status == FRIT_OK ? diagnosed : status;
}

bool cpu_digest_generator(Digester *digester) {
    return digest_build(digester, (void (*)(void))LLVMTargetMachineEmitToMemoryBuffer);
}

frit_status cpu_emit(Function *const *functions, int count, const char *prefix,
                     const Target *target, CpuFormat format, Blob *output) {
    *output = (Blob){0};
    llvm_enter();
    frit_status status = compile(functions, count, prefix, target, format, output);
    llvm_leave();
    if (status != FRIT_OK) {
        free(output->bytes);
        *output = (Blob){0};
    }
    return status;
}
