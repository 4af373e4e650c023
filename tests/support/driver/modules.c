/* Modules and launches. A module is the text of its PTX, and is translated at its first launch. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "driver.h"

typedef struct { const char *ptx, *name; Compiled compiled; } Function;

/* Set by Python. It leaves the body null if it fails. */
void (*translate)(const char *ptx, const char *name, Compiled *compiled);

int cuModuleLoadData(char **module, const char *image) {
    if (!strncmp(image, "\177ELF", 4)) return NOT_SUPPORTED; /* machine code */
    *module = strdup(image);
    return SUCCESS;
}
ALIAS(cuModuleLoadDataEx, cuModuleLoadData);
ALIAS(cuLibraryLoadData, cuModuleLoadData);

int cuModuleGetFunction(Function **function, const char *module, const char *name) {
    *function = calloc(1, sizeof(Function));
    (*function)->ptx = module;
    (*function)->name = strdup(name);
    return SUCCESS;
}
ALIAS(cuLibraryGetKernel, cuModuleGetFunction);

int cuKernelGetFunction(void **function, void *kernel) { *function = kernel; return SUCCESS; }
ALIAS(cuLibraryGetModule, cuKernelGetFunction);

int cuFuncGetAttribute(int *value, int number) {
    enum { MOST_THREADS = 0, REGISTERS = 4 };
    *value = number == MOST_THREADS ? 1024 : number == REGISTERS ? 32 : 0;
    return SUCCESS;
}
ALIAS(cuKernelGetAttribute, cuFuncGetAttribute);

DOES_NOTHING(cuFuncSetAttribute)
DOES_NOTHING(cuLibraryUnload)
DOES_NOTHING(cuModuleUnload)

/* CuPy links each of its modules alone, so the result is the input. */

int cuLinkCreate(int count, void *options, void *values, char ***state) {
    *state = calloc(1, sizeof(char *));
    return SUCCESS;
}

int cuLinkAddData(char **state, int type, const char *ptx, size_t bytes) {
    *state = strndup(ptx, bytes);
    return SUCCESS;
}

int cuLinkComplete(char **state, char **image, size_t *bytes) {
    *image = *state;
    *bytes = strlen(*state) + 1;
    return SUCCESS;
}

int cuLinkDestroy(char **state) {
    free(*state);
    free(state);
    return SUCCESS;
}

ALIAS(cuLinkAddData_v2, cuLinkAddData);
ALIAS(cuLinkCreate_v2, cuLinkCreate);

enum { SMALL_GRID = 100 }; /* blocks */

typedef struct { uint32_t grid[3], block[3], shared_bytes; u64 stream; } Configuration;

int cuLaunchKernelEx(const Configuration *launch, Function *function, void **parameters) {
    static pthread_mutex_t one_at_a_time = PTHREAD_MUTEX_INITIALIZER;
    const uint32_t *grid = launch->grid, *block = launch->block;
    u64 blocks = (u64)grid[0] * grid[1] * grid[2], threads = (u64)block[0] * block[1] * block[2];
    if (!blocks || grid[0] > INT32_MAX || grid[1] > 65535 || grid[2] > 65535) return INVALID_VALUE;
    if (!threads || threads > 1024) return INVALID_VALUE;
    if (launch->shared_bytes > SHARED_BYTES - STATIC_SHARED_BYTES) return INVALID_VALUE;
    if (card.run_kernels && !function->compiled.body) {
        translate(function->ptx, function->name, &function->compiled);
        if (!function->compiled.body) return INVALID_PTX;
    }

    pthread_mutex_lock(&one_at_a_time);
    memcpy(place.nctaid, grid, sizeof place.nctaid);
    memcpy(place.ntid, block, sizeof place.ntid);
    place.bytes_read = place.multiply_adds = 0;
    place.notes_loads = blocks < SMALL_GRID;
    start_footprint();
    int status = SUCCESS;
    if (card.run_kernels) status = run_grid(function->compiled, function->name, parameters);
    queued(launch->stream, "launch %s %lu %lu %lu %lu %lu", function->name, blocks, threads,
           place.bytes_read, place.multiply_adds, footprint());
    pthread_mutex_unlock(&one_at_a_time);
    return status;
}

int cuLaunchKernel(Function *function, uint32_t grid_x, uint32_t grid_y, uint32_t grid_z,
                   uint32_t block_x, uint32_t block_y, uint32_t block_z, uint32_t shared_bytes,
                   u64 stream, void **parameters) {
    Configuration launch = {
        {grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared_bytes, stream,
    };
    return cuLaunchKernelEx(&launch, function, parameters);
}
