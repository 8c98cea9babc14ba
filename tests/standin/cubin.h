/* How PTX travels from the stand-in NVRTC to the stand-in driver: as text after the real CUBIN, at
 * an offset that is kept in the padding of the ELF identification. So it survives a disk cache. */
#ifndef FRIT_TESTS_STANDIN_CUBIN_H
#define FRIT_TESTS_STANDIN_CUBIN_H

enum { PTX_OFFSET_AT = 12 }; /* a uint32_t */

#endif
