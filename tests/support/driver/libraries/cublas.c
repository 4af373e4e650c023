/* The calls of cuBLAS that gpuclust makes through CuPy, as plain loops. Matrices go by columns. */
#include <math.h>

#include "values.h"

enum { BLAS_INVALID_VALUE = 7 };

typedef struct { u64 stream; int pointer_mode, math_mode; } Handle;

int cublasCreate_v2(Handle **handle) { *handle = calloc(1, sizeof(Handle)); return SUCCESS; }

int cublasDestroy_v2(Handle *handle) { free(handle); return SUCCESS; }

int cublasSetStream_v2(Handle *handle, u64 stream) { handle->stream = stream; return SUCCESS; }

int cublasGetPointerMode_v2(Handle *handle, int *mode) { *mode = handle->pointer_mode; return SUCCESS; }

int cublasSetPointerMode_v2(Handle *handle, int mode) { handle->pointer_mode = mode; return SUCCESS; }

int cublasGetMathMode(Handle *handle, int *mode) { *mode = handle->math_mode; return SUCCESS; }

int cublasSetMathMode(Handle *handle, int mode) { handle->math_mode = mode; return SUCCESS; }

/* Element (i, j) is at i * down + j * across. */
typedef struct { void *values; int type; long down, across; } Matrix;

static Matrix matrix(void *values, int type, int leading, int transposed) {
    return transposed ? (Matrix){values, type, leading, 1} : (Matrix){values, type, 1, leading};
}

static Matrix column(void *values, int type, int step) { return (Matrix){values, type, step, 0}; }

static double at(Matrix a, long i, long j) { return load(a.values, a.type, i * a.down + j * a.across); }

/* A float32 sum as the worst tensor core would make it: towards zero. */
static double truncated(double exact) {
    float nearest = exact;
    return fabs(nearest) > fabs(exact) ? nextafterf(nearest, 0) : nearest;
}

/* c = alpha a b + beta c, for a of m x k and b of k x n. */
static int product(Handle *handle, const char *name, int m, int n, int k, double alpha, Matrix a,
                   Matrix b, double beta, Matrix c) {
    if (device_of(a.values) < 0 || device_of(b.values) < 0) return BLAS_INVALID_VALUE;
    u64 bytes = ((u64)m * k + (u64)k * n) * size_of(a.type);
    queued(handle->stream, "library %s %lu %lu", name, bytes, (u64)m * n * k);
    for (long j = 0; j < n && card.run_kernels; j++) {
        for (long i = 0; i < m; i++) {
            double sum = 0;
            for (long l = 0; l < k; l++) {
                sum += at(a, i, l) * at(b, l, j);
                if (a.type != FLOAT64) sum = a.type == FLOAT16 ? truncated(sum) : (float)sum;
            }
            double kept = beta ? beta * at(c, i, j) : 0;
            store(c.values, c.type, i * c.down + j * c.across, alpha * sum + kept);
        }
    }
    return SUCCESS;
}

int cublasGemmEx(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k, void *alpha,
                 void *a, int type_a, int lda, void *b, int type_b, int ldb, void *beta, void *c,
                 int type_c, int ldc) {
    if (lda < (transpose_a ? k : m) || ldb < (transpose_b ? n : k) || ldc < m)
        return BLAS_INVALID_VALUE;
    int scalar = type_c == FLOAT64 ? FLOAT64 : FLOAT32;
    return product(handle, "gemm", m, n, k, load(alpha, scalar, 0),
                   matrix(a, type_a, lda, transpose_a), matrix(b, type_b, ldb, transpose_b),
                   load(beta, scalar, 0), matrix(c, type_c, ldc, 0));
}
ALIAS(cublasSgemmEx, cublasGemmEx);

#define GEMM(name, type)                                                                          \
    int name(Handle *handle, int transpose_a, int transpose_b, int m, int n, int k, void *alpha,  \
             void *a, int lda, void *b, int ldb, void *beta, void *c, int ldc) {                  \
        return cublasGemmEx(handle, transpose_a, transpose_b, m, n, k, alpha, a, type, lda, b,    \
                            type, ldb, beta, c, type, ldc);                                       \
    }
GEMM(cublasSgemm_v2, FLOAT32)
GEMM(cublasDgemm_v2, FLOAT64)

int cublasDgemv_v2(Handle *handle, int transpose, int m, int n, double *alpha, double *a, int lda,
                   double *x, int step_x, double *beta, double *y, int step_y) {
    return product(handle, "gemv", transpose ? n : m, 1, transpose ? m : n, *alpha,
                   matrix(a, FLOAT64, lda, transpose), column(x, FLOAT64, step_x), *beta,
                   column(y, FLOAT64, step_y));
}

int cublasDaxpy_v2(Handle *handle, int n, double *alpha, double *x, int step_x, double *y, int step_y) {
    queued(handle->stream, "library axpy %lu %d", 16ul * n, n);
    for (long i = 0; i < n; i++) y[i * step_y] += *alpha * x[i * step_x];
    return SUCCESS;
}

int cublasDdot_v2(Handle *handle, int n, double *x, int step_x, double *y, int step_y, double *result) {
    Matrix row = matrix(x, FLOAT64, step_x, 0);
    int status = product(handle, "dot", 1, 1, n, 1, row, column(y, FLOAT64, step_y), 0,
                         column(result, FLOAT64, 1));
    if (device_of(result) < 0) cuStreamSynchronize(handle->stream);
    return status;
}

int cublasDnrm2_v2(Handle *handle, int n, double *x, int step, double *result) {
    int status = cublasDdot_v2(handle, n, x, step, x, step, result);
    *result = sqrt(*result);
    return status;
}
