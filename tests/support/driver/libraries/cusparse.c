/* The one product of cuSPARSE that gpuclust asks of CuPy: a CSR matrix times a vector. */
#include "values.h"

enum { SPARSE_NOT_SUPPORTED = 10, INDEX_32 = 2 };

typedef struct { u64 stream; } Handle;
typedef struct { long rows, entries; int32_t *starts, *columns; void *values; } Csr;
typedef struct { void *values; } Vector;

int cusparseCreate(Handle **handle) { *handle = calloc(1, sizeof(Handle)); return SUCCESS; }

int cusparseDestroy(void *any) { free(any); return SUCCESS; }
ALIAS(cusparseDestroySpMat, cusparseDestroy);
ALIAS(cusparseDestroyDnVec, cusparseDestroy);

/* CuPy gives each matrix one of these, which the product does not read. */
int cusparseCreateMatDescr(void **description) { *description = malloc(1); return SUCCESS; }
ALIAS(cusparseDestroyMatDescr, cusparseDestroy);

const char *cusparseGetErrorName(int status) { return "CUSPARSE_STATUS_NOT_IN_THE_STAND_IN"; }
ALIAS(cusparseGetErrorString, cusparseGetErrorName);

int cusparseGetVersion(Handle *handle, int *version) { *version = 12500; return SUCCESS; }

int cusparseSetStream(Handle *handle, u64 stream) { handle->stream = stream; return SUCCESS; }

int cusparseCreateCsr(Csr **matrix, long rows, long width, long entries, int32_t *starts,
                      int32_t *columns, void *values, int start_type, int column_type) {
    if (start_type != INDEX_32 || column_type != INDEX_32) return SPARSE_NOT_SUPPORTED;
    *matrix = malloc(sizeof(Csr));
    **matrix = (Csr){rows, entries, starts, columns, values};
    return SUCCESS;
}

int cusparseCreateDnVec(Vector **vector, long size, void *values) {
    *vector = malloc(sizeof(Vector));
    (*vector)->values = values;
    return SUCCESS;
}

int cusparseSpMV_bufferSize(Handle *handle, int transpose, void *alpha, Csr *a, Vector *x,
                            void *beta, Vector *y, int type, int algorithm, size_t *bytes) {
    *bytes = 0;
    return SUCCESS;
}

/* y = alpha a x + beta y */
int cusparseSpMV(Handle *handle, int transpose, void *alpha, Csr *a, Vector *x, void *beta,
                 Vector *y, int type) {
    if (transpose) return SPARSE_NOT_SUPPORTED;
    queued(handle->stream, "library spmv %ld %ld", a->entries * (4 + size_of(type)), a->entries);
    for (long row = 0; row < a->rows; row++) {
        double sum = 0;
        for (long i = a->starts[row]; i < a->starts[row + 1]; i++)
            sum += load(a->values, type, i) * load(x->values, type, a->columns[i]);
        double kept = load(beta, type, 0) ? load(beta, type, 0) * load(y->values, type, row) : 0;
        store(y->values, type, row, load(alpha, type, 0) * sum + kept);
    }
    return SUCCESS;
}
