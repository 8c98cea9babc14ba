/* What the parts of the stand-in driver share. */
#ifndef FRIT_TESTS_STANDIN_DRIVER_H
#define FRIT_TESTS_STANDIN_DRIVER_H

#include "common.h"

#include <cuda.h>

enum { MAX_DEVICES = 8 };

/* context.c */

typedef enum Rule {
    NEEDS_CONTEXT = 1,
    CREATES = 2,        /* the setting fail_call counts it */
    BREAKS_CAPTURE = 4, /* it is not allowed during a capture */
    WAITS = 8,
} Rule;

/* Takes the lock, even if it then finds that the call must fail. */
CUresult enter(const char *call, Rule rules);
void leave_call(const CUresult *entered);

/* Begins every call of the driver, and holds the lock until that returns. */
#define ENTER(rules)                                                                \
    __attribute__((cleanup(leave_call))) CUresult entered = enter(__func__, rules); \
    if (entered)                                                                    \
    return entered

/* Reports a fault of the present call, and returns `result`. */
CUresult refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* What every call returns once work has failed on a device. */
extern CUresult sticky_error;

/* That of the current context, or -1. */
int current_device(void);

/* Every handle starts with this. It is never freed, so that a stale one can be recognised. */
typedef struct Handle {
    const char *kind; /* NULL once it is destroyed */
    int device;
} Handle;

void *handle_new(const char *kind, size_t bytes);
/* Refuses anything but a live handle of that kind. */
CUresult check_handle(const void *handle, const char *kind);

/* device.c */

bool is_device(int device);
int architecture_of(int device);
int multiprocessors_of(int device);
int most_shared_bytes(int device);

/* stream.c */

/* Something for a device to do later. `run` reports its fault, and returns false. */
typedef struct Work {
    bool (*run)(void *data, int device);
    void *data; /* owned, and free of owning pointers */
    size_t bytes;
} Work;

typedef LIST(Work) WorkList;

struct CUstream_st {
    Handle handle;
    bool blocking; /* it takes turns with the legacy stream */
    WorkList queue;
    int next;             /* in `queue` */
    int64_t issued, done; /* since it was made */
    int queries;          /* since work last ran */
    CUgraph capture;
};

/* Turns the special handles into streams of the current context, and refuses any other stream that
 * is not of that context. */
CUresult resolve_stream(CUstream *stream);
/* Queues or captures the work, whose data it takes even on failure. */
CUresult issue(CUstream stream, Work work);
/* Runs the device's work, or that of all devices for -1. */
CUresult finish_device(int device);

/* graph.c */

CUresult capture_work(CUgraph graph, Work work);
/* Refuses the present call, and spoils the capture. */
CUresult break_capture(CUgraph graph);
/* A capture whose mode forbids this thread's unsafe calls, or NULL. */
CUgraph forbidding_capture(void);

/* kernel.c */

/* Checks a launch, and copies its parameters. */
CUresult kernel_work(const CUDA_KERNEL_NODE_PARAMS *call, int device, Work *work);
bool is_kernel_work(const Work *work);

/* memory.c */

/* Addresses that no other memory has had, and that the host cannot use. */
uint64_t claim_addresses(uint64_t bytes, uint64_t alignment);
/* Memory for a module's variables, which is not counted. */
void add_module_data(uint64_t address, const void *data, size_t bytes);
void remove_module_data(uint64_t address);
bool is_pinned(const void *memory);

/* copy.c */

/* Moves bytes between the host and what `device` can reach, or reports a fault. */
bool read_device(int device, void *to, uint64_t from, size_t bytes);
bool write_device(int device, uint64_t to, const void *from, size_t bytes);
bool fill_device(int device, uint64_t to, int byte, size_t bytes);

#endif
