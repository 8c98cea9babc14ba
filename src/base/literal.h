/* Elements as text that reads back to the same bits, whatever the locale and the float mode.
 *
 * A bool is "true" or "false". A float is as in C, or "inf", or "nan", with either sign; any NaN
 * but the usual one has its fraction too, as in "nan.0x1". */
#ifndef FRIT_BASE_LITERAL_H
#define FRIT_BASE_LITERAL_H

#include "base/dtype.h"

ScalarText literal_text(frit_dtype dtype, Scalar scalar);

/* False if the text is not one value of the type. A float is rounded, but may not overflow. */
bool literal_parse(frit_dtype dtype, const char *text, Scalar *scalar);

#endif
