/* Checks of memory accesses.
 *
 * Two accesses to one element race if either is a write and nothing orders them: they come from
 * different blocks, or from different threads with no barrier between, nor a syncwarp if the
 * threads share a warp. This holds whatever order the threads happened to run in.
 */
#include <stdlib.h>
#include <sys/mman.h>

#include "runtime.h"

enum { MAX_ARRAYS = 64, NEVER = 0, SEVERAL = -1 };

/* When an element was used, and by whom. For reads, the lane and the warp can be SEVERAL. */
typedef struct {
    uint32_t time;
    int8_t warp, lane;
} Access;

typedef struct {
    Access last_write, last_reads;
    uint32_t first_read_time;
} History;

typedef struct {
    const char *start, *end;
    long item_size;
    bool shared;
    History *histories; /* one for each element */
    size_t history_bytes;
} Array;

static Array arrays[MAX_ARRAYS];
static int array_count;

/* The time advances with each block, barrier and syncwarp. */
static uint32_t now, block_time, barrier_time, syncwarp_time[MAX_THREADS / WARP];

/* Watch an array during the next launch. */
void emu_watch(const char *start, long length, long item_size, int shared) {
    if (array_count == MAX_ARRAYS) abort();
    /* Unreserved, because an array can be a huge sparse file of which little is touched. */
    size_t bytes = length * sizeof(History);
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
    History *histories = mmap(NULL, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    if (histories == MAP_FAILED) abort();
    const char *end = start + length * item_size;
    arrays[array_count++] = (Array){start, end, item_size, shared, histories, bytes};
}

void memory_begin_block(void) { block_time = barrier_time = ++now; }

void memory_pass_barrier(void) { barrier_time = ++now; }

void memory_pass_syncwarp(int warp) { syncwarp_time[warp] = ++now; }

void memory_end_launch(void) {
    for (int i = 0; i < array_count; i++) munmap(arrays[i].histories, arrays[i].history_bytes);
    array_count = 0;
    for (int warp = 0; warp < MAX_THREADS / WARP; warp++) syncwarp_time[warp] = NEVER;
    now = NEVER;
}

/* Where arguments overlap, the first one keeps the history for all. */
static const Array *array_at(const char *address) {
    for (const Array *array = arrays; array < arrays + array_count; array++)
        if (array->start <= address && address < array->end) return array;
    return NULL;
}

static Access this_access(void) {
    return (Access){now, current_thread / WARP, current_thread % WARP};
}

static bool in_earlier_block(uint32_t time) { return time != NEVER && time < block_time; }

/* Whether another thread of this block made the access, with nothing to order it before ours. */
static bool is_unordered(Access other) {
    Access ours = this_access();
    if (other.time < barrier_time) return false;
    if (other.warp != ours.warp) return true;
    return other.lane != ours.lane && other.time >= syncwarp_time[ours.warp];
}

/* One record of this read and of the earlier ones that a later write could still race with. */
static Access joined_with_this_read(Access earlier) {
    Access reads = this_access();
    if (is_unordered(earlier)) {
        reads.lane = SEVERAL;
        if (earlier.warp != reads.warp) reads.warp = SEVERAL;
    }
    return reads;
}

static _Noreturn void race(const Array *array, long element, const char *what) {
    const char *space = array->shared ? "shared" : "global";
    fault("race on %s memory: element %ld is %s", space, element, what);
}

void emu_read(const char *address) {
    const Array *array = is_local(address) ? NULL : array_at(address);
    if (!array) return;
    long element = (address - array->start) / array->item_size;
    History *past = &array->histories[element];

    if (array->shared && past->last_write.time < block_time)
        fault("read of uninitialised shared memory: element %ld", element);
    if (in_earlier_block(past->last_write.time))
        race(array, element, "read here and written by another block");
    if (is_unordered(past->last_write))
        race(array, element, "read here and written by another thread, with no barrier between");

    if (past->first_read_time == NEVER) past->first_read_time = now;
    past->last_reads = joined_with_this_read(past->last_reads);
}

void emu_write(const char *address) {
    const Array *array = is_local(address) ? NULL : array_at(address);
    if (!array) return;
    long element = (address - array->start) / array->item_size;
    History *past = &array->histories[element];

    if (!array->shared &&
        (in_earlier_block(past->last_write.time) || in_earlier_block(past->first_read_time)))
        race(array, element, "written here and used by another block");
    if (is_unordered(past->last_write) || is_unordered(past->last_reads))
        race(array, element, "written here and used by another thread, with no barrier between");

    past->last_write = this_access();
}

_Noreturn void emu_bad_index(long index, long size) {
    if (index < 0) fault("negative index %ld", index);
    fault("index %ld is out of bounds for size %ld", index, size);
}
