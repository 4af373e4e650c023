/* What threads.c and memory.c share. Compiled kernels and Python call the names with emu_. */
#include <stdbool.h>
#include <stdint.h>

enum { WARP = 32, MAX_THREADS = 1024 };

/* "file.py:line" of the statement being run. Kernels keep it up to date. */
extern const char *emu_location;

/* The running thread's number within its block. */
extern int current_thread;

/* End the launch with a message, formatted as by printf. */
_Noreturn void fault(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Whether an address is in a thread's stack, as those of local arrays are. */
bool is_local(const char *address);

/* What orders accesses to memory. */
void memory_begin_block(void);
void memory_pass_barrier(void);
void memory_pass_syncwarp(int warp);
void memory_end_launch(void);
