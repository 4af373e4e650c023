/* Arrays whose type is a cudaDataType. */
#include <stdlib.h>

#include "../driver.h"

enum { FLOAT32, FLOAT64, FLOAT16 };

static inline int size_of(int type) { return type == FLOAT64 ? 8 : type == FLOAT32 ? 4 : 2; }

static inline double load(const void *values, int type, long i) {
    if (type == FLOAT16) return as_f16(((uint16_t *)values)[i]);
    return type == FLOAT32 ? ((float *)values)[i] : ((double *)values)[i];
}

static inline void store(void *values, int type, long i, double value) {
    if (type == FLOAT16) ((uint16_t *)values)[i] = of_f16(value);
    else if (type == FLOAT32) ((float *)values)[i] = value;
    else ((double *)values)[i] = value;
}
