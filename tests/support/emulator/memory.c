/* Checks of memory accesses.
 *
 * Time is counted in epochs: a new one begins with each block and after each barrier. Two accesses
 * to one element race if either is a write and nothing orders them, that is if they come from
 * different blocks, or from different threads in the same epoch. This holds whatever order the
 * threads happened to run in.
 */
#include <stdlib.h>

#include "runtime.h"

enum { MAX_ARRAYS = 64, NEVER = 0, SEVERAL_THREADS = -1 };

/* The past of one element. */
typedef struct {
    uint32_t last_write, first_read, last_read; /* epochs */
    int16_t writer, reader;                     /* the threads of last_write and last_read */
} History;

typedef struct {
    const char *start, *end;
    long item_size;
    bool shared;
    History *histories;
} Array;

static Array arrays[MAX_ARRAYS];
static int array_count;
static uint32_t epoch, first_epoch_of_block;

/* Watch an array during the next launch. */
void emu_watch(const char *start, long length, long item_size, int shared) {
    if (array_count == MAX_ARRAYS) abort();
    History *histories = calloc(length, sizeof(History));
    if (!histories) abort();
    const char *end = start + length * item_size;
    arrays[array_count++] = (Array){start, end, item_size, shared, histories};
}

void memory_begin_block(void) { first_epoch_of_block = ++epoch; }

void memory_pass_barrier(void) { epoch++; }

void memory_end_launch(void) {
    while (array_count > 0) free(arrays[--array_count].histories);
    epoch = NEVER;
}

/* Where arguments overlap, the first one keeps the history for all. */
static const Array *array_at(const char *address) {
    for (const Array *array = arrays; array < arrays + array_count; array++)
        if (array->start <= address && address < array->end) return array;
    return NULL;
}

static bool in_earlier_block(uint32_t when) { return when != NEVER && when < first_epoch_of_block; }

static bool in_other_thread(uint32_t when, int thread) {
    return when == epoch && thread != current_thread;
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

    if (array->shared && past->last_write < first_epoch_of_block)
        fault("read of uninitialised shared memory: element %ld", element);
    if (in_earlier_block(past->last_write))
        race(array, element, "read here and written by another block");
    if (in_other_thread(past->last_write, past->writer))
        race(array, element, "read here and written by another thread, with no barrier between");

    if (past->first_read == NEVER) past->first_read = epoch;
    bool read_by_others = in_other_thread(past->last_read, past->reader);
    past->reader = read_by_others ? SEVERAL_THREADS : current_thread;
    past->last_read = epoch;
}

void emu_write(const char *address) {
    const Array *array = is_local(address) ? NULL : array_at(address);
    if (!array) return;
    long element = (address - array->start) / array->item_size;
    History *past = &array->histories[element];

    bool used_earlier = in_earlier_block(past->last_write) || in_earlier_block(past->first_read);
    if (used_earlier && !array->shared)
        race(array, element, "written here and used by another block");
    if (in_other_thread(past->last_write, past->writer) ||
        in_other_thread(past->last_read, past->reader))
        race(array, element, "written here and used by another thread, with no barrier between");

    past->last_write = epoch;
    past->writer = current_thread;
}

_Noreturn void emu_bad_index(long index, long size) {
    if (index < 0) fault("negative index %ld", index);
    fault("index %ld is out of bounds for size %ld", index, size);
}
