/* What the files of the Fourier transform share. Those with an arena need an arena_run on it. */
#ifndef FRIT_IR_ROUTINE_FFT_H
#define FRIT_IR_ROUTINE_FFT_H

#include "ir/graph/graph.h"
#include "native/fft.h"

#define FFT_MOST_POINTS ((int64_t)1 << 40)

/* Points. A call for each row of [100000, 4] would cost more than its arithmetic. */
enum { FFT_LONGEST_UNROLLED = 8 };

/* The points of its signal. */
int64_t fft_length(const Node *fft);

/* The same value from other primitives. */
Node *expand_fft(Arena *arena, const Node *fft);

/* ---- Roots of unity (fft_table.c), each rounded once from long double ---- */

typedef struct Phasor {
    double re, im;
} Phasor;

/* exp(-2 pi i k / n) for each k < n, or their conjugates if the mode is backward. */
Phasor *fft_roots(Arena *arena, int64_t n, int64_t mode);

/* Whether no prime factor of n is greater. */
bool has_factors_up_to(int64_t n, int greatest);
/* The length of Bluestein's convolution for n points. */
int64_t fft_padded_length(int64_t n);
/* Its chirp and its filter, as a table has them. */
Phasor *fft_chirp_and_filter(Arena *arena, int64_t n, int64_t padded, int64_t mode);

/* The table that native/fft.h describes, and how many it has. */
Phasor *fft_table(Arena *arena, const NativeJob *job);
int64_t fft_table_count(const NativeJob *job);

/* A constant of these, or of their parts if the type is real. It may overwrite them. */
Node *build_phasors(Graph *graph, Type type, Phasor *phasors);

#endif
