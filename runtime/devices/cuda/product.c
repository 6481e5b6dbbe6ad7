/* cuBLASLt is column-major, so it sees each of our matrices transposed. It is asked for c' = b' a'.
 */
#include "devices/cuda/product.h"

#include "devices/cuda/kernels/launchers.h"

struct description {
    cublasLtMatmulDescOpaque_t operation;
    cublasLtMatrixLayoutOpaque_t first, second, start, result;
    cublasLtMatmulPreferenceOpaque_t preference;
};

static bool check(struct gpu_queue *queue, cublasStatus_t status, const char *call) {
    return status == CUBLAS_STATUS_SUCCESS ||
           gpu_fail(queue, "%s failed: %s", call, cublasLtGetStatusString(status));
}

#define BLAS(function, ...) check(queue, function(__VA_ARGS__), #function)
#define SET(kind, object, attribute, value)                                                        \
    BLAS(cublasLt##kind##SetAttribute, object, attribute, &(value), sizeof(value))

static bool describe_matrix(struct gpu_queue *queue, cublasLtMatrixLayout_t layout,
                            struct gpu_view view, size_t repeats, bool moves) {
    cudaDataType type = view.dtype == GINC_BF16  ? CUDA_R_16BF
                        : view.dtype == GINC_F16 ? CUDA_R_16F
                                                 : CUDA_R_32F;
    int32_t count = (int32_t)repeats;
    int64_t step = moves ? (int64_t)(view.rows * view.stride) : 0;
    return BLAS(cublasLtMatrixLayoutInit, layout, type, view.cols, view.rows,
                (int64_t)view.stride) &&
           (!repeats ||
            (SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, count) &&
             SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, step)));
}

static bool describe_operation(struct gpu_queue *queue, cublasLtMatmulDesc_t operation,
                               const struct gpu_product *p) {
    int32_t first = p->transpose_b ? CUBLAS_OP_T : CUBLAS_OP_N;
    int32_t second = p->transpose_a ? CUBLAS_OP_T : CUBLAS_OP_N;
    uint32_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    cublasComputeType_t arithmetic =
        queue->uses_tf32 ? CUBLAS_COMPUTE_32F_FAST_TF32 : CUBLAS_COMPUTE_32F;
    return BLAS(cublasLtMatmulDescInit, operation, arithmetic, CUDA_R_32F) &&
           SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSA, first) &&
           SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_TRANSB, second) &&
           (!p->is_bias ||
            (SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_EPILOGUE, epilogue) &&
             SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, p->addend.data)));
}

/* The alignment that every row's start has, up to 256 bytes. */
static uint32_t alignment_of(struct gpu_view view) {
    uintptr_t bits = (uintptr_t)view.data | view.stride * ginc_dtype_bytes(view.dtype) | 256;
    return (uint32_t)(bits & -bits);
}

/* A product that is split along its depth must add its parts in float32, and in a fixed order. */
static bool describe_preference(struct gpu_queue *queue, cublasLtMatmulPreference_t preference,
                                const struct gpu_product *p, struct gpu_view start) {
    uint64_t bytes = BLAS_WORKSPACE_BYTES;
    uint32_t schemes = CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE;
    uint32_t aligned[] = {alignment_of(p->b), alignment_of(p->a), alignment_of(start),
                          alignment_of(p->c)};
    return BLAS(cublasLtMatmulPreferenceInit, preference) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, bytes) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, schemes) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES,
               aligned[0]) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES,
               aligned[1]) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES,
               aligned[2]) &&
           SET(MatmulPreference, preference, CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES,
               aligned[3]);
}

/* The choice is the library's heuristic, never a timing, so it is the same in every run. False if
 * there is no method for this product. */
static bool try_product(struct gpu_queue *queue, const struct gpu_product *p) {
    const bool adds = p->addend.data && !p->is_bias;
    const float alpha = 1, beta = adds;
    struct gpu_view start = adds ? p->addend : p->c;
    struct description d;
    if (!describe_operation(queue, &d.operation, p) ||
        !describe_matrix(queue, &d.first, p->b, p->repeats, true) ||
        !describe_matrix(queue, &d.second, p->a, p->repeats, false) ||
        !describe_matrix(queue, &d.start, start, p->repeats, true) ||
        !describe_matrix(queue, &d.result, p->c, p->repeats, true) ||
        !describe_preference(queue, &d.preference, p, start))
        return true;
    cublasLtMatmulHeuristicResult_t best;
    int found = 0;
    cublasStatus_t status =
        cublasLtMatmulAlgoGetHeuristic(queue->blas, &d.operation, &d.first, &d.second, &d.start,
                                       &d.result, &d.preference, 1, &best, &found);
    if (status == CUBLAS_STATUS_NOT_SUPPORTED || (status == CUBLAS_STATUS_SUCCESS && found == 0))
        return false;
    if (check(queue, status, "cublasLtMatmulAlgoGetHeuristic"))
        BLAS(cublasLtMatmul, queue->blas, &d.operation, &alpha, p->b.data, &d.first, p->a.data,
             &d.second, &beta, start.data, &d.start, p->c.data, &d.result, &best.algo,
             queue->blas_workspace, BLAS_WORKSPACE_BYTES, queue->stream);
    return true;
}

void gpu_multiply(struct gpu_queue *queue, struct gpu_product p) {
    size_t depth = p.transpose_a ? p.a.rows : p.a.cols;
    if (!gpu_is_running(queue) || p.c.rows * p.c.cols == 0 || (depth && try_product(queue, &p)))
        return;
    /* Not every shape has a method with an epilogue, and none has an empty depth. */
    launch_fill(queue, p.c, p.addend);
    p.addend = p.c;
    p.is_bias = false;
    if (depth && !try_product(queue, &p))
        gpu_fail(queue, "cuBLASLt has no method for a product of %zu by %zu by %zu", p.c.rows,
                 p.c.cols, depth);
}
