/* A stand-in for NVIDIA's driver, for tests on machines without a GPU.
 *
 * The target `standin` puts three libraries in the build's tests/standin/. A program finds them,
 * unchanged, when that folder is first in LD_LIBRARY_PATH. Tests in a folder named cuda link them.
 *
 *     libnvrtc      forwards to the real NVRTC, and appends each CUBIN's PTX to that CUBIN
 *     libcuda.so.1  keeps the driver's rules, and interprets the PTX of the CUBINs it is given
 *     libcublasLt   computes what cuBLASLt's manual says, in the order of the stream
 *
 * A fault is anything that the real driver refuses as misuse, or that would go wrong on a GPU now
 * and then. It is printed and counted, and the call returns an error. After a kernel's fault every
 * call fails, as on a GPU. Running out of memory is no fault.
 *
 * libcuda.so.1 exports the functions below, which take only strings and integers so that any
 * language can call them. */
#ifndef FRIT_TESTS_STANDIN_H
#define FRIT_TESTS_STANDIN_H

#include <stdint.h>

/* Changes a setting, and returns 0 if there is one of that name. Each starts from the variable
 * STANDIN_<NAME>, in capitals, or else from the value given here.
 *
 *     devices          3      sm_90, sm_75 and the toolkit's newest; with 0, cuInit fails
 *     architecture     0      such as 80: that of every device
 *     driver_version   the toolkit's, as cuDriverGetVersion gives it
 *     memory           4 GiB  the bytes of each device
 *     multiprocessors  0      of every device; with 0, 40 of an sm_75 and 132 of any other
 *     cooperative      1      whether devices have cooperative launches
 *     virtual_memory   1      whether devices have cuMemCreate and its relatives
 *     cublas           1      with 0, cublasLtCreate fails
 *     fail_allocation  0      with n, the nth allocation of device memory from now on fails
 *     fail_call        0      with n, the nth call from now on that creates anything fails
 *     reverse          0      runs blocks and threads from last to first; 2 alternates by launch
 *     races            1      looks for data races between threads
 *     watchdog         2^35   the instructions after which a kernel is taken to be stuck
 *     patience         2      queries of an unfinished stream or event before its work is run
 *     quiet            0      does not print faults
 *     trace            0      prints every call and kernel */
int standin_set(const char *name, int64_t value);

/* A count since the process began, over all devices, or -1 if there is none of that name.
 *
 *     faults
 *     launches, graph_launches, instantiations   calls, not counting launches that are captured
 *     kernels, matmuls, instructions             what has run, in graphs or not
 *     waits                                      calls that may block on the device
 *     allocations, host_allocations              calls that gave device or pinned memory
 *     bytes_allocated                            device memory held now
 *     bytes_to_device, bytes_to_host, bytes_on_device   copied
 *     bytes_loaded, bytes_stored                 of global memory, by kernels
 *     modules, streams, events, graphs           alive now */
int64_t standin_count(const char *name);

/* The first fault since the last call of standin_forgive, or "". */
const char *standin_fault(void);

/* Drops the work behind a fault and forgets the faults so far, so that calls work again. */
void standin_forgive(void);

/* Runs all the work that has been issued, without counting a wait. */
void standin_finish(void);

/* Declares that nothing may touch these bytes of device memory, until standin_allow. This finds an
 * overrun from one part of a pool into the next. */
void standin_forbid(uint64_t address, uint64_t bytes);
void standin_allow(void);

#endif
