/* Discrete Fourier transforms, with the meanings of numpy.fft, for any length in n log n.
 *
 * Ownership, errors and threads are as in frit/ops.h. */
#ifndef FRIT_FFT_H
#define FRIT_FFT_H

#include <frit/ops.h>

/* Which of a transform and its inverse is divided by the number of points. With FRIT_FFT_ORTHO,
 * both are divided by its square root. */
typedef enum frit_fft_norm { FRIT_FFT_BACKWARD, FRIT_FFT_ORTHO, FRIT_FFT_FORWARD } frit_fft_norm;

/* Each transforms along all of `axes`. `lengths` has the points of the signal along each of them,
 * and `x` is cut, or filled out with zeros, to suit. With FRIT_SCALAR for lengths, all of `x` is
 * used. With lengths, FRIT_ALL_AXES stands for as many of the last axes. Floats of 16 bits become
 * float32, and integers weak floats. */
FRIT_API frit_value *frit_fft(frit_value *x, frit_shape lengths, frit_axes axes,
                              frit_fft_norm norm);
FRIT_API frit_value *frit_ifft(frit_value *x, frit_shape lengths, frit_axes axes,
                               frit_fft_norm norm);

/* Of a real signal, whose spectrum has only the first n / 2 + 1 frequencies along the last of
 * `axes`. Without lengths, the inverse takes n to be even. */
FRIT_API frit_value *frit_rfft(frit_value *x, frit_shape lengths, frit_axes axes,
                               frit_fft_norm norm);
FRIT_API frit_value *frit_irfft(frit_value *x, frit_shape lengths, frit_axes axes,
                                frit_fft_norm norm);

/* The same with the roles swapped: the spectrum is real, and the signal is halved. */
FRIT_API frit_value *frit_hfft(frit_value *x, frit_shape lengths, frit_axes axes,
                               frit_fft_norm norm);
FRIT_API frit_value *frit_ihfft(frit_value *x, frit_shape lengths, frit_axes axes,
                                frit_fft_norm norm);

/* The frequencies of frit_fft and of frit_rfft, for n samples that are the scalar `spacing` apart.
 * `dtype` is a float type. */
FRIT_API frit_value *frit_fftfreq(int64_t n, frit_value *spacing, frit_dtype dtype);
FRIT_API frit_value *frit_rfftfreq(int64_t n, frit_value *spacing, frit_dtype dtype);

/* Rolls frequency 0 to the middle of each of `axes`, and back. */
FRIT_API frit_value *frit_fftshift(frit_value *x, frit_axes axes);
FRIT_API frit_value *frit_ifftshift(frit_value *x, frit_axes axes);

#endif
