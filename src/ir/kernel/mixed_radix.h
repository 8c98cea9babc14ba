/* Analyses how an index of a kernel's body moves along one axis of the domain.
 *
 * One axis may stand for several of an array's, as the rows of a convolution's dot stand for
 * images, heights and widths. Its position is then a mixed-radix index, which quotients and
 * remainders take apart, and the array's index is linear in each digit. */
#ifndef FRIT_IR_KERNEL_MIXED_RADIX_H
#define FRIT_IR_KERNEL_MIXED_RADIX_H

#include "ir/kernel/kernel.h"

/* The index moves by `stride` for each step of position / unit % size. */
typedef struct Digit {
    int64_t unit, size, stride;
} Digit;

/* The longest aligned runs of the axis within which the index is linear: their size and stride.
 * The size is 0 if the index is not a sum of digits. */
Digit kernel_lowest_digit(const Kernel *kernel, const Inst *index, int axis);

/* Cut the axis into `parts` equal ranges, and likewise each `period` elements of the buffer. Then
 * an access from one range touches only the same range of the buffer. So it does for any divisor of
 * `parts` too. Both are 0 if there is no such cut. For x[i, j] of a [64, 10] array, it is {640, 64}
 * along i, and {10, 10} along j. */
typedef struct RowMap {
    int64_t period, parts;
} RowMap;

RowMap kernel_row_map(const Kernel *kernel, const Access *access, int axis);

#endif
