/* What the parts of the stand-in driver share. Functions return CUDA's error codes. */
#include <stddef.h>
#include <stdio.h>

#include "kernel.h"

enum {
    SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, DEVICES_UNAVAILABLE = 46, NO_DEVICE = 100,
    INVALID_DEVICE = 101, INVALID_CONTEXT = 201, INVALID_PTX = 218, NOT_SUPPORTED = 801,
};

/* The cards, all alike. Tests change this through `Card` in __init__.py. */
typedef struct {
    char name[64];
    int count, capability, multiprocessors, kilohertz, float64_slowdown, driver_version;
    int reserved;    /* by another process */
    int run_kernels; /* or only trace them */
    u64 memory, used;
} Card;
extern Card card;

#define ALIAS(name, function) extern __typeof__(function) name __attribute__((alias(#function)))
#define DOES_NOTHING(name) int name(void) { return SUCCESS; }

/* devices.c */
int current_device(void);
void use_device(int device);
static inline u64 context_of(int device) { return 0x1000 + device; }

/* footprint.c */
void start_footprint(void);
u64 footprint(void);

/* memory.c */
int device_of(const void *address); /* -1 for the host's memory */
void finish_downloads(int all_streams, u64 stream);

/* streams.c: a line of the trace, for work that is queued on a stream */
void queued(u64 stream, const char *format, ...);
int cuStreamSynchronize(u64 stream);

/* threads.c */
typedef struct { void (*body)(void **parameters); int synchronises; } Compiled;
int run_grid(Compiled kernel, const char *name, void **parameters);
