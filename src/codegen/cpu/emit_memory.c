/* Loads and stores. Each touches the memory of its live lanes and no other. */
#include "codegen/cpu/emitter.h"
#include "ir/loop/index.h"

enum { AVX_BYTES = 32 };

LLVMValueRef advance(Emitter *e, LLVMTypeRef type, LLVMValueRef pointer, LLVMValueRef count) {
    if (count == LLVMConstNull(e->int64))
        return pointer;
    return LLVMBuildGEP2(e->builder, type, pointer, &count, 1, "");
}

static LLVMTypeRef element_type(Emitter *e, const Inst *access) {
    return register_type(e, access->dtype == FRIT_BOOL ? FRIT_UINT8 : access->dtype, 1);
}

static bool is_consecutive(const Inst *access) {
    return access->operands[1]->lanes == 1;
}

/* Accesses that differ only in `number` share one address, and add a displacement to it. */
static LLVMValueRef first_address(Emitter *e, const Inst *access) {
    LLVMTypeRef element = element_type(e, access);
    LLVMValueRef pointer = value_of(e, access->operands[0], 1);
    const Inst *index = access->operands[1];
    LLVMValueRef *shared = &e->emitted[index->id].address;
    if (!is_in_current_block(e, *shared) || !LLVMIsAGetElementPtrInst(*shared) ||
        LLVMGetOperand(*shared, 0) != pointer ||
        LLVMGetOperand(*shared, 1) != value_of(e, index, 1) ||
        LLVMGetGEPSourceElementType(*shared) != element)
        *shared = advance(e, element, pointer, value_of(e, index, 1));
    return advance(e, element, *shared, constant_int(e->int64, access->number));
}

static LLVMValueRef lane_addresses(Emitter *e, const Inst *access) {
    LLVMTypeRef element = element_type(e, access);
    LLVMValueRef base = advance(e, element, value_of(e, access->operands[0], 1),
                                constant_int(e->int64, access->number));
    return advance(e, element, base, index_operand(e, access, 1, fits_int32(access->operands[1])));
}

/* Whether to move the lanes one at a time, at displacements from one address, as for a column of a
 * row-major matrix. That takes a third of the instructions that LLVM expands a gather or scatter
 * to. AVX-512 has real ones, which are about as fast and much shorter. */
static bool is_scalarised(Emitter *e, const Inst *access) {
    bool in_hardware = dtype_size(access->dtype) >= 4 && target_has(e->target, "+avx512f");
    return !in_hardware && !is_consecutive(access) && lane_stride(access->operands[1]) != 0;
}

static void strided_addresses(Emitter *e, const Inst *access, LLVMValueRef addresses[MAX_LANES]) {
    LLVMTypeRef element = element_type(e, access);
    const Inst *index = access->operands[1];
    LLVMValueRef base =
        advance(e, element, value_of(e, access->operands[0], 1), scalar_terms(e, index));
    int64_t stride = lane_stride(index);
    for (int i = 0; i < access->lanes; i++)
        addresses[i] =
            advance(e, element, base, constant_int(e->int64, access->number + i * stride));
}

static LLVMValueRef load_strided(Emitter *e, const Inst *inst) {
    LLVMTypeRef element = element_type(e, inst);
    LLVMValueRef addresses[MAX_LANES];
    strided_addresses(e, inst, addresses);
    LLVMValueRef vector = LLVMConstNull(vector_type(element, width_of(inst->lanes)));
    for (int i = 0; i < inst->lanes; i++)
        vector = LLVMBuildInsertElement(e->builder, vector,
                                        LLVMBuildLoad2(e->builder, element, addresses[i], ""),
                                        constant_int(e->int32, i), "");
    return vector;
}

static void store_strided(Emitter *e, const Inst *inst, LLVMValueRef elements) {
    LLVMValueRef addresses[MAX_LANES];
    strided_addresses(e, inst, addresses);
    for (int i = 0; i < inst->lanes; i++)
        LLVMBuildStore(e->builder, take_lanes(e, elements, i, 1), addresses[i]);
}

static LLVMValueRef live_lanes(Emitter *e, const Inst *access) {
    return lane_mask(e, access->lanes, width_of(access->lanes));
}

/* Whether to leave out the spare lanes with a mask, given that the target has fast ones. AVX2 has
 * none for elements under 32 bits. */
static bool wants_mask(Emitter *e, const Inst *access) {
    return access->lanes < width_of(access->lanes) &&
           (dtype_size(access->dtype) >= 4 || target_has(e->target, "+avx512bw"));
}

/* Calls a masked load, store, gather or scatter. Before LLVM 22 these have a fourth argument, the
 * alignment, which follows the address. */
static LLVMValueRef call_masked(Emitter *e, const char *name, const Inst *access,
                                LLVMValueRef address, LLVMValueRef mask, LLVMValueRef data) {
    LLVMValueRef function =
        intrinsic(e, name, (LLVMTypeRef[]){LLVMTypeOf(data), LLVMTypeOf(address)}, 2);
    LLVMValueRef arguments[4];
    int count = 0;
    if (access->kind == INST_STORE)
        arguments[count++] = data;
    arguments[count++] = address;
    if (LLVMCountParams(function) == 4)
        arguments[count++] = constant_int(e->int32, dtype_size(access->dtype));
    arguments[count++] = mask;
    if (access->kind == INST_LOAD)
        arguments[count] = data; /* what the other lanes give */
    return call(e, function, arguments);
}

static LLVMValueRef load_masked(Emitter *e, const char *name, const Inst *inst,
                                LLVMValueRef address, LLVMValueRef mask) {
    LLVMTypeRef type = vector_type(element_type(e, inst), width_of(inst->lanes));
    return call_masked(e, name, inst, address, mask, LLVMConstNull(type));
}

static bool is_stored_back(const Inst *load) {
    VEC_EACH (inst, load->block->insts)
        if ((*inst)->kind == INST_STORE && (*inst)->operands[0] == load->operands[0] &&
            (*inst)->operands[1] == load->operands[1] && (*inst)->number == load->number)
            return true;
    return false;
}

/* Without masked stores, a vector of 3 lanes is stored in pieces, of 2 and 1. A scatter-add to rows
 * of 3 may load the same row next, and a masked load would stall, as it cannot be forwarded from
 * two stores. Loads of the same pieces can, and two of them cost little more than the mask. */
static bool reloads_split_store(Emitter *e, const Inst *load) {
    return !e->target->has_masked_stores && __builtin_popcount((unsigned)load->lanes) <= 2 &&
           is_stored_back(load);
}

static LLVMValueRef load_consecutive(Emitter *e, const Inst *inst, LLVMValueRef address) {
    if (e->target->has_masked_loads && wants_mask(e, inst) && !reloads_split_store(e, inst))
        return load_masked(e, "llvm.masked.load", inst, address, live_lanes(e, inst));
    LLVMValueRef exact =
        LLVMBuildLoad2(e->builder, vector_type(element_type(e, inst), inst->lanes), address, "");
    LLVMSetAlignment(exact, (unsigned)dtype_size(inst->dtype));
    return take_lanes(e, exact, 0, width_of(inst->lanes));
}

/* Lanes that lie close together in a known pattern, as in x[::2] or x[::-1], are one consecutive
 * load and a shuffle, in place of a gather. NULL if they do not. */
static LLVMValueRef load_and_shuffle(Emitter *e, const Inst *inst) {
    const Inst *index = inst->operands[1];
    int64_t offsets[MAX_LANES];
    if (!index_lane_offsets(index, offsets))
        return NULL;
    Range reach = {offsets[0], offsets[0]};
    for (int lane = 1; lane < inst->lanes; lane++)
        reach = (Range){min64(reach.low, offsets[lane]), max64(reach.high, offsets[lane])};
    if (reach.high - reach.low >= min64(MAX_LANES, NEARBY_STRIDE * inst->lanes))
        return NULL;

    LLVMTypeRef element = element_type(e, inst);
    LLVMValueRef address = value_of(e, inst->operands[0], 1);
    if (index->kind == INST_AFFINE)
        address = advance(e, element, address, scalar_terms(e, index));
    address = advance(e, element, address, constant_int(e->int64, inst->number + reach.low));
    Inst span = *inst;
    span.lanes = (int)(reach.high - reach.low + 1);
    LLVMValueRef elements = load_consecutive(e, &span, address);
    int picks[MAX_LANES] = {0};
    for (int lane = 0; lane < inst->lanes; lane++)
        picks[lane] = (int)(offsets[lane] - reach.low);
    return span.lanes > 1 ? shuffle(e, elements, elements, picks, width_of(inst->lanes)) : NULL;
}

/* What a load reads when its guard is false, to do without a branch. */
static LLVMValueRef zeros(Emitter *e) {
    static const char name[] = "guard.zeros";
    LLVMValueRef global = LLVMGetNamedGlobal(e->module, name);
    if (global)
        return global;
    LLVMTypeRef type = LLVMArrayType(e->int64, MAX_LANES);
    global = LLVMAddGlobal(e->module, type, name);
    LLVMSetInitializer(global, LLVMConstNull(type));
    LLVMSetGlobalConstant(global, true);
    LLVMSetLinkage(global, LLVMPrivateLinkage);
    return global;
}

/* A masked load with no live lane, as in wide padding, may lie far outside its array. Where nothing
 * is mapped, x86 then takes a hundred times as long, so such a load is pointed at the zeros. */
static LLVMValueRef guarded_address(Emitter *e, const Inst *load, LLVMValueRef mask) {
    enum { FAR = 1 << 12 }; /* elements outside the array */
    Range present = load->operands[0]->range;
    Range wanted = load->operands[1]->range;
    if ((double)wanted.low + (double)(load->number + FAR) > (double)present.low &&
        (double)wanted.high + (double)(load->number - FAR) < (double)present.high)
        return first_address(e, load);
    LLVMTypeRef type = LLVMIntTypeInContext(e->context, (unsigned)width_of(load->lanes));
    LLVMValueRef bits = LLVMBuildBitCast(e->builder, mask, type, "");
    return choose(e, LLVMBuildIsNotNull(e->builder, bits, ""), first_address(e, load), zeros(e));
}

/* Lanes `first` to `first + width` of a guarded load, split into AVX registers. `signs` is the
 * mask, sign-extended to the width of an element. */
static LLVMValueRef load_by_registers(Emitter *e, const Inst *load, LLVMValueRef address,
                                      LLVMValueRef signs, int first, int width) {
    if (width * dtype_size(load->dtype) > AVX_BYTES) {
        int picks[MAX_LANES];
        for (int lane = 0; lane < width; lane++)
            picks[lane] = lane;
        LLVMValueRef low = load_by_registers(e, load, address, signs, first, width / 2);
        return shuffle(e, low,
                       load_by_registers(e, load, address, signs, first + width / 2, width / 2),
                       picks, width);
    }
    Inst part = *load;
    part.lanes = width;
    signs = take_lanes(e, signs, first, width);
    LLVMValueRef mask =
        LLVMBuildICmp(e->builder, LLVMIntSLT, signs, LLVMConstNull(LLVMTypeOf(signs)), "");
    if (!is_consecutive(load))
        return load_masked(e, "llvm.masked.gather", &part, take_lanes(e, address, first, width),
                           mask);
    address = advance(e, element_type(e, load), address, constant_int(e->int64, first));
    return load_masked(e, "llvm.masked.load", &part, address, mask);
}

/* On AVX without mask registers, LLVM 19 must not be left to split a mask that is partly constant:
 * it may drop the mask from a part with no live lane, or abort. */
static LLVMValueRef load_guarded(Emitter *e, const Inst *load, LLVMValueRef mask) {
    int size = dtype_size(load->dtype);
    int width = width_of(load->lanes);
    LLVMValueRef address =
        is_consecutive(load) ? guarded_address(e, load, mask) : lane_addresses(e, load);
    if (size < 4 || width * size <= AVX_BYTES || !target_has(e->target, "+avx") ||
        target_has(e->target, "+avx512f"))
        return load_masked(e, is_consecutive(load) ? "llvm.masked.load" : "llvm.masked.gather",
                           load, address, mask);
    LLVMTypeRef type = register_type(e, dtype_with(KIND_SIGNED, size), width);
    return load_by_registers(e, load, address, LLVMBuildSExt(e->builder, mask, type, ""), 0, width);
}

static LLVMValueRef load_elements(Emitter *e, const Inst *inst) {
    const Inst *guard = load_guard(inst);
    if (is_consecutive(inst) && (!guard || guard->lanes == 1)) {
        LLVMValueRef address = first_address(e, inst);
        if (guard)
            address = choose(e, value_of(e, guard, 1), address, zeros(e));
        return load_consecutive(e, inst, address);
    }
    LLVMValueRef shuffled = guard ? NULL : load_and_shuffle(e, inst);
    if (shuffled)
        return shuffled;
    if (is_scalarised(e, inst) && !guard)
        return load_strided(e, inst);
    LLVMValueRef mask = live_lanes(e, inst);
    if (guard)
        return load_guarded(e, inst, LLVMBuildAnd(e->builder, operand(e, inst, 2), mask, ""));
    return load_masked(e, "llvm.masked.gather", inst, lane_addresses(e, inst), mask);
}

LLVMValueRef emit_load(Emitter *e, const Inst *inst) {
    LLVMValueRef elements = load_elements(e, inst);
    return inst->dtype == FRIT_BOOL ? LLVMBuildIsNotNull(e->builder, elements, "") : elements;
}

static void store_consecutive(Emitter *e, const Inst *inst, LLVMValueRef elements) {
    LLVMValueRef address = first_address(e, inst);
    if (e->target->has_masked_stores && wants_mask(e, inst)) {
        call_masked(e, "llvm.masked.store", inst, address, live_lanes(e, inst), elements);
        return;
    }
    LLVMValueRef exact = take_lanes(e, elements, 0, inst->lanes);
    LLVMSetAlignment(LLVMBuildStore(e->builder, exact, address), (unsigned)dtype_size(inst->dtype));
}

void emit_store(Emitter *e, const Inst *inst) {
    LLVMValueRef elements = operand(e, inst, 2);
    if (inst->dtype == FRIT_BOOL)
        elements =
            LLVMBuildZExt(e->builder, elements, register_type(e, FRIT_UINT8, inst->lanes), "");
    if (is_consecutive(inst))
        store_consecutive(e, inst, elements);
    else if (is_scalarised(e, inst))
        store_strided(e, inst, elements);
    else
        call_masked(e, "llvm.masked.scatter", inst, lane_addresses(e, inst), live_lanes(e, inst),
                    elements);
}

LLVMValueRef emit_prefetch(Emitter *e, const Inst *inst) {
    enum { FOR_READING = 0, FOR_WRITING = 1, INTO_EVERY_LEVEL = 3, OF_DATA = 1 };
    LLVMValueRef arguments[] = {
        first_address(e, inst),
        constant_int(e->int32, inst->read_only ? FOR_READING : FOR_WRITING),
        constant_int(e->int32, INTO_EVERY_LEVEL),
        constant_int(e->int32, OF_DATA),
    };
    return call(e, intrinsic(e, "llvm.prefetch", &e->pointer, 1), arguments);
}
