/* Devices and contexts, in the driver's API (cu...) and the runtime's (cuda...). */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <string.h>

#include "driver.h"

Card card;

static int unsupported(void) { return NOT_SUPPORTED; }

/* A function of this library, or one that fails. */
void *find_function(const char *name) {
    void *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), name);
    return function ? function : (void *)unsupported;
}

int cuGetProcAddress_v2(const char *name, void **function, int version, u64 flags, int *status) {
    *function = find_function(name);
    if (status) *status = SUCCESS;
    return SUCCESS;
}

/* NVRTC asks for private tables of functions, and does without them. */
int cuGetExportTable(void **table) { *table = NULL; return NOT_SUPPORTED; }

DOES_NOTHING(cuInit)
DOES_NOTHING(cudaGetLastError)

int cuDriverGetVersion(int *version) { *version = card.driver_version; return SUCCESS; }
ALIAS(cudaDriverGetVersion, cuDriverGetVersion);

const char *cudaGetErrorName(int code) {
    switch (code) {
    case OUT_OF_MEMORY: return "cudaErrorMemoryAllocation";
    case DEVICES_UNAVAILABLE: return "cudaErrorDevicesUnavailable";
    case NO_DEVICE: return "cudaErrorNoDevice";
    case INVALID_DEVICE: return "cudaErrorInvalidDevice";
    case NOT_SUPPORTED: return "cudaErrorNotSupported (by the stand-in driver)";
    default: return "cudaErrorInvalidValue";
    }
}
ALIAS(cudaGetErrorString, cudaGetErrorName);

int cuGetErrorName(int code, const char **name) {
    switch (code) {
    case OUT_OF_MEMORY: *name = "CUDA_ERROR_OUT_OF_MEMORY"; break;
    case INVALID_PTX: *name = "CUDA_ERROR_INVALID_PTX"; break;
    case ILLEGAL_ADDRESS: *name = "CUDA_ERROR_ILLEGAL_ADDRESS"; break;
    case DEADLOCK: *name = "CUDA_ERROR_LAUNCH_TIMEOUT"; break;
    case ASSERTION: *name = "CUDA_ERROR_ASSERT"; break;
    case MISALIGNED_ADDRESS: *name = "CUDA_ERROR_MISALIGNED_ADDRESS"; break;
    case NOT_SUPPORTED: *name = "CUDA_ERROR_NOT_SUPPORTED"; break;
    default: *name = "CUDA_ERROR_INVALID_VALUE";
    }
    return SUCCESS;
}
ALIAS(cuGetErrorString, cuGetErrorName);

/* Devices. Numba lists them once, so only the runtime's count follows `card.count`. */

enum { MOST_DEVICES = 2 };

int cuDeviceGetCount(int *count) { *count = MOST_DEVICES; return SUCCESS; }

int cudaGetDeviceCount(int *count) { *count = card.count; return card.count ? SUCCESS : NO_DEVICE; }

int cuDeviceGet(int *device, int ordinal) {
    *device = ordinal;
    return ordinal < MOST_DEVICES ? SUCCESS : INVALID_DEVICE;
}

int cuDeviceGetName(char *name) { strcpy(name, card.name); return SUCCESS; }

int cuDeviceGetUuid(char *uuid, int device) { memset(uuid, device + 1, 16); return SUCCESS; }

int cuDeviceTotalMem(u64 *bytes) { *bytes = card.memory; return SUCCESS; }

int cudaDeviceCanAccessPeer(int *can) { *can = 0; return SUCCESS; }

static int attribute(int number) {
    switch (number) {
    case 1: case 2: case 3: return 1024; /* threads in a block */
    case 5: return INT32_MAX;            /* blocks along x */
    case 6: case 7: return 65535;        /* along y and z */
    case 8: return STATIC_SHARED_BYTES;
    case 10: return 32; /* threads in a warp */
    case 13: return card.kilohertz;
    case 16: return card.multiprocessors;
    case 41: return 1; /* unified addressing */
    case 75: return card.capability / 10;
    case 76: return card.capability % 10;
    case 87: return card.float64_slowdown;
    default: return 0;
    }
}

int cuDeviceGetAttribute(int *value, int number) { *value = attribute(number); return SUCCESS; }
ALIAS(cudaDeviceGetAttribute, cuDeviceGetAttribute);

/* The start of cudaDeviceProp, which is the same in CUDA 12 and 13. */
typedef struct {
    char name[256], identifiers[28];
    size_t memory, shared_bytes;
    int registers, warp_size;
    size_t pitch;
    int threads, block[3], grid[3];
    size_t constant_bytes;
    int major, minor;
} Properties;

int cudaGetDeviceProperties(Properties *properties) {
    *properties = (Properties){
        .memory = card.memory, .warp_size = 32, .threads = 1024,
        .major = card.capability / 10, .minor = card.capability % 10,
    };
    return cuDeviceGetName(properties->name);
}

/* Contexts: one for each device, and a stack of them in each thread. */

enum { DEEPEST = 63 };
static __thread u64 contexts[DEEPEST + 1];
static __thread int top;

int current_device(void) { return contexts[top] ? contexts[top] - context_of(0) : 0; }

void use_device(int device) { contexts[top] = context_of(device); }

int cudaGetDevice(int *device) { *device = current_device(); return SUCCESS; }

int cudaSetDevice(int device) {
    if (device < 0 || device >= MOST_DEVICES) return INVALID_DEVICE;
    use_device(device);
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(u64 *context, int device) {
    *context = context_of(device);
    return SUCCESS;
}

DOES_NOTHING(cuDevicePrimaryCtxRelease)

int cuDevicePrimaryCtxGetState(int device, int *flags, int *active) {
    *flags = 0;
    *active = 1;
    return SUCCESS;
}

int cuCtxGetCurrent(u64 *context) { *context = contexts[top]; return SUCCESS; }

int cuCtxSetCurrent(u64 context) { contexts[top] = context; return SUCCESS; }

int cuCtxPushCurrent(u64 context) {
    if (top == DEEPEST) return INVALID_CONTEXT; /* someone pushes and never pops */
    contexts[++top] = context;
    return SUCCESS;
}

int cuCtxPopCurrent(u64 *context) {
    if (context) *context = contexts[top];
    contexts[top] = 0;
    if (top) top--;
    return SUCCESS;
}

int cuCtxGetDevice(int *device) {
    *device = current_device();
    return contexts[top] ? SUCCESS : INVALID_CONTEXT;
}

int cuStreamGetCtx(u64 stream, u64 *context) { return cuCtxGetCurrent(context); }

ALIAS(cuCtxGetDevice_v2, cuCtxGetDevice);
ALIAS(cuCtxPopCurrent_v2, cuCtxPopCurrent);
ALIAS(cuCtxPushCurrent_v2, cuCtxPushCurrent);
ALIAS(cuDevicePrimaryCtxRelease_v2, cuDevicePrimaryCtxRelease);
