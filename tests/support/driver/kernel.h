/* What a translated kernel sees: its thread's place, and the instructions that C lacks.
 * Every PTX register is a u64 that holds the bits of its value. */
#include <stdint.h>

typedef uint64_t u64;
typedef unsigned __int128 u128;

typedef struct {
    uint32_t tid[3], ntid[3], ctaid[3], nctaid[3], laneid, warpid;
    u64 shared; /* the block's shared memory. It lies below 4 GB, since PTX keeps 32 bits of it. */
    u64 bytes_read, multiply_adds; /* of the launch so far */
    int notes_loads;
} Place;
extern Place place;
void note_load(const void *address, int size);

enum { STATIC_SHARED_BYTES = 48 << 10, SHARED_BYTES = 112 << 10 };

/* A fault ends the launch, which returns its CUDA error code. */
enum { ILLEGAL_ADDRESS = 700, DEADLOCK = 702, ASSERTION = 710, MISALIGNED_ADDRESS = 716 };
_Noreturn void fault(int code, const char *what);

void sync_block(void);
int count_in_block(int predicate);
void sync_warp(uint32_t mask);
u64 exchange(uint32_t mask, u64 value, int source_lane);
uint32_t ballot(uint32_t mask, int predicate);
float as_f16(u64 bits);
u64 of_f16(float value);
int fesetround(int mode);

#define INLINE static inline __attribute__((always_inline))

INLINE float as_f32(u64 bits) { return (union { uint32_t bits; float value; }){bits}.value; }
INLINE double as_f64(u64 bits) { return (union { u64 bits; double value; }){bits}.value; }
INLINE u64 of_f32(float value) { return (union { float value; uint32_t bits; }){value}.bits; }
INLINE u64 of_f64(double value) { return (union { double value; u64 bits; }){value}.bits; }

/* `.ftz`, which CuPy asks for in all of its own kernels: a subnormal float32 is zero. */
INLINE u64 flushed(u64 bits) { return bits & 0x7f800000 ? bits : bits & 0x80000000; }

INLINE void *aligned(u64 address, int bytes) {
    if (__builtin_expect(address & (bytes - 1), 0)) fault(MISALIGNED_ADDRESS, "misaligned address");
    return (void *)address;
}

/* In a rounding mode other than to nearest. The volatile values keep the arithmetic inside. */
enum { rn = 0, rm = 0x400, rp = 0x800, rz = 0xc00 };
#define OPAQUE(x) ({ volatile __typeof__(x) opaque = (x); opaque; })
#define ROUNDED(mode, x) \
    ({ fesetround(mode); volatile __typeof__(x) rounded = (x); fesetround(rn); rounded; })

INLINE u64 prmt(u64 low, u64 high, u64 selectors) {
    u64 bytes = (uint32_t)low | high << 32, result = 0;
    for (int i = 0; i < 4; i++) {
        int selector = selectors >> 4 * i & 15;
        u64 byte = bytes >> 8 * (selector & 7) & 255;
        if (selector & 8) byte = byte & 128 ? 255 : 0; /* the sign, spread */
        result |= byte << 8 * i;
    }
    return result;
}

INLINE u64 lop3(u64 a, u64 b, u64 c, u64 truth_table) {
    u64 result = 0;
    for (int row = 0; row < 8; row++)
        if (truth_table >> row & 1)
            result |= (row & 4 ? a : ~a) & (row & 2 ? b : ~b) & (row & 1 ? c : ~c);
    return result;
}

INLINE u64 reversed_bits(u64 value, int bits) {
    u64 result = 0;
    for (int i = 0; i < bits; i++) result |= (value >> i & 1) << (bits - 1 - i);
    return result;
}

INLINE u64 bit_mask(u64 start, u64 length) {
    return (((u128)1 << (length & 255)) - 1) << (start & 255);
}

/* The lane that a shuffle reads, or -1 if that is out of range. `limits` is PTX's operand c. */
enum { up, down, bfly, idx };
INLINE int shuffle_source(int mode, int offset, int limits) {
    int lane = place.laneid, segment = limits >> 8 & 31;
    int bound = (lane & segment) | (limits & 31 & ~segment);
    offset &= 31;
    if (mode == up) return lane - offset >= bound ? lane - offset : -1;
    int source = (lane & segment) | (offset & ~segment);
    if (mode != idx) source = mode == down ? lane + offset : lane ^ offset;
    return source <= bound ? source : -1;
}
