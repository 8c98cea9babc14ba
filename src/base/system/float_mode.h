/* The calling thread's floating-point state. */
#ifndef FRIT_BASE_SYSTEM_FLOAT_MODE_H
#define FRIT_BASE_SYSTEM_FLOAT_MODE_H

#include <stdbool.h>
#include <stdint.h>

typedef struct FloatMode {
    uint64_t control;
    uint64_t flags;
} FloatMode;

/* float_mode_enter sets rounding to nearest with no traps, flushing subnormals or not, and returns
 * the state that float_mode_restore puts back, exception flags included. */
#if defined(__x86_64__)

static inline void float_mode_restore(FloatMode mode) {
    uint32_t control = (uint32_t)mode.control;
    __asm__ volatile("ldmxcsr %0" : : "m"(control) : "memory");
}

static inline FloatMode float_mode_enter(bool flush_subnormals) {
    enum { MASK_TRAPS = 0x1f80, FLUSH_RESULTS = 0x8000, FLUSH_OPERANDS = 0x40 };
    uint32_t saved = 0;
    __asm__ volatile("stmxcsr %0" : "=m"(saved) : : "memory");
    float_mode_restore(
        (FloatMode){MASK_TRAPS | (flush_subnormals ? FLUSH_RESULTS | FLUSH_OPERANDS : 0), 0});
    return (FloatMode){saved, 0};
}

#elif defined(__aarch64__)

static inline void float_mode_restore(FloatMode mode) {
    __asm__ volatile("msr fpcr, %0; msr fpsr, %1"
                     :
                     : "r"(mode.control), "r"(mode.flags)
                     : "memory");
}

static inline FloatMode float_mode_enter(bool flush_subnormals) {
    enum { FLUSH = 1 << 24 };
    FloatMode saved;
    __asm__ volatile("mrs %0, fpcr; mrs %1, fpsr"
                     : "=r"(saved.control), "=r"(saved.flags)
                     :
                     : "memory");
    float_mode_restore((FloatMode){flush_subnormals ? FLUSH : 0, 0});
    return saved;
}

#else
#error "frit runs on x86-64 and AArch64"
#endif

#endif
