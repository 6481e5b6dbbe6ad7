/* The real part of each example's two-dimensional Fourier transform. For x [length, cols] it sets
 *
 *     y[p, q] = the sum over n and m of x[n, m] cos(2 pi (p n / length + q m / cols))
 *
 * One launch goes across each row, into the workspace. A second goes down the first half of the
 * columns, and y[-p, -q] = y[p, q] gives the rest. */
#include "devices/cuda/kernels/common.cuh"

namespace {

__device__ unsigned next_radix(unsigned length) {
    return length % 4 == 0   ? 4
           : length % 2 == 0 ? 2
           : length % 3 == 0 ? 3
           : length % 5 == 0 ? 5
                             : length;
}

/* Stockham's FFT of `count` interleaved sequences, with a thread for each result of a stage.
 * `from` is twice their size, with them in its first half. Returns the half that has the
 * transforms. */
__device__ const float2 *fft(float2 *from, unsigned count, const gpu_view &twiddles) {
    auto size = static_cast<unsigned>(twiddles.rows);
    unsigned total = size * count;
    float2 *to = from + total;
    __syncthreads();
    for (unsigned length = size; length > 1;) {
        unsigned radix = next_radix(length), part = length / radix;
        for (unsigned i = threadIdx.x; i < total; i += blockDim.x) {
            unsigned q = i % count, k = i / count % radix;
            float2 sum = {0, 0};
            for (unsigned n = i / count / radix; n < length; n += part) {
                const float *turn = row_at(twiddles, k * n % length * (size / length));
                float2 x = from[q + count * n];
                sum.x += x.x * turn[0] + x.y * turn[1];
                sum.y += x.y * turn[0] - x.x * turn[1];
            }
            to[i] = sum;
        }
        __syncthreads();
        float2 *done = to;
        to = from, from = done;
        length = part, count *= radix;
    }
    return from;
}

/* Sets spectra [rows, cols / 2 + 1] to half of each row's transform. A block has a row. */
__global__ void transform_rows(float2 *spectra, gpu_view x, gpu_view twiddles) {
    auto *values = reinterpret_cast<float2 *>(ginc_shared_memory);
    for (size_t c = threadIdx.x; c < x.cols; c += blockDim.x)
        values[c] = {row_at(x, blockIdx.x)[c], 0};
    const float2 *result = fft(values, 1, twiddles);
    size_t kept = x.cols / 2 + 1;
    for (size_t q = threadIdx.x; q < kept; q += blockDim.x)
        spectra[blockIdx.x * kept + q] = result[q];
}

/* Sets y. A block has `strip` columns of one example's spectra. */
__global__ void transform_columns(gpu_view y, const float2 *spectra, gpu_view twiddles,
                                  unsigned strip) {
    auto *values = reinterpret_cast<float2 *>(ginc_shared_memory);
    size_t length = twiddles.rows, kept = y.cols / 2 + 1;
    size_t top = blockIdx.x * length, left = static_cast<size_t>(blockIdx.y) * strip;
    auto count = static_cast<unsigned>(lesser<size_t>(strip, kept - left));
    for (unsigned i = threadIdx.x; i < length * count; i += blockDim.x)
        values[i] = spectra[(top + i / count) * kept + left + i % count];
    const float2 *result = fft(values, count, twiddles);
    for (unsigned i = threadIdx.x; i < length * count; i += blockDim.x) {
        size_t p = i / count, q = left + i % count;
        row_at(y, top + p)[q] = result[i].x;
        if (q && 2 * q != y.cols)
            row_at(y, top + (p ? length - p : 0))[y.cols - q] = result[i].x;
    }
}

unsigned threads_for(size_t values) {
    return static_cast<unsigned>(lesser<size_t>(parts_of(values, WARP) * WARP, BLOCK));
}

} // namespace

void launch_fourier(const gpu_job *job) {
    constexpr size_t bytes_per_value = 2 * sizeof(float2), most_strip_bytes = 48 << 10;
    gpu_queue *queue = job->queue;
    const gpu_view &y = job->operands[0], &down = job->operands[2], &across = job->operands[3];
    size_t length = down.rows, kept = y.cols / 2 + 1, most = queue->shared_bytes / bytes_per_value;
    if (length > most || y.cols > most) {
        gpu_fail(queue, "a Fourier transform of %zu by %zu is past this GPU's limit of %zu", length,
                 y.cols, most);
        return;
    }
    unsigned strip =
        16; /* 128 bytes of each row, one whole transaction; fewer if they do not fit */
    while (strip > 1 && strip * length * bytes_per_value > most_strip_bytes)
        strip /= 2;
    auto *spectra = static_cast<float2 *>(gpu_workspace(queue, y.rows * kept * sizeof(float2)));
    launch(queue, transform_rows,
           {.blocks = y.rows,
            .threads = threads_for(y.cols),
            .shared_bytes = y.cols * bytes_per_value},
           spectra, job->operands[1], across);
    launch(queue, transform_columns,
           {.blocks = y.rows / length,
            .layers = parts_of(kept, strip),
            .threads = threads_for(length * strip),
            .shared_bytes = length * strip * bytes_per_value},
           y, spectra, down, strip);
}
