/* CUDA threads as fibers. Blocks run one after another, and a thread runs until it must wait for
 * others, at a barrier, a syncwarp or a shuffle. So launches are deterministic.
 *
 * makecontext only gives each fiber its stack. Switches use _setjmp and _longjmp, which unlike
 * swapcontext make no system call.
 */
#undef _FORTIFY_SOURCE /* its longjmp refuses to change stacks */
#include <setjmp.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "runtime.h"

enum { STACK_BYTES = 65536 + 320 };         /* not a power of two, to spread over cache sets */
enum { RETURNED = 0, RETURNED_NONE = -2 };  /* Numba's status codes; any other is an exception */
enum { BY_INDEX, UP, DOWN, XOR };           /* NVVM's shuffle modes */

typedef enum { NEW, READY, AT_SHUFFLE, AT_SYNCWARP, AT_BARRIER, FINISHED } State;
typedef struct { int x, y, z; } Triple;
typedef int (*Kernel)(const uint64_t *arguments);

typedef struct {
    State state;
    const char *location; /* where it waits */
    uint32_t mask;        /* of a shuffle, as are the next three */
    int source_lane, sent, received;
    jmp_buf start, resume;
} Thread;

const char *emu_location;
int current_thread;

static Thread threads[MAX_THREADS];
static _Alignas(64) char stacks[MAX_THREADS][STACK_BYTES];
static jmp_buf scheduler, launch_failed;
static char message[512];

static Kernel kernel;
static const uint64_t *arguments;
static Triple grid, block;
static int thread_count;
static bool reversed;

_Noreturn void fault(const char *format, ...) {
    char problem[320];
    va_list values;
    va_start(values, format);
    vsnprintf(problem, sizeof problem, format, values);
    va_end(values);
    snprintf(message, sizeof message, "%s (%s, block (%d, %d, %d), thread %d)", problem,
             emu_location, block.x, block.y, block.z, current_thread);
    _longjmp(launch_failed, 1);
}

bool is_local(const char *address) {
    return (uintptr_t)address - (uintptr_t)stacks < sizeof stacks;
}

/* ---- Fibers ---- */

/* The bottom frame of a fiber. It never returns, so `start` stays valid for every later block. */
static void fiber_main(void) {
    if (!_setjmp(threads[current_thread].start)) _longjmp(scheduler, 1);
    int status = kernel(arguments);
    if (status != RETURNED && status != RETURNED_NONE)
        fault("the kernel raised an exception, which on a GPU ends the thread silently");
    threads[current_thread].state = FINISHED;
    _longjmp(scheduler, 1);
}

static void create_fiber(int number) {
    ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stacks[number];
    context.uc_stack.ss_size = STACK_BYTES;
    context.uc_link = NULL;
    makecontext(&context, fiber_main, 0);
    current_thread = number;
    if (!_setjmp(scheduler)) setcontext(&context);
}

/* Called by the scheduler: run a thread until it waits or finishes. */
static void run_thread(int number) {
    Thread *thread = &threads[number];
    current_thread = number;
    if (!_setjmp(scheduler)) _longjmp(thread->state == NEW ? thread->start : thread->resume, 1);
}

/* Called by a thread: hand control back to the scheduler. */
static void wait_in(State state) {
    Thread *thread = &threads[current_thread];
    thread->state = state;
    thread->location = emu_location;
    if (!_setjmp(thread->resume)) _longjmp(scheduler, 1);
}

/* ---- NVVM's intrinsics, under the names that retarget.py gives them ---- */

#define SPECIAL_REGISTER(name, value) \
    int emu_read_ptx_sreg_##name(void) { return value; }

SPECIAL_REGISTER(tid_x, current_thread)
SPECIAL_REGISTER(tid_y, 0)
SPECIAL_REGISTER(tid_z, 0)
SPECIAL_REGISTER(ntid_x, thread_count)
SPECIAL_REGISTER(ntid_y, 1)
SPECIAL_REGISTER(ntid_z, 1)
SPECIAL_REGISTER(ctaid_x, block.x)
SPECIAL_REGISTER(ctaid_y, block.y)
SPECIAL_REGISTER(ctaid_z, block.z)
SPECIAL_REGISTER(nctaid_x, grid.x)
SPECIAL_REGISTER(nctaid_y, grid.y)
SPECIAL_REGISTER(nctaid_z, grid.z)
SPECIAL_REGISTER(laneid, current_thread % WARP)
SPECIAL_REGISTER(warpsize, WARP)

void emu_barrier0(void) { wait_in(AT_BARRIER); }

void emu_bar_warp_sync(uint32_t mask) {
    if (mask != UINT32_MAX) fault("the emulator supports syncwarp only for the whole warp");
    wait_in(AT_SYNCWARP);
}

static bool has_lane(uint32_t mask, int lane) { return mask >> lane & 1; }

static int source_lane(int lane, int mode, int operand) {
    operand &= WARP - 1;
    switch (mode) {
    case UP: return lane - operand < 0 ? lane : lane - operand;
    case DOWN: return lane + operand >= WARP ? lane : lane + operand;
    case XOR: return lane ^ operand;
    default: return operand;
    }
}

int emu_shuffle(uint32_t mask, int mode, int value, int operand) {
    Thread *thread = &threads[current_thread];
    int lane = current_thread % WARP;
    if (!has_lane(mask, lane)) fault("divergent shuffle: the lane is not in its own mask");
    thread->mask = mask;
    thread->source_lane = source_lane(lane, mode, operand);
    thread->sent = value;
    wait_in(AT_SHUFFLE);
    return thread->received;
}

/* ---- Scheduling ---- */

static long in_order(long position, long count) {
    return reversed ? count - 1 - position : position;
}

static bool wait_together(const Thread *one, const Thread *other) {
    if (one->state != other->state) return false;
    return one->location == other->location || strcmp(one->location, other->location) == 0;
}

/* Make `fault` name a waiting thread. */
static void blame(const Thread *thread) {
    current_thread = thread - threads;
    emu_location = thread->location;
}

/* Carry out the shuffle at which `leader` waits, if each lane of its mask has come or finished. */
static bool complete_shuffle(Thread *warp, int lanes, const Thread *leader) {
    uint32_t present = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (!has_lane(leader->mask, lane) || warp[lane].state == FINISHED) continue;
        if (!wait_together(&warp[lane], leader) || warp[lane].mask != leader->mask) return false;
        present |= 1u << lane;
    }
    for (int lane = 0; lane < lanes; lane++) {
        if (!has_lane(present, lane)) continue;
        Thread *thread = &warp[lane];
        if (!has_lane(present, thread->source_lane)) {
            blame(thread);
            fault("divergent shuffle: it reads lane %d, which takes no part", thread->source_lane);
        }
        thread->received = warp[thread->source_lane].sent;
        thread->state = READY;
    }
    return true;
}

/* Let a warp through its syncwarp, if each of its lanes is at one or has finished. */
static bool complete_syncwarp(Thread *warp, int lanes) {
    int waiting = 0;
    for (int lane = 0; lane < lanes; lane++) {
        if (warp[lane].state == AT_SYNCWARP) waiting++;
        else if (warp[lane].state != FINISHED) return false;
    }
    if (!waiting) return false;
    for (int lane = 0; lane < lanes; lane++)
        if (warp[lane].state == AT_SYNCWARP) warp[lane].state = READY;
    memory_pass_syncwarp((warp - threads) / WARP);
    return true;
}

/* Run a warp until each of its threads is at a barrier or finished. */
static void run_warp(int first) {
    Thread *warp = &threads[first];
    int lanes = thread_count - first < WARP ? thread_count - first : WARP;
    for (bool released = true; released;) {
        for (int position = 0; position < lanes; position++) {
            int lane = in_order(position, lanes);
            if (warp[lane].state == NEW || warp[lane].state == READY) run_thread(first + lane);
        }
        released = complete_syncwarp(warp, lanes);
        for (int lane = 0; lane < lanes; lane++)
            if (warp[lane].state == AT_SHUFFLE)
                released |= complete_shuffle(warp, lanes, &warp[lane]);
    }
    for (int lane = 0; lane < lanes; lane++) {
        State state = warp[lane].state;
        if (state != AT_SHUFFLE && state != AT_SYNCWARP) continue;
        blame(&warp[lane]);
        const char *operation = state == AT_SHUFFLE ? "shuffle" : "syncwarp";
        fault("divergent %s: lanes of its mask wait elsewhere", operation);
    }
}

/* Let the block through its barrier. False if no thread is at one, that is if all have finished. */
static bool complete_barrier(void) {
    const Thread *end = threads + thread_count, *leader = threads;
    while (leader < end && leader->state != AT_BARRIER) leader++;
    if (leader == end) return false;

    for (int number = 0; number < thread_count; number++) {
        const Thread *thread = &threads[number];
        if (wait_together(thread, leader)) continue;
        blame(leader);
        if (thread->state == FINISHED) fault("divergent barrier: thread %d has returned", number);
        fault("divergent barrier: thread %d waits at %s", number, thread->location);
    }
    for (int number = 0; number < thread_count; number++) threads[number].state = READY;
    memory_pass_barrier();
    return true;
}

static void run_block(long number) {
    block = (Triple){number % grid.x, number / grid.x % grid.y, number / grid.x / grid.y};
    memory_begin_block();
    for (int thread = 0; thread < thread_count; thread++) threads[thread].state = NEW;
    int warps = (thread_count + WARP - 1) / WARP;
    do {
        for (int position = 0; position < warps; position++)
            run_warp(in_order(position, warps) * WARP);
    } while (complete_barrier());
}

static void run_grid(void) {
    static int fibers;
    while (fibers < thread_count) create_fiber(fibers++);
    long blocks = (long)grid.x * grid.y * grid.z;
    for (long position = 0; position < blocks; position++) run_block(in_order(position, blocks));
}

/* Run a kernel on the watched arrays. Returns the first fault, or an empty string. */
const char *emu_launch(Kernel entry, const uint64_t *words, const Triple *grid_shape,
                       int block_size, int reverse) {
    kernel = entry;
    arguments = words;
    grid = *grid_shape;
    thread_count = block_size;
    reversed = reverse;
    message[0] = '\0';
    if (!_setjmp(launch_failed)) run_grid();
    memory_end_launch();
    return message;
}
