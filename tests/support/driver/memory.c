/* Device memory and pinned memory, both of them the host's, and copies. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

enum { PAGE = 4096, PINNED = -1, POISON = 0xff };

typedef struct Allocation {
    char *start;
    u64 bytes;
    int device; /* or PINNED */
    struct Allocation *next;
} Allocation;

/* A copy into pinned memory arrives when its stream is waited for. Until then it reads as NaN. */
typedef struct Download {
    void *target;
    u64 bytes, stream;
    struct Download *next;
    char contents[];
} Download;

static Allocation *allocations;
static Download *downloads;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* Of the allocation that holds an address; all zeros if there is none. */
static Allocation find(const void *address) {
    pthread_mutex_lock(&lock);
    Allocation *each = allocations;
    while (each && (u64)((char *)address - each->start) >= each->bytes) each = each->next;
    Allocation found = each ? *each : (Allocation){0};
    pthread_mutex_unlock(&lock);
    return found;
}

int device_of(const void *address) {
    Allocation found = find(address);
    return found.start ? found.device : -1;
}

/* A page that faults follows each allocation. */
static u64 mapped_bytes(u64 bytes) { return (bytes + PAGE - 1) / PAGE * PAGE + PAGE; }

static int allocate(void **start, u64 bytes, int device) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    char *pages = mmap(NULL, mapped_bytes(bytes), PROT_READ | PROT_WRITE, flags, -1, 0);
    if (pages == MAP_FAILED) return OUT_OF_MEMORY;
    mprotect(pages + mapped_bytes(bytes) - PAGE, PAGE, PROT_NONE);
    Allocation *new = malloc(sizeof *new);
    pthread_mutex_lock(&lock);
    *new = (Allocation){pages, bytes, device, allocations};
    allocations = new;
    if (device != PINNED) card.used += bytes;
    pthread_mutex_unlock(&lock);
    *start = pages;
    return SUCCESS;
}

int cudaMalloc(void **start, u64 bytes) {
    use_device(current_device());
    if (card.used + bytes > card.memory) return OUT_OF_MEMORY;
    return allocate(start, bytes, current_device());
}
ALIAS(cuMemAlloc, cudaMalloc);

int cudaHostAlloc(void **start, u64 bytes) { return allocate(start, bytes, PINNED); }

int cudaFree(void *start) {
    use_device(current_device());
    finish_downloads(1, 0);
    pthread_mutex_lock(&lock);
    Allocation **link = &allocations;
    while (*link && (*link)->start != start) link = &(*link)->next;
    Allocation *old = *link;
    if (old) {
        *link = old->next;
        if (old->device != PINNED) card.used -= old->bytes;
        munmap(start, mapped_bytes(old->bytes));
        free(old);
    }
    pthread_mutex_unlock(&lock);
    return old || !start ? SUCCESS : INVALID_VALUE;
}
ALIAS(cudaFreeHost, cudaFree);
ALIAS(cuMemFree, cudaFree);

int cudaMemGetInfo(u64 *available, u64 *total) {
    use_device(current_device());
    *available = card.memory > card.used ? card.memory - card.used : 0;
    *total = card.memory;
    return card.reserved ? DEVICES_UNAVAILABLE : SUCCESS;
}
ALIAS(cuMemGetInfo, cudaMemGetInfo);

enum { UNREGISTERED, HOST, DEVICE };

typedef struct { int type, device; void *on_device, *on_host; } PointerAttributes;

int cudaPointerGetAttributes(PointerAttributes *attributes, void *address) {
    Allocation found = find(address);
    if (!found.start) *attributes = (PointerAttributes){UNREGISTERED, -2, NULL, address};
    else if (found.device == PINNED) *attributes = (PointerAttributes){HOST, 0, address, address};
    else *attributes = (PointerAttributes){DEVICE, found.device, address, NULL};
    return SUCCESS;
}

int cuPointerGetAttribute(void *value, int number, void *address) {
    int device = device_of(address);
    if (device < 0) return INVALID_VALUE;
    switch (number) {
    case 1: *(u64 *)value = context_of(device); break;
    case 2: *(int *)value = DEVICE; break;
    case 3: *(void **)value = address; break;
    case 9: *(int *)value = device; break;
    default: *(int *)value = 0;
    }
    return SUCCESS;
}

int cuMemGetAddressRange(void **start, u64 *bytes, void *address) {
    Allocation found = find(address);
    *start = found.start;
    *bytes = found.bytes;
    return found.start ? SUCCESS : INVALID_VALUE;
}

void finish_downloads(int all_streams, u64 stream) {
    pthread_mutex_lock(&lock);
    for (Download **link = &downloads; *link;) {
        Download *each = *link;
        int both_default = each->stream <= 1 && stream <= 1; /* 1 is its other name */
        if (all_streams || each->stream == stream || both_default) {
            memcpy(each->target, each->contents, each->bytes);
            *link = each->next;
            free(each);
        } else {
            link = &each->next;
        }
    }
    pthread_mutex_unlock(&lock);
}

static void queue_download(void *target, const void *source, u64 bytes, u64 stream) {
    Download *new = malloc(sizeof *new + bytes);
    *new = (Download){target, bytes, stream, NULL};
    memcpy(new->contents, source, bytes);
    memset(target, POISON, bytes);
    pthread_mutex_lock(&lock);
    Download **last = &downloads;
    while (*last) last = &(*last)->next;
    *last = new;
    pthread_mutex_unlock(&lock);
}

static int copy(void *target, const void *source, u64 bytes, u64 stream) {
    int from_device = device_of(source) >= 0, to_device = device_of(target) >= 0;
    const char *kind = !to_device ? "download" : from_device ? "copy" : "upload";
    queued(stream, "%s %lu", kind, bytes);
    if (!to_device && find(target).start) {
        queue_download(target, source, bytes, stream);
        return SUCCESS;
    }
    memmove(target, source, bytes);
    return to_device ? SUCCESS : cuStreamSynchronize(stream); /* pageable memory makes it wait */
}

int cudaMemcpyAsync(void *target, const void *source, u64 bytes, int kind, u64 stream) {
    return copy(target, source, bytes, stream);
}

int cudaMemcpy(void *target, const void *source, u64 bytes) {
    copy(target, source, bytes, 0);
    return cuStreamSynchronize(0);
}
ALIAS(cuMemcpyDtoH, cudaMemcpy);
ALIAS(cuMemcpyHtoD, cudaMemcpy);

int cuMemcpyDtoHAsync(void *target, const void *source, u64 bytes, u64 stream) {
    return copy(target, source, bytes, stream);
}
ALIAS(cuMemcpyHtoDAsync, cuMemcpyDtoHAsync);

int cudaMemcpyPeerAsync(void *target, int to, const void *source, int from, u64 bytes, u64 stream) {
    return copy(target, source, bytes, stream);
}

int cudaMemcpyPeer(void *target, int to, const void *source, int from, u64 bytes) {
    return copy(target, source, bytes, 0);
}

int cudaMemsetAsync(void *target, int byte, u64 bytes, u64 stream) {
    queued(stream, "fill %lu", bytes);
    if (card.run_kernels) memset(target, byte, bytes);
    return SUCCESS;
}

int cudaMemset(void *target, int byte, u64 bytes) { return cudaMemsetAsync(target, byte, bytes, 0); }
