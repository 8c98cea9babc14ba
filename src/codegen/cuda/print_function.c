/* Functions, statements and memory accesses in CUDA C. */
#include "base/integer.h"
#include "codegen/cuda/printer.h"

#include <inttypes.h>
#include <stdio.h>

typedef struct CudaPrinter {
    Text *text;
    const Function *function;
    int depth;
} CudaPrinter;

/* text_append, at the start of a line. */
#define begin_line(p, ...) \
    (text_append((p)->text, "%*s", 4 * (p)->depth, ""), text_append((p)->text, __VA_ARGS__))

static void begin_definition(const CudaPrinter *p, const Inst *inst, int lane) {
    begin_line(p, "%s%s%s = ", declared_type(inst), inst->is_pointer ? "" : " ",
               value_word(inst, lane).chars);
}

static CudaWord operand(const Inst *inst, int i, int lane) {
    return value_word(inst->operands[i], lane);
}

/* A bool in memory may be any byte. */
static frit_dtype stored_dtype(const Inst *access) {
    return access->dtype == FRIT_BOOL ? FRIT_UINT8 : access->dtype;
}

static void print_element(Text *text, const Inst *access, int lane) {
    const Inst *index = access->operands[1];
    int64_t displacement = access->number + (index->lanes == 1 ? lane : 0);
    text_append(text, "((%s *)%s + %s)[%" PRId64 "]", c_type(stored_dtype(access)),
                operand(access, 0, 0).chars, value_word(index, lane).chars, displacement);
}

/* The lanes that one instruction can move: 1, 2 or 4. */
static int lanes_at_once(const Inst *access) {
    int64_t aligned = max64(1, access->alignment / dtype_size(access->dtype));
    return load_guard(access) ? 1 : (int)gcd64(gcd64(access->lanes, 4), aligned);
}

static CudaWord vector_type(const Inst *access) {
    static const char *const stems[DTYPE_COUNT] = {
        [FRIT_INT8] = "char",      [FRIT_INT16] = "short",      [FRIT_INT32] = "int",
        [FRIT_INT64] = "longlong", [FRIT_UINT8] = "uchar",      [FRIT_UINT16] = "ushort",
        [FRIT_UINT32] = "uint",    [FRIT_UINT64] = "ulonglong", [FRIT_FLOAT32] = "float",
        [FRIT_FLOAT64] = "double", [FRIT_FLOAT16] = "ushort",   [FRIT_BFLOAT16] = "ushort",
    };
    CudaWord word;
    snprintf(word.chars, sizeof word.chars, "%s%d", stems[stored_dtype(access)],
             lanes_at_once(access));
    return word;
}

static void print_vector_load(const CudaPrinter *p, const Inst *load, int first) {
    CudaWord type = vector_type(load);
    CudaWord name = value_word(load, first);
    begin_line(p, "%s %ss = *(%s *)&", type.chars, name.chars, type.chars);
    print_element(p->text, load, first);
    text_append(p->text, ";\n");
    for (int i = 0; i < lanes_at_once(load); i++) {
        begin_definition(p, load, first + i);
        text_append(p->text, "%ss.%c;\n", name.chars, "xyzw"[i]);
    }
}

static void print_scalar_load(const CudaPrinter *p, const Inst *load, int lane) {
    begin_definition(p, load, lane);
    if (load_guard(load))
        text_append(p->text, "!%s ? 0 : ", operand(load, 2, lane).chars);
    print_element(p->text, load, lane);
    text_append(p->text, ";\n");
}

static void print_store(const CudaPrinter *p, const Inst *store, int first) {
    int lanes = lanes_at_once(store);
    CudaWord type = vector_type(store);
    begin_line(p, "%s", "");
    if (lanes > 1)
        text_append(p->text, "*(%s *)&", type.chars);
    print_element(p->text, store, first);
    text_append(p->text, " = ");
    if (lanes > 1)
        text_append(p->text, "make_%s(", type.chars);
    for (int i = 0; i < lanes; i++)
        text_append(p->text, "%s%s", i ? ", " : "", operand(store, 2, first + i).chars);
    text_append(p->text, "%s;\n", lanes > 1 ? ")" : "");
}

static void print_access(const CudaPrinter *p, const Inst *access) {
    int lanes = lanes_at_once(access);
    for (int first = 0; first < access->lanes; first += lanes) {
        if (access->kind == INST_STORE)
            print_store(p, access, first);
        else if (lanes > 1)
            print_vector_load(p, access, first);
        else
            print_scalar_load(p, access, first);
    }
}

/* A thread has only a few lanes, so they are combined in sequence and not as a tree. */
static void print_fold(const CudaPrinter *p, const Inst *fold) {
    CudaWord name = value_word(fold, 0);
    begin_definition(p, fold, 0);
    text_append(p->text, "%s;\n", operand(fold, 0, 0).chars);
    for (int lane = 1; lane < fold->operands[0]->lanes; lane++) {
        begin_line(p, "%s = ", name.chars);
        print_combination(p->text, fold, name, operand(fold, 0, lane));
        text_append(p->text, ";\n");
    }
}

static void print_block(CudaPrinter *p, const Block *block);

static void print_for(CudaPrinter *p, const Inst *loop) {
    CudaWord counter = value_word(loop->counter, 0);
    begin_line(p, "#pragma unroll %" PRId64 "\n", max64(1, loop->number));
    begin_line(p, "for (%s %s = %s; %s < %s; %s += %s)", declared_type(loop->counter),
               counter.chars, operand(loop, 0, 0).chars, counter.chars, operand(loop, 1, 0).chars,
               counter.chars, operand(loop, 2, 0).chars);
    print_block(p, loop->body);
}

static void print_array(const CudaPrinter *p, const Inst *array) {
    begin_line(p, "%s__align__(%d) char %s[%" PRId64 "];\n",
               array->kind == INST_SHARED ? "__shared__ " : "", SHARED_ALIGNMENT,
               value_word(array, 0).chars, max64(1, array->number));
}

static void print_set(const CudaPrinter *p, const Inst *set) {
    for (int lane = 0; lane < set->lanes; lane++)
        begin_line(p, "%s = %s;\n", operand(set, 0, lane).chars, operand(set, 1, lane).chars);
}

static void print_statement(CudaPrinter *p, const Inst *inst) {
    switch (inst->kind) {
    case INST_LOAD:
    case INST_STORE:
        print_access(p, inst);
        break;
    case INST_FOLD:
        print_fold(p, inst);
        break;
    case INST_SET:
        print_set(p, inst);
        break;
    case INST_ARRAY:
    case INST_SHARED:
        print_array(p, inst);
        break;
    case INST_FOR:
        print_for(p, inst);
        break;
    case INST_IF:
        begin_line(p, "if (%s)", operand(inst, 0, 0).chars);
        print_block(p, inst->body);
        break;
    case INST_RETURN:
        begin_line(p, "return %s;\n", p->function->block_threads ? "" : operand(inst, 0, 0).chars);
        break;
    case INST_AWAIT_LAUNCH:
        begin_line(p, "asm volatile(\"griddepcontrol.wait;\" ::: \"memory\");\n");
        break;
    case INST_BARRIER:
    case INST_GRID_BARRIER:
        begin_line(p, "%s();\n", inst->kind == INST_BARRIER ? "__syncthreads" : "sync_grid");
        break;
    default:
        for (int lane = 0; lane < inst->lanes; lane++) {
            begin_definition(p, inst, lane);
            print_expression(p->text, inst, lane);
            text_append(p->text, ";\n");
        }
    }
}

static void print_block(CudaPrinter *p, const Block *block) {
    text_append(p->text, " {\n");
    p->depth++;
    VEC_EACH (inst, block->insts)
        print_statement(p, *inst);
    if (!block->parent && !p->function->block_threads)
        text_append(p->text, "    return 0;\n");
    p->depth--;
    begin_line(p, "}\n");
}

/* Without the second number of __launch_bounds__, ptxas spills registers in order to fit more
 * blocks. */
static void print_function(Text *text, const Function *function) {
    if (function->block_threads)
        text_append(text, "\nextern \"C\" __global__ void __launch_bounds__(%d, 1) ",
                    function->block_threads);
    else
        text_append(text, "\nstatic __device__ %s long long ",
                    function->is_outlined ? "__noinline__" : "__forceinline__");
    text_append(text, "%s(", function->name);
    for (int i = 0; i < function->parameters.count; i++) {
        const Inst *parameter = function->parameters.items[i];
        text_append(text, "%s%s%s%s", i ? ", " : "", declared_type(parameter),
                    parameter->is_pointer ? "" : " ", value_word(parameter, 0).chars);
    }
    text_append(text, ")");
    print_block(&(CudaPrinter){text, function, 0}, &function->body);
}

static const char float16_source[] =
    "static __device__ __forceinline__ float from_float16(unsigned short bits) {\n"
    "    float x;\n"
    "    asm(\"cvt.f32.f16 %0, %1;\" : \"=f\"(x) : \"h\"(bits));\n"
    "    return x;\n"
    "}\n"
    "static __device__ __forceinline__ unsigned short to_float16(float x) {\n"
    "    unsigned short bits;\n"
    "    asm(\"cvt.rn.f16.f32 %0, %1;\" : \"=h\"(bits) : \"f\"(x));\n"
    "    return bits;\n"
    "}\n";

/* A sense-reversing barrier among the blocks of a cooperative launch. A module's kernels run one at
 * a time, so they can share the counter. */
static const char grid_barrier_source[] =
    "\n// The blocks' shares add up to the top bit, which therefore flips when the last arrives.\n"
    "static __device__ unsigned arrivals;\n"
    "static __device__ __forceinline__ void sync_grid() {\n"
    "    __syncthreads();\n"
    "    if (threadIdx.x == 0) {\n"
    "        __threadfence();\n"
    "        unsigned before = atomicAdd(&arrivals, blockIdx.x ? 1 : 0x80000001 - gridDim.x);\n"
    "        while ((*(volatile unsigned *)&arrivals ^ before) >> 31 == 0) {}\n"
    "        __threadfence();\n"
    "    }\n"
    "    __syncthreads();\n"
    "}\n";

static bool has_grid_barrier(const Block *block) {
    VEC_EACH (inst, block->insts)
        if ((*inst)->kind == INST_GRID_BARRIER ||
            ((*inst)->body && has_grid_barrier((*inst)->body)))
            return true;
    return false;
}

void cuda_print(Text *text, const Module *module) {
    bool syncs_grid = false;
    VEC_EACH (function, module->functions)
        syncs_grid |= has_grid_barrier(&(*function)->body);
    text_append(text,
                "// A pointer that is read from memory could otherwise be to any kind of memory.\n"
                "static __device__ __forceinline__ char *in_global(char *pointer) {\n"
                "    __builtin_assume(__isGlobal(pointer));\n"
                "    return pointer;\n"
                "}\n%s%s",
                float16_source, syncs_grid ? grid_barrier_source : "");
    VEC_EACH (function, module->functions)
        print_function(text, *function);
}
