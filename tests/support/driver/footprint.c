/* How many different bytes a launch loads: a hash table of chunks, with a bit for each byte. */
#include "driver.h"

enum { CHUNK = 64, SLOT_BITS = 20, SLOTS = 1 << SLOT_BITS };

static struct { u64 launch, chunk, bits; } slots[SLOTS];
static u64 launch, chunks, bytes;

void start_footprint(void) {
    launch++;
    chunks = bytes = 0;
}

/* A load is aligned, so it lies in one chunk. Once the table is half full, every load counts. */
void note_load(const void *address, int size) {
    if (chunks == SLOTS / 2) {
        bytes += size;
        return;
    }
    u64 chunk = (u64)address / CHUNK, bits = bit_mask((u64)address % CHUNK, size);
    u64 at = chunk * 0x9e3779b97f4a7c15 >> (64 - SLOT_BITS);
    while (slots[at].launch == launch && slots[at].chunk != chunk) at = (at + 1) % SLOTS;
    if (slots[at].launch != launch) {
        slots[at].launch = launch, slots[at].chunk = chunk, slots[at].bits = 0;
        chunks++;
    }
    if (bits & ~slots[at].bits) bytes += __builtin_popcountll(bits & ~slots[at].bits);
    slots[at].bits |= bits;
}

u64 footprint(void) { return bytes; }
