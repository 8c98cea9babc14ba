/* Initialisation, contexts and handles, and the rules that every call is held to. */
#include "driver/driver.h"
#include "standin.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

struct CUctx_st {
    int references;
};

enum { MAX_PUSHES = 16 };

CUresult sticky_error;

static bool initialised, forked;
static struct CUctx_st contexts[MAX_DEVICES];
static LIST(Handle *) handles;
static const char *present_call;
static _Thread_local CUcontext stack[MAX_PUSHES];
static _Thread_local int pushes;

CUresult refuse(CUresult result, const char *format, ...) {
    char reason[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(reason, sizeof reason, format, arguments);
    va_end(arguments);
    report_fault("%s: %s", present_call, reason);
    return result;
}

CUresult enter(const char *call, Rule rules) {
    lock_standin();
    present_call = call;
    if (settings.trace)
        (void)fprintf(stderr, "stand-in: %s\n", call);
    if (forked)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "the process forked after cuInit");
    if (!initialised)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    if (rules & NEEDS_CONTEXT && current_device() < 0)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    if (rules & BREAKS_CAPTURE && forbidding_capture())
        return break_capture(forbidding_capture());
    if (rules & CREATES && settings.fail_call && --settings.fail_call == 0)
        return CUDA_ERROR_OUT_OF_MEMORY;
    counts.waits += (rules & WAITS) != 0;
    return rules ? sticky_error : CUDA_SUCCESS;
}

void leave_call(const CUresult *entered) {
    (void)entered;
    unlock_standin();
}

void standin_forgive(void) {
    lock_standin();
    (void)finish_device(-1);
    counts.faults = 0;
    sticky_error = CUDA_SUCCESS;
    unlock_standin();
}

void *handle_new(const char *kind, size_t bytes) {
    Handle *handle = allocate(bytes);
    *handle = (Handle){kind, current_device()};
    APPEND(handles, handle);
    return handle;
}

CUresult check_handle(const void *handle, const char *kind) {
    const Handle *header = handle;
    if (header && header->kind && strcmp(header->kind, kind) == 0)
        return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "%p is not a live %s", handle, kind);
}

static void note_fork(void) {
    forked = true;
}

CUresult cuInit(unsigned flags) {
    lock_standin();
    if (!initialised && settings.devices && !flags) {
        pthread_atfork(NULL, NULL, note_fork);
        initialised = true;
    }
    unlock_standin();
    /* NVRTC makes this call of its own accord, so in a forked child it is no fault. */
    if (forked)
        return CUDA_ERROR_NOT_INITIALIZED;
    return flags ? CUDA_ERROR_INVALID_VALUE : initialised ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

/* NVRTC asks for private tables, and does without. */
CUresult cuGetExportTable(const void **table, const CUuuid *identifier) {
    (void)identifier;
    *table = NULL;
    return CUDA_ERROR_NOT_SUPPORTED;
}

CUresult cuDriverGetVersion(int *version) {
    *version = (int)settings.driver_version;
    return CUDA_SUCCESS;
}

#define ERROR_NAME(name) {CUDA_##name, "CUDA_" #name}

CUresult cuGetErrorName(CUresult result, const char **name) {
    static const struct {
        CUresult result;
        const char *name;
    } errors[] = {
        ERROR_NAME(SUCCESS),
        ERROR_NAME(ERROR_INVALID_VALUE),
        ERROR_NAME(ERROR_OUT_OF_MEMORY),
        ERROR_NAME(ERROR_NOT_INITIALIZED),
        ERROR_NAME(ERROR_NO_DEVICE),
        ERROR_NAME(ERROR_INVALID_DEVICE),
        ERROR_NAME(ERROR_INVALID_IMAGE),
        ERROR_NAME(ERROR_INVALID_CONTEXT),
        ERROR_NAME(ERROR_NO_BINARY_FOR_GPU),
        ERROR_NAME(ERROR_INVALID_PTX),
        ERROR_NAME(ERROR_INVALID_HANDLE),
        ERROR_NAME(ERROR_ILLEGAL_STATE),
        ERROR_NAME(ERROR_NOT_FOUND),
        ERROR_NAME(ERROR_NOT_READY),
        ERROR_NAME(ERROR_ILLEGAL_ADDRESS),
        ERROR_NAME(ERROR_NOT_SUPPORTED),
        ERROR_NAME(ERROR_STREAM_CAPTURE_UNSUPPORTED),
        ERROR_NAME(ERROR_STREAM_CAPTURE_INVALIDATED),
        ERROR_NAME(ERROR_STREAM_CAPTURE_WRONG_THREAD),
    };
    *name = NULL;
    for (int i = 0; i < LENGTH(errors); i++)
        if (errors[i].result == result)
            *name = errors[i].name;
    return *name ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult result, const char **text) {
    if (result != CUDA_ERROR_NO_DEVICE)
        return cuGetErrorName(result, text);
    *text = "no CUDA-capable device is detected";
    return CUDA_SUCCESS;
}

int current_device(void) {
    return pushes && stack[pushes - 1]->references ? (int)(stack[pushes - 1] - contexts) : -1;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
    ENTER(CREATES);
    if (!is_device(device))
        return refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device);
    *context = &contexts[device];
    contexts[device].references++;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
    ENTER(0);
    if (!is_device(device) || !contexts[device].references)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    contexts[device].references--;
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context) {
    ENTER(0);
    if (!context || !context->references)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is not retained");
    if (pushes == MAX_PUSHES)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "contexts are pushed and never popped");
    stack[pushes++] = context;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context) {
    ENTER(0);
    if (!pushes)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "no context is current");
    pushes--;
    if (context)
        *context = stack[pushes];
    return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
    ENTER(0);
    *context = pushes ? stack[pushes - 1] : NULL;
    return CUDA_SUCCESS;
}
