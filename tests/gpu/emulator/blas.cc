/* cuBLASLt's product, which checks the rules that its header and manual give. */
#include "emulator.h"

#include <algorithm>
#include <cmath>
#include <cublasLt.h>
#include <vector>

using namespace emulator;

namespace {

struct layout {
    cudaDataType type;
    uint64_t rows, cols;
    int64_t ld, step;
    int32_t batches;

    size_t element_bytes() const {
        return type == CUDA_R_32F ? 4 : 2;
    }

    size_t bytes() const {
        return ((batches - 1) * step + (cols - 1) * ld + rows) * element_bytes();
    }
};

struct operation {
    int32_t flips[2];
    uint32_t epilogue;
    const void *bias;
    bool uses_tf32;
};

struct wishes {
    uint64_t workspace_bytes;
    uint32_t schemes, alignments[4];
};

template <typename Own, typename Opaque> Own &inside(Opaque *opaque) {
    static_assert(sizeof(Own) <= sizeof(Opaque));
    return *reinterpret_cast<Own *>(opaque);
}

template <typename T> cublasStatus_t set(T &member, const void *value, size_t bytes) {
    require(bytes == sizeof member, "an attribute must have its documented size");
    std::memcpy(&member, value, bytes);
    return CUBLAS_STATUS_SUCCESS;
}

float read(cudaDataType type, const void *start, size_t i) {
    if (type == CUDA_R_32F)
        return static_cast<const float *>(start)[i];
    return type == CUDA_R_16F ? __half2float(static_cast<const __half *>(start)[i])
                              : __bfloat162float(static_cast<const __nv_bfloat16 *>(start)[i]);
}

void write(cudaDataType type, void *start, size_t i, float value) {
    if (type == CUDA_R_32F)
        static_cast<float *>(start)[i] = value;
    else if (type == CUDA_R_16F)
        static_cast<__half *>(start)[i] = __float2half(value);
    else
        static_cast<__nv_bfloat16 *>(start)[i] = __float2bfloat16(value);
}

/* 11 significant bits. */
float to_tf32(float x) {
    int exponent;
    float fraction = std::frexp(x, &exponent);
    return std::ldexp(std::round(fraction * 2048), exponent - 11);
}

struct product {
    operation op;
    layout a, b, c, d;

    size_t depth() const {
        return op.flips[0] == CUBLAS_OP_T ? a.rows : a.cols;
    }

    void check() const {
        bool flips_a = op.flips[0] == CUBLAS_OP_T, flips_b = op.flips[1] == CUBLAS_OP_T;
        require((flips_a ? a.cols : a.rows) == d.rows && (flips_b ? b.rows : b.cols) == d.cols &&
                    (flips_b ? b.cols : b.rows) == depth() && c.rows == d.rows && c.cols == d.cols,
                "a product's sizes must agree");
        require(a.type == b.type && c.type == d.type && (d.type == a.type || d.type == CUDA_R_32F),
                "CUBLAS_COMPUTE_32F does not take these types");
        require(!op.uses_tf32 || a.type == CUDA_R_32F, "TF32 is for operands in float32");
        require(a.batches == d.batches && b.batches == d.batches && c.batches == d.batches,
                "a product's batch counts must agree");
        require((op.epilogue == CUBLASLT_EPILOGUE_BIAS) == (op.bias != nullptr),
                "a bias and its epilogue go together");
    }

    /* One batch of an operand, with the depth along its rows. */
    std::vector<float> widen(const layout &x, const void *start, size_t batch, bool flips) const {
        std::vector<float> values(x.rows * x.cols);
        for (size_t col = 0; col < x.cols; col++)
            for (size_t row = 0; row < x.rows; row++)
                values[flips ? row * x.cols + col : col * x.rows + row] =
                    read(x.type, start, batch * x.step + col * x.ld + row);
        if (op.uses_tf32)
            std::transform(values.begin(), values.end(), values.begin(), to_tf32);
        return values;
    }

    void run(const void *A, const void *B, const void *C, void *D, float alpha, float beta) const {
        for (size_t batch = 0, k = depth(); batch < static_cast<size_t>(d.batches); batch++) {
            std::vector<float> left = widen(a, A, batch, op.flips[0] == CUBLAS_OP_N);
            std::vector<float> right = widen(b, B, batch, op.flips[1] == CUBLAS_OP_T);
            for (size_t i = 0; i < d.rows * d.cols; i++) {
                size_t row = i % d.rows, col = i / d.rows;
                double sum = 0;
                for (size_t p = 0; p < k; p++)
                    sum += static_cast<double>(left[row * k + p]) * right[col * k + p];
                sum = alpha * sum + (op.bias != nullptr ? read(d.type, op.bias, row) : 0);
                sum += beta != 0 ? beta * read(c.type, C, batch * c.step + col * c.ld + row) : 0;
                write(d.type, D, batch * d.step + col * d.ld + row, static_cast<float>(sum));
            }
        }
    }
};

product describe(cublasLtMatmulDesc_t op, cublasLtMatrixLayout_t a, cublasLtMatrixLayout_t b,
                 cublasLtMatrixLayout_t c, cublasLtMatrixLayout_t d) {
    product p = {inside<operation>(op), inside<layout>(a), inside<layout>(b), inside<layout>(c),
                 inside<layout>(d)};
    p.check();
    return p;
}

void check_matrix(const layout &x, const void *start, uint32_t alignment) {
    require(is_on_gpu(current_gpu(), start, x.bytes()), "a matrix must lie in the GPU's memory");
    require(
        (reinterpret_cast<uintptr_t>(start) | (x.ld | x.step) * x.element_bytes()) % alignment == 0,
        "a matrix must be as aligned as the heuristic was told");
}

bool overlap(const void *a, size_t a_bytes, const void *b, size_t b_bytes) {
    return a < static_cast<const char *>(b) + b_bytes && b < static_cast<const char *>(a) + a_bytes;
}

} // namespace

struct cublasLtContext {
    int gpu;
};

#define BEGIN                                                                                      \
    call own(__func__);                                                                            \
    if (own.fails)                                                                                 \
    return CUBLAS_STATUS_INTERNAL_ERROR

const char *cublasLtGetStatusString(cublasStatus_t /*status*/) {
    return "emulated failure";
}

cublasStatus_t cublasLtCreate(cublasLtHandle_t *lightHandle) {
    BEGIN;
    *lightHandle = new cublasLtContext{current_gpu()};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtDestroy(cublasLtHandle_t lightHandle) {
    BEGIN;
    delete lightHandle;
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutInit_internal(cublasLtMatrixLayout_t matLayout, size_t /*size*/,
                                                 cudaDataType type, uint64_t rows, uint64_t cols,
                                                 int64_t ld) {
    BEGIN;
    require(rows > 0 && cols > 0, "a matrix must not be empty");
    require(static_cast<uint64_t>(ld) >= rows, "a leading dimension must be at least the rows");
    inside<layout>(matLayout) = {type, rows, cols, ld, 0, 1};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatrixLayoutSetAttribute(cublasLtMatrixLayout_t matLayout,
                                                cublasLtMatrixLayoutAttribute_t attr,
                                                const void *buf, size_t sizeInBytes) {
    BEGIN;
    if (attr == CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT)
        return set(inside<layout>(matLayout).batches, buf, sizeInBytes);
    require(attr == CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, "that attribute is not emulated");
    return set(inside<layout>(matLayout).step, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulDescInit_internal(cublasLtMatmulDesc_t matmulDesc, size_t /*size*/,
                                               cublasComputeType_t computeType,
                                               cudaDataType_t scaleType) {
    BEGIN;
    bool uses_tf32 = computeType == CUBLAS_COMPUTE_32F_FAST_TF32;
    require((computeType == CUBLAS_COMPUTE_32F || uses_tf32) && scaleType == CUDA_R_32F,
            "only products that add in float32 are emulated");
    inside<operation>(matmulDesc) = {
        {CUBLAS_OP_N, CUBLAS_OP_N}, CUBLASLT_EPILOGUE_DEFAULT, nullptr, uses_tf32};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulDescSetAttribute(cublasLtMatmulDesc_t matmulDesc,
                                              cublasLtMatmulDescAttributes_t attr, const void *buf,
                                              size_t sizeInBytes) {
    BEGIN;
    auto &op = inside<operation>(matmulDesc);
    if (attr == CUBLASLT_MATMUL_DESC_TRANSA || attr == CUBLASLT_MATMUL_DESC_TRANSB)
        return set(op.flips[attr - CUBLASLT_MATMUL_DESC_TRANSA], buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_DESC_EPILOGUE)
        return set(op.epilogue, buf, sizeInBytes);
    require(attr == CUBLASLT_MATMUL_DESC_BIAS_POINTER, "that attribute is not emulated");
    return set(op.bias, buf, sizeInBytes);
}

cublasStatus_t cublasLtMatmulPreferenceInit_internal(cublasLtMatmulPreference_t pref,
                                                     size_t /*size*/) {
    BEGIN;
    inside<wishes>(pref) = {0, CUBLASLT_REDUCTION_SCHEME_MASK, {256, 256, 256, 256}};
    return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasLtMatmulPreferenceSetAttribute(cublasLtMatmulPreference_t pref,
                                                    cublasLtMatmulPreferenceAttributes_t attr,
                                                    const void *buf, size_t sizeInBytes) {
    BEGIN;
    auto &wanted = inside<wishes>(pref);
    if (attr == CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES)
        return set(wanted.workspace_bytes, buf, sizeInBytes);
    if (attr == CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK)
        return set(wanted.schemes, buf, sizeInBytes);
    unsigned matrix = attr - CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES;
    require(matrix < 4, "that attribute is not emulated");
    return set(wanted.alignments[matrix], buf, sizeInBytes);
}

/* The library need not have a method for every shape. This has none for a bias of a few rows. */
cublasStatus_t cublasLtMatmulAlgoGetHeuristic(
    cublasLtHandle_t /*lightHandle*/, cublasLtMatmulDesc_t operationDesc,
    cublasLtMatrixLayout_t Adesc, cublasLtMatrixLayout_t Bdesc, cublasLtMatrixLayout_t Cdesc,
    cublasLtMatrixLayout_t Ddesc, cublasLtMatmulPreference_t preference, int /*requestedAlgoCount*/,
    cublasLtMatmulHeuristicResult_t heuristicResultsArray[], int *returnAlgoCount) {
    BEGIN;
    product p = describe(operationDesc, Adesc, Bdesc, Cdesc, Ddesc);
    inside<wishes>(&heuristicResultsArray->algo) = inside<wishes>(preference);
    *returnAlgoCount = p.op.bias != nullptr && p.d.rows <= 2 ? 0 : 1;
    return *returnAlgoCount != 0 ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_NOT_SUPPORTED;
}

cublasStatus_t cublasLtMatmul(cublasLtHandle_t lightHandle, cublasLtMatmulDesc_t computeDesc,
                              const void *alpha, const void *A, cublasLtMatrixLayout_t Adesc,
                              const void *B, cublasLtMatrixLayout_t Bdesc, const void *beta,
                              const void *C, cublasLtMatrixLayout_t Cdesc, void *D,
                              cublasLtMatrixLayout_t Ddesc, const cublasLtMatmulAlgo_t *algo,
                              void *workspace, size_t workspaceSizeInBytes, cudaStream_t stream) {
    BEGIN;
    product p = describe(computeDesc, Adesc, Bdesc, Cdesc, Ddesc);
    const auto &wanted = inside<const wishes>(algo);
    int gpu = current_gpu();
    require(lightHandle->gpu == gpu && gpu_of(stream) == gpu,
            "a handle and a stream must be those of the current GPU");
    check_matrix(p.a, A, wanted.alignments[0]);
    check_matrix(p.b, B, wanted.alignments[1]);
    check_matrix(p.c, C, wanted.alignments[2]);
    check_matrix(p.d, D, wanted.alignments[3]);
    require(!overlap(D, p.d.bytes(), A, p.a.bytes()) && !overlap(D, p.d.bytes(), B, p.b.bytes()) &&
                (C == D || !overlap(D, p.d.bytes(), C, p.c.bytes())),
            "a result may share memory only with the whole of C");
    require(p.op.bias == nullptr || is_on_gpu(gpu, p.op.bias, p.d.rows * p.d.element_bytes()),
            "a bias must lie in the GPU's memory");
    require(workspaceSizeInBytes >= wanted.workspace_bytes &&
                reinterpret_cast<uintptr_t>(workspace) % 256 == 0 &&
                is_on_gpu(gpu, workspace, workspaceSizeInBytes),
            "the workspace must be as large as promised, and aligned to 256 bytes");
    float scale = *static_cast<const float *>(alpha), share = *static_cast<const float *>(beta);
    enqueue_launch(stream, [=] { p.run(A, B, C, D, scale, share); });
    return CUBLAS_STATUS_SUCCESS;
}
