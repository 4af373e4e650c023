/* Streams, events and the trace. Work runs as it is queued, so only downloads ever wait. */
#include <stdarg.h>

#include "driver.h"

static FILE *trace;
static int busy; /* whether anything was queued since the last wait */

/* Write the trace to this file from now on, or to none. */
void trace_to(const char *path) {
    if (trace) fclose(trace);
    trace = path ? fopen(path, "w") : NULL;
    busy = 0;
}

void queued(u64 stream, const char *format, ...) {
    busy = 1;
    if (!trace) return;
    va_list arguments;
    va_start(arguments, format);
    flockfile(trace);
    fprintf(trace, "%d %lu ", current_device(), stream);
    vfprintf(trace, format, arguments);
    fputc('\n', trace);
    funlockfile(trace);
    va_end(arguments);
}

static int wait_for(int all_streams, u64 stream) {
    if (busy) queued(stream, "wait");
    busy = 0;
    finish_downloads(all_streams, stream);
    return SUCCESS;
}

int cuStreamSynchronize(u64 stream) { return wait_for(0, stream); }
ALIAS(cudaStreamSynchronize, cuStreamSynchronize);

int cuCtxSynchronize(void) { return wait_for(1, 0); }
ALIAS(cudaDeviceSynchronize, cuCtxSynchronize);
ALIAS(cuEventSynchronize, cuCtxSynchronize);
ALIAS(cudaEventSynchronize, cuCtxSynchronize);

int cuStreamCreate(u64 *handle) {
    static _Atomic u64 last = 0x2000;
    *handle = last += 16;
    return SUCCESS;
}
ALIAS(cudaStreamCreate, cuStreamCreate);
ALIAS(cudaStreamCreateWithFlags, cuStreamCreate);
ALIAS(cudaStreamCreateWithPriority, cuStreamCreate);
ALIAS(cuEventCreate, cuStreamCreate);
ALIAS(cudaEventCreateWithFlags, cuStreamCreate);

int cudaStreamIsCapturing(u64 stream, int *status) { *status = 0; return SUCCESS; }

int cudaStreamGetFlags(u64 stream, int *non_blocking) { *non_blocking = 1; return SUCCESS; }

DOES_NOTHING(cuEventDestroy)
DOES_NOTHING(cuEventRecord)
DOES_NOTHING(cuStreamDestroy)
DOES_NOTHING(cuStreamWaitEvent)
DOES_NOTHING(cudaEventDestroy)
DOES_NOTHING(cudaEventQuery)
DOES_NOTHING(cudaEventRecord)
DOES_NOTHING(cudaStreamDestroy)
DOES_NOTHING(cudaStreamQuery)
DOES_NOTHING(cudaStreamWaitEvent)
