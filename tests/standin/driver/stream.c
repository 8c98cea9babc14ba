/* Streams and events. Work runs as late as it may: when something waits for it, and then only as
 * much as that wait covers. So a missing wait reads old or poisoned memory. */
#include "driver/driver.h"
#include "standin.h"

#include <stdlib.h>

/* The moment at which a stream has done so much work. */
typedef struct Mark {
    CUstream stream; /* NULL for a moment that has passed */
    int64_t position;
} Mark;

struct CUevent_st {
    Handle handle;
    Mark mark;
};

/* A real queue is bounded too: the host stalls until there is room. */
enum { MOST_QUEUED = 16384 };

static LIST(CUstream) streams;
static CUstream legacy_streams[MAX_DEVICES];
static _Thread_local CUstream thread_streams[MAX_DEVICES];

static Mark end_of(CUstream stream) {
    return (Mark){stream, stream ? stream->issued : 0};
}

static bool has_passed(Mark mark) {
    return !mark.stream || mark.stream->done >= mark.position;
}

/* After a fault, work is dropped. */
static CUresult run_until(Mark mark) {
    for (CUstream stream = mark.stream; !has_passed(mark); stream->done++) {
        Work work = stream->queue.items[stream->next++];
        if (stream->next == stream->queue.count)
            stream->next = stream->queue.count = 0;
        if (!sticky_error && !work.run(work.data, stream->handle.device))
            sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
        free(work.data);
        stream->queries = 0;
    }
    return sticky_error;
}

static CUresult query(Mark mark) {
    if (!has_passed(mark) && mark.stream->queries++ < settings.patience)
        return CUDA_ERROR_NOT_READY;
    return run_until(mark);
}

/* The newest stream goes first, since a missing wait is most often for an older one. */
CUresult finish_device(int device) {
    for (int i = streams.count - 1; i >= 0; i--)
        if (device < 0 || streams.items[i]->handle.device == device)
            (void)run_until(end_of(streams.items[i]));
    return sticky_error;
}

void standin_finish(void) {
    lock_standin();
    (void)finish_device(-1);
    unlock_standin();
}

static CUstream stream_new(bool blocking) {
    CUstream stream = handle_new("stream", sizeof *stream);
    stream->blocking = blocking;
    APPEND(streams, stream);
    return stream;
}

CUresult resolve_stream(CUstream *stream) {
    if (!*stream || *stream == CU_STREAM_LEGACY || *stream == CU_STREAM_PER_THREAD) {
        bool legacy = *stream != CU_STREAM_PER_THREAD;
        CUstream *known = &(legacy ? legacy_streams : thread_streams)[current_device()];
        *stream = *known = *known ? *known : stream_new(!legacy);
    }
    if (check_handle(*stream, "stream"))
        return CUDA_ERROR_INVALID_HANDLE;
    if ((*stream)->handle.device != current_device())
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the stream is of another context");
    return CUDA_SUCCESS;
}

static void enqueue(CUstream stream, Work work) {
    APPEND(stream->queue, work);
    if (++stream->issued - stream->done > MOST_QUEUED)
        (void)run_until(end_of(stream));
}

static bool run_wait(void *mark, int device) {
    (void)device;
    return run_until(*(Mark *)mark) == CUDA_SUCCESS;
}

static void enqueue_wait(CUstream stream, Mark mark) {
    if (!has_passed(mark))
        enqueue(stream, (Work){run_wait, duplicate(&mark, sizeof mark), sizeof mark});
}

/* The legacy stream waits for the blocking streams of its device, and they for it. */
static void take_turns(CUstream stream) {
    CUstream legacy = legacy_streams[stream->handle.device];
    if (stream->blocking)
        enqueue_wait(stream, end_of(legacy));
    for (int i = 0; i < streams.count && stream == legacy; i++)
        if (streams.items[i]->blocking && streams.items[i]->handle.device == stream->handle.device)
            enqueue_wait(stream, end_of(streams.items[i]));
}

CUresult issue(CUstream stream, Work work) {
    CUresult result = resolve_stream(&stream);
    if (result) {
        free(work.data);
        return result;
    }
    if (stream->capture)
        return capture_work(stream->capture, work);
    take_turns(stream);
    enqueue(stream, work);
    return CUDA_SUCCESS;
}

/* For the calls that the stand-in does not let a capture hold. */
static CUresult resolve_uncaptured(CUstream *stream) {
    CUresult result = resolve_stream(stream);
    if (result)
        return result;
    if ((*stream)->capture)
        return break_capture((*stream)->capture);
    take_turns(*stream);
    return CUDA_SUCCESS;
}

CUresult cuStreamCreate(CUstream *stream, unsigned flags) {
    ENTER(NEEDS_CONTEXT | CREATES);
    *stream = stream_new(!(flags & CU_STREAM_NON_BLOCKING));
    counts.streams++;
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(stream, "stream"))
        return CUDA_ERROR_INVALID_HANDLE;
    stream->handle.kind = NULL;
    counts.streams--;
    return CUDA_SUCCESS;
}

CUresult cuStreamSynchronize(CUstream stream) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE | WAITS);
    CUresult result = resolve_uncaptured(&stream);
    return result ? result : run_until(end_of(stream));
}

CUresult cuStreamQuery(CUstream stream) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE);
    CUresult result = resolve_uncaptured(&stream);
    return result ? result : query(end_of(stream));
}

/* This is an error during any capture in the context, whatever its mode or thread. */
CUresult cuCtxSynchronize(void) {
    ENTER(NEEDS_CONTEXT | WAITS);
    for (int i = 0; i < streams.count; i++)
        if (streams.items[i]->capture && streams.items[i]->handle.device == current_device())
            return break_capture(streams.items[i]->capture);
    return finish_device(current_device());
}

CUresult cuStreamWaitEvent(CUstream stream, CUevent event, unsigned flags) {
    ENTER(NEEDS_CONTEXT);
    if (flags)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown flags");
    CUresult result = check_handle(event, "event");
    if (result || (result = resolve_uncaptured(&stream)))
        return result;
    enqueue_wait(stream, event->mark);
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags) {
    ENTER(NEEDS_CONTEXT | CREATES);
    if (flags & ~(unsigned)(CU_EVENT_BLOCKING_SYNC | CU_EVENT_DISABLE_TIMING))
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "unknown flags");
    *event = handle_new("event", sizeof **event);
    counts.events++;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event) {
    ENTER(NEEDS_CONTEXT);
    if (check_handle(event, "event"))
        return CUDA_ERROR_INVALID_HANDLE;
    event->handle.kind = NULL;
    counts.events--;
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream) {
    ENTER(NEEDS_CONTEXT);
    CUresult result = check_handle(event, "event");
    if (result || (result = resolve_uncaptured(&stream)))
        return result;
    if (event->handle.device != stream->handle.device)
        return refuse(CUDA_ERROR_INVALID_HANDLE, "the event is of another context");
    event->mark = end_of(stream);
    return CUDA_SUCCESS;
}

CUresult cuEventQuery(CUevent event) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE);
    return check_handle(event, "event") ? CUDA_ERROR_INVALID_HANDLE : query(event->mark);
}

CUresult cuEventSynchronize(CUevent event) {
    ENTER(NEEDS_CONTEXT | BREAKS_CAPTURE | WAITS);
    return check_handle(event, "event") ? CUDA_ERROR_INVALID_HANDLE : run_until(event->mark);
}
