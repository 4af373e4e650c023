/* Runs a grid: one block at a time, and in it one fiber for each thread, in turn. */
#include <fenv.h>
#include <immintrin.h>
#include <setjmp.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>

#include "driver.h"

enum { MOST_THREADS = 1024, STACK_BYTES = 256 << 10, SAVED_REGISTERS = 6 };

Place place;

static Compiled kernel;
static void **arguments;
static sigjmp_buf launch;
static const char *fault_text;

static char *stacks;
static void *stack_pointers[MOST_THREADS], *scheduler;
static int threads, current;
static int progress; /* in this turn of all threads, one has reached a barrier or has ended */

static int running, at_barrier, barriers_passed;
static uint32_t alive[32], arrived[32]; /* the lanes of each warp */
static u64 offered[MOST_THREADS], received[MOST_THREADS];
static int sources[MOST_THREADS]; /* the lane that each thread reads in a shuffle */

float as_f16(u64 bits) { return _cvtsh_ss(bits); }

u64 of_f16(float value) { return _cvtss_sh(value, _MM_FROUND_CUR_DIRECTION); }

void fault(int code, const char *what) {
    fault_text = what;
    siglongjmp(launch, code);
}

static void on_segmentation_fault(int signal) { fault(ILLEGAL_ADDRESS, "illegal address"); }

/* Save this fiber's stack pointer, and continue another. swapcontext would make a system call. */
__attribute__((naked)) static void switch_fiber(void **save, void *resume) {
    __asm__("push %rbp; push %rbx; push %r12; push %r13; push %r14; push %r15;"
            "mov %rsp, (%rdi); mov %rsi, %rsp;"
            "pop %r15; pop %r14; pop %r13; pop %r12; pop %rbx; pop %rbp; ret");
}

static void enter(int thread) {
    current = thread;
    place.laneid = thread % 32;
    place.warpid = thread / 32;
    int flat = (int)place.ntid[0] == threads;
    place.tid[0] = flat ? thread : thread % place.ntid[0];
    place.tid[1] = flat ? 0 : thread / place.ntid[0] % place.ntid[1];
    place.tid[2] = flat ? 0 : thread / place.ntid[0] / place.ntid[1];
}

/* Straight on to the next living thread, since most of the time goes into switching. */
static void yield(void) {
    int from = current, next = current;
    do {
        if (++next < threads) continue;
        if (!progress) fault(DEADLOCK, "threads wait at different barriers");
        next = progress = 0;
    } while (!(alive[next / 32] >> next % 32 & 1));
    if (next == from) return;
    enter(next);
    switch_fiber(&stack_pointers[from], stack_pointers[next]);
}

void sync_block(void) {
    int barrier = barriers_passed;
    at_barrier++;
    progress = 1;
    while (barrier == barriers_passed) {
        if (at_barrier < running) {
            yield();
        } else {
            at_barrier = 0;
            barriers_passed++;
            progress = 1;
        }
    }
}

int count_in_block(int predicate) {
    offered[current] = predicate;
    sync_block();
    int count = 0;
    for (int thread = 0; thread < threads; thread++)
        count += (alive[thread / 32] >> thread % 32 & 1) && offered[thread];
    sync_block();
    return count;
}

/* Wait for the lanes of the mask. The one that finds them all there is told which they are. */
static inline uint32_t meet(uint32_t mask) {
    int warp = current / 32;
    uint32_t lane = 1u << current % 32;
    arrived[warp] |= lane;
    progress = 1;
    while (arrived[warp] & lane) {
        uint32_t expected = (mask | lane) & alive[warp];
        if ((arrived[warp] & expected) != expected) {
            yield();
        } else {
            arrived[warp] &= ~expected;
            progress = 1;
            return expected;
        }
    }
    return 0;
}

void sync_warp(uint32_t mask) { meet(mask); }

u64 exchange(uint32_t mask, u64 value, int source_lane) {
    offered[current] = value;
    sources[current] = source_lane < 0 ? current % 32 : source_lane;
    int first = current / 32 * 32;
    for (uint32_t lanes = meet(mask); lanes; lanes &= lanes - 1) {
        int thread = first + __builtin_ctz(lanes);
        received[thread] = offered[first + sources[thread]];
    }
    return received[current];
}

uint32_t ballot(uint32_t mask, int predicate) {
    offered[current] = predicate;
    sync_warp(mask);
    uint32_t votes = 0;
    for (int lane = 0; lane < 32; lane++)
        votes |= (uint32_t)(offered[current / 32 * 32 + lane] & 1) << lane;
    votes &= mask & alive[current / 32];
    sync_warp(mask);
    return votes;
}

static void run_fiber(void) {
    kernel.body(arguments);
    alive[current / 32] &= ~(1u << current % 32);
    progress = 1;
    if (--running) yield();
    switch_fiber(&stack_pointers[current], scheduler);
}

static void run_block_in_fibers(void) {
    memset((void *)place.shared, 0xff, STATIC_SHARED_BYTES); /* NaN, or -1 */
    memset(alive, 0, sizeof alive);
    memset(arrived, 0, sizeof arrived);
    running = threads;
    at_barrier = 0;
    for (int thread = 0; thread < threads; thread++) {
        /* The tops are staggered, or all stacks would share a few sets of the cache. */
        char *top = stacks + (u64)(thread + 1) * STACK_BYTES - thread % 256 * 192;
        void **return_address = (void **)top - 2;
        *return_address = run_fiber;
        stack_pointers[thread] = return_address - SAVED_REGISTERS;
        alive[thread / 32] |= 1u << thread % 32;
    }
    enter(0);
    switch_fiber(&scheduler, stack_pointers[0]);
}

static void run_block(void) {
    if (kernel.synchronises) return run_block_in_fibers();
    for (int thread = 0; thread < threads; thread++) {
        enter(thread);
        kernel.body(arguments);
    }
}

static void *new_memory(u64 bytes, int flags) {
    return mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | flags, -1, 0);
}

int run_grid(Compiled compiled, const char *name, void **parameters) {
    if (!stacks) {
        stacks = new_memory((u64)MOST_THREADS * STACK_BYTES, MAP_NORESERVE);
        place.shared = (u64)new_memory(SHARED_BYTES, MAP_32BIT);
    }
    kernel = compiled;
    arguments = parameters;
    threads = place.ntid[0] * place.ntid[1] * place.ntid[2];

    struct sigaction ours = {.sa_handler = on_segmentation_fault}, theirs;
    sigaction(SIGSEGV, &ours, &theirs);
    int status = sigsetjmp(launch, 1);
    uint32_t *block = place.ctaid;
    if (status == SUCCESS) {
        for (block[2] = 0; block[2] < place.nctaid[2]; block[2]++)
            for (block[1] = 0; block[1] < place.nctaid[1]; block[1]++)
                for (block[0] = 0; block[0] < place.nctaid[0]; block[0]++) run_block();
    } else {
        fprintf(stderr, "%s: %s, in block %u, thread %d\n", name, fault_text, block[0], current);
    }
    sigaction(SIGSEGV, &theirs, NULL);
    return status;
}
