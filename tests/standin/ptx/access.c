/* Loads, stores, atomics and fences, each checked for bounds, alignment and races. */
#include "ptx/races.h"

#include <inttypes.h>
#include <string.h>

/* A generic address of a variable is its own address plus one of these. */
#define SHARED_BASE (UINT64_C(1) << 60)
#define PRIVATE_BASE (UINT64_C(2) << 60)

enum { ATOMIC_ADD, AND, OR, XOR, MIN, MAX, INC, DEC, EXCH, CAS, NO_RESULT = 16 };

typedef struct Place {
    char *host;       /* NULL after a fault */
    uint64_t address; /* generic */
    Modifier space;   /* GLOBAL, SHARED or LOCAL */
} Place;

static uint64_t base_of(uint32_t modifiers) {
    return modifiers & SHARED ? SHARED_BASE : modifiers & (LOCAL | PARAMETER) ? PRIVATE_BASE : 0;
}

static char *storage_of(const Thread *thread, const Variable *variable) {
    const Block *block = thread->block;
    if (variable->dynamic)
        return block->shared + block->launch->kernel->extent.shared_bytes;
    return variable->offset + (variable->space == SHARED  ? block->shared
                               : variable->space == LOCAL ? thread->locals
                                                          : block->launch->parameters);
}

static char *locate_variable(Thread *thread, const VariableList *list, uint64_t address,
                             uint64_t bytes) {
    uint64_t number = (address >> WINDOW_BITS) - 1;
    uint64_t offset = address % (1 << WINDOW_BITS);
    if (number >= (uint64_t)list->count) {
        thread_fault(thread, "0x%" PRIx64 " is out of bounds of every variable", address);
        return NULL;
    }
    const Variable *variable = &list->items[number];
    uint64_t size =
        variable->dynamic ? thread->block->launch->dynamic_shared_bytes : variable->bytes;
    if (offset + bytes <= size && bytes <= variable->alignment)
        return storage_of(thread, variable) + offset;
    thread_fault(thread, "%s: offset %" PRIu64 " of %.*s, of %" PRIu64 " bytes aligned to %" PRIu64,
                 offset + bytes > size ? "out of bounds" : "may be misaligned", offset,
                 variable->name.length, variable->name.chars, size, variable->alignment);
    return NULL;
}

static char *locate_global(Thread *thread, uint64_t address, uint64_t bytes, bool write) {
    Block *block = thread->block;
    if (block->launch->starts_early && !thread->has_awaited_launch) {
        thread_fault(thread, "the access races with the kernel before, which was not waited for");
        return NULL;
    }
    size_t hash = (uintptr_t)thread->current / sizeof(Instruction) % CACHED_SPANS;
    Span *span = &block->spans[write][hash];
    if (address - span->start >= span->bytes || address + bytes - span->start > span->bytes) {
        const char *reason = find_span(block->launch->device, address, write, span);
        if (!reason && address + bytes - span->start > span->bytes)
            reason = "is out of bounds in its last bytes";
        if (reason) {
            thread_fault(thread, "0x%" PRIx64 " %s", address, reason);
            return NULL;
        }
    }
    *(write ? &counts.bytes_stored : &counts.bytes_loaded) += (int64_t)bytes;
    return span->host + (address - span->start);
}

static Place locate(Thread *thread, const Instruction *in, int position, bool write) {
    const Module *module = thread->block->launch->module;
    uint64_t bytes = (uint64_t)in->lanes * in->type.bits / 8;
    uint64_t address = get(thread, in, position);
    if (in->modifiers & SHARED)
        address = (uint32_t)address;
    Place place = {.address = address + base_of(in->modifiers), .space = GLOBAL};
    uint64_t base = in->modifiers & SPACE ? base_of(in->modifiers) : address >> 60 << 60;
    if (address & (bytes - 1)) {
        thread_fault(thread, "0x%" PRIx64 " is misaligned for %" PRIu64 " bytes", address, bytes);
    } else if (base == SHARED_BASE) {
        place.space = SHARED;
        place.host = locate_variable(thread, &module->shareds, place.address - base, bytes);
    } else if (base == PRIVATE_BASE) {
        place.space = LOCAL;
        place.host = locate_variable(thread, &module->privates, place.address - base, bytes);
    } else {
        place.host = locate_global(thread, address, bytes, write);
    }
    return place;
}

static void check_races(Thread *thread, const Instruction *in, const Place *place, Access access) {
    if (place->space == LOCAL || !settings.races)
        return;
    /* A volatile read is no race itself, but still needs the fence that publishes the data. */
    if (in->modifiers & COHERENT && !(access == READS && thread->block->history.acquired))
        return;
    const char *race = races_check(thread, place->address, in->lanes * in->type.bits / 8, access,
                                   place->space == SHARED);
    if (race)
        thread_fault(thread, "%s, in %s memory at 0x%" PRIx64, race,
                     place->space == SHARED ? "shared" : "global", place->address);
}

/* Constant sizes let the compiler inline each copy. */
static void copy_element(void *to, const void *from, int bits) {
    if (bits == 32)
        memcpy(to, from, 4);
    else if (bits == 64)
        memcpy(to, from, 8);
    else if (bits == 16)
        memcpy(to, from, 2);
    else
        memcpy(to, from, 1);
}

static uint64_t read_element(const char *from, DataType type) {
    uint64_t value = 0;
    copy_element(&value, from, type.bits);
    return extend(type, value);
}

static void load(Thread *thread, const Instruction *in) {
    Place place = locate(thread, in, in->lanes, false);
    if (!place.host)
        return;
    check_races(thread, in, &place, in->modifiers & READ_ONLY ? READS_STALE : READS);
    for (int i = 0; i < in->lanes; i++)
        put(thread, in, i, read_element(place.host + i * in->type.bits / 8, in->type));
    if (in->modifiers & COHERENT && place.space == GLOBAL && thread->state == RUNNING &&
        thread->block->launch->is_cooperative) {
        thread->block->history.poll = races_tick();
        thread->state = HAS_POLLED;
    }
}

static void store(Thread *thread, const Instruction *in) {
    Place place = locate(thread, in, 0, true);
    if (!place.host)
        return;
    bool changes = false;
    for (int i = 0; i < in->lanes; i++) {
        char *element = place.host + i * in->type.bits / 8;
        uint64_t value = get_integer(thread, in, 1 + i);
        changes |= value != read_element(element, in->type);
        copy_element(element, &value, in->type.bits);
    }
    check_races(thread, in, &place, changes ? WRITES : REWRITES);
}

static void fence(Thread *thread, const Instruction *in) {
    (void)in;
    History *history = &thread->block->history;
    history->fence = races_tick();
    if (history->poll > history->acquired)
        history->acquired = history->poll;
}

static uint64_t combine(const Instruction *in, uint64_t old, uint64_t a, uint64_t b) {
    switch (in->variant & ~NO_RESULT) {
    case ATOMIC_ADD:
        return in->type.kind == FLOAT ? add_float_bits(in->type, old, a) : old + a;
    case AND:
        return old & a;
    case OR:
        return old | a;
    case XOR:
        return old ^ a;
    case MIN:
        return integer_less(in->type, a, old) ? a : old;
    case MAX:
        return integer_less(in->type, old, a) ? a : old;
    case INC:
        return old >= a ? 0 : old + 1;
    case DEC:
        return old == 0 || old > a ? a : old - 1;
    case EXCH:
        return a;
    default:
        return old == a ? b : old;
    }
}

static void atomic(Thread *thread, const Instruction *in) {
    int at = in->variant & NO_RESULT ? 0 : 1;
    Place place = locate(thread, in, at, true);
    if (!place.host)
        return;
    if (in->modifiers & RELEASE)
        fence(thread, in);
    if (place.space == GLOBAL)
        races_note_atomic(thread->block);
    uint64_t old = read_element(place.host, in->type);
    uint64_t value =
        combine(in, old, get_integer(thread, in, at + 1), get_integer(thread, in, at + 2));
    copy_element(place.host, &value, in->type.bits);
    if (at)
        put(thread, in, 0, old);
}

static void to_generic(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get_integer(thread, in, 1) + base_of(in->modifiers));
}

static void from_generic(Thread *thread, const Instruction *in) {
    put(thread, in, 0, get_integer(thread, in, 1) - base_of(in->modifiers));
}

void copy_variable(Thread *thread, uint64_t to, uint64_t from) {
    const VariableList *list = &thread->block->launch->module->privates;
    const Variable *target = &list->items[(to >> WINDOW_BITS) - 1];
    const Variable *source = &list->items[(from >> WINDOW_BITS) - 1];
    memcpy(storage_of(thread, target), storage_of(thread, source), target->bytes);
}

enum {
    DATA = BITS | INTEGER | FLOAT,
    MOVES = SPACE | VECTOR | COHERENT | HINT,
    ATOMICS = GLOBAL | SHARED | COHERENT | RELEASE | HINT,
};

/* clang-format off */
const Opcode memory_opcodes[] = {
    {"ld",        DATA,            2, MOVES | READ_ONLY, load, 0},
    {"ldu",       DATA,            2, MOVES,   load, 0},
    {"st",        DATA,            2, MOVES,   store, 0},
    {"cvta",      UNSIGNED,        2, SPACE,   to_generic, 0},
    {"cvta.to",   UNSIGNED,        2, SPACE,   from_generic, 0},
    {"membar",    0,               0, HINT,    fence, 0},
    {"fence",     0,               0, ATOMICS, fence, 0},
    {"atom.add",  INTEGER | FLOAT, 3, ATOMICS, atomic, ATOMIC_ADD},
    {"atom.and",  BITS,            3, ATOMICS, atomic, AND},
    {"atom.or",   BITS,            3, ATOMICS, atomic, OR},
    {"atom.xor",  BITS,            3, ATOMICS, atomic, XOR},
    {"atom.min",  INTEGER,         3, ATOMICS, atomic, MIN},
    {"atom.max",  INTEGER,         3, ATOMICS, atomic, MAX},
    {"atom.inc",  UNSIGNED,        3, ATOMICS, atomic, INC},
    {"atom.dec",  UNSIGNED,        3, ATOMICS, atomic, DEC},
    {"atom.exch", BITS,            3, ATOMICS, atomic, EXCH},
    {"atom.cas",  BITS,            4, ATOMICS, atomic, CAS},
    {"red.add",   INTEGER | FLOAT, 2, ATOMICS, atomic, ATOMIC_ADD | NO_RESULT},
    {"red.and",   BITS,            2, ATOMICS, atomic, AND | NO_RESULT},
    {"red.or",    BITS,            2, ATOMICS, atomic, OR | NO_RESULT},
    {"red.min",   INTEGER,         2, ATOMICS, atomic, MIN | NO_RESULT},
    {"red.max",   INTEGER,         2, ATOMICS, atomic, MAX | NO_RESULT},
    {0},
};
/* clang-format on */
