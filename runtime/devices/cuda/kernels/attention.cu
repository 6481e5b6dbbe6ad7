/* Attention over examples laid end to end, a tile of queries against a tile of keys at a time, so
 * no score reaches the GPU's memory. A block has one tile of one head of one example.
 *
 * The backward pass needs no atomics because it goes twice: by queries, for their gradient and
 * their softmax's sums, and then by keys. */
#include "devices/cuda/kernels/tiles.cuh"

namespace {

constexpr unsigned ROW_THREADS = 4; /* that share a query's scores */
constexpr uint32_t GOLDEN = 0x9E3779B9;

enum pass { FORWARD, BY_QUERIES, BY_KEYS };

/* What a query's softmax comes to: p = e^(score - top) / total, and the sum of p dp. */
struct row_sums {
    float top, total, expected_slope;
};

struct problem {
    gpu_view q, k, v, query_examples, key_owners, positions, row_keys, op_key;
    gpu_view y; /* in the backward pass, its gradient */
    gpu_view dq, dk, dv;
    row_sums *sums; /* by query and head */
    unsigned heads, head_size, tile_rows, tiles;
    bool is_causal;
    uint32_t threshold; /* of dropout */
    float boost, scale;
};

template <typename T> struct room {
    tile<T> q, k, v, dy, kept, score_slopes;
    tile<float> scores, slopes, sum, other_sum;
    size_t bytes;

    __host__ __device__ room(void *start, const problem &p, pass kind) {
        tile_planner planner = {static_cast<unsigned char *>(start), 0};
        unsigned n = p.tile_rows, width = (p.head_size + TILE_UNIT - 1) / TILE_UNIT * TILE_UNIT;
        unsigned if_backward = kind == FORWARD ? 0 : n;
        q = planner.operand<T>(n, width);
        k = planner.operand<T>(n, width);
        v = planner.operand<T>(n, width);
        dy = planner.operand<T>(if_backward, width);
        kept = planner.operand<T>(kind == BY_QUERIES ? 0 : n, n);
        score_slopes = planner.operand<T>(if_backward, n);
        scores = planner.result(n, n);
        slopes = planner.result(if_backward, n);
        sum = planner.result(n, width);
        other_sum = planner.result(kind == BY_KEYS ? n : 0, width);
        bytes = planner.bytes;
    }
};

/* The first row at or past a place: twice an example for its start, and one more for its padding.
 */
__device__ size_t find_row(const gpu_view &owners, size_t place) {
    size_t low = 0, high = owners.rows;
    while (low < high) {
        size_t middle = (low + high) / 2, owner = index_at(owners, middle);
        if (owner % GINC_PADDING_BIT * 2 + owner / GINC_PADDING_BIT < place)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

struct example {
    size_t first_query, first_key;
    unsigned queries, keys; /* padding is no key */

    __device__ explicit example(const problem &p) {
        size_t place = 2 * static_cast<size_t>(blockIdx.x / p.tiles);
        first_query = find_row(p.query_examples, place);
        first_key = find_row(p.key_owners, place);
        queries = static_cast<unsigned>(find_row(p.query_examples, place + 2) - first_query);
        keys = static_cast<unsigned>(find_row(p.key_owners, place + 1) - first_key);
    }
};

__device__ unsigned own_offset(const problem &p) {
    return blockIdx.x % p.tiles * p.tile_rows;
}

/* A tile's worth of the head's `count` rows, from `offset` on. */
__device__ window window_at(const problem &p, size_t first, unsigned count, unsigned offset) {
    return {first + offset, static_cast<size_t>(blockIdx.y) * p.head_size,
            offset < count ? lesser(p.tile_rows, count - offset) : 0, p.head_size};
}

__device__ unsigned keys_seen_by(const problem &p, const example &e, size_t query) {
    return p.is_causal ? lesser(static_cast<unsigned>(index_at(p.positions, query)) + 1, e.keys)
                       : e.keys;
}

__device__ uint32_t mix(uint32_t x) {
    x = (x ^ x >> 16) * 0x85EBCA6Bu;
    x = (x ^ x >> 13) * 0xC2B2AE35u;
    return x ^ x >> 16;
}

/* A thread's query. One that lies past the tile's rows sees no key. */
struct query {
    unsigned row, first_column, keys = 0;
    uint32_t stream = 0;
    size_t place = 0; /* among the row_sums */

    __device__ query(const problem &p, const example &e, const window &queries)
        : row(threadIdx.x / ROW_THREADS), first_column(threadIdx.x % ROW_THREADS) {
        if (row >= queries.rows)
            return;
        keys = keys_seen_by(p, e, queries.top + row);
        uint32_t key = *row_at<uint32_t>(p.op_key, 0) + blockIdx.y * GOLDEN;
        stream = mix(*row_at<uint32_t>(p.row_keys, queries.top + row) ^ key);
        place = (queries.top + row) * p.heads + blockIdx.y;
    }

    __device__ float dropout(const problem &p, unsigned key) const {
        return p.threshold && mix(stream + key * GOLDEN) < p.threshold ? 0 : p.boost;
    }
};

/* Takes in a tile's largest score. Returns the factor for what was summed under the old top. */
__device__ float raise_top(const problem &p, row_sums &sums, const query &own,
                           const tile<float> &scores, unsigned offset) {
    float top = sums.top;
    for (unsigned j = own.first_column; j < scores.cols && offset + j < own.keys; j += ROW_THREADS)
        top = keeping_largest()(top, scores.at(own.row, j));
    top = across_lanes(top, keeping_largest(), ROW_THREADS);
    float factor = top == sums.top ? 1 : expf((sums.top - top) * p.scale);
    sums = {top, sums.total * factor, sums.expected_slope * factor};
    return factor;
}

__device__ float weight_of(const problem &p, const row_sums &sums, float score) {
    return expf((score - sums.top) * p.scale);
}

template <typename T>
__device__ void load_keys(const problem &p, const room<T> &r, const example &e, unsigned offset) {
    window keys = window_at(p, e.first_key, e.keys, offset);
    load_tile(r.k, p.k, keys);
    load_tile(r.v, p.v, keys);
}

template <typename T> __global__ void __launch_bounds__(BLOCK) attend(problem p) {
    const room<T> r(shared_memory, p, FORWARD);
    const example e(p);
    const window queries = window_at(p, e.first_query, e.queries, own_offset(p));
    if (queries.rows == 0)
        return;
    const query own(p, e, queries);
    load_tile(r.q, p.q, queries);
    clear_tile(r.sum);
    row_sums sums = {-INFINITY, 0, 0};
    unsigned seen = keys_seen_by(p, e, queries.top + queries.rows - 1);
    for (unsigned offset = 0; offset < seen; offset += p.tile_rows) {
        load_keys(p, r, e, offset);
        __syncthreads();
        multiply_tiles<false, true>(r.scores, r.q, r.k, false);
        __syncthreads();
        float factor = raise_top(p, sums, own, r.scores, offset);
        for (unsigned j = own.first_column; j < p.tile_rows; j += ROW_THREADS) {
            float weight = offset + j < own.keys ? weight_of(p, sums, r.scores.at(own.row, j)) : 0;
            sums.total += weight;
            r.kept.at(own.row, j) = static_cast<T>(weight * own.dropout(p, offset + j));
        }
        for (unsigned c = own.first_column; c < r.sum.cols; c += ROW_THREADS)
            r.sum.at(own.row, c) *= factor;
        __syncthreads();
        multiply_tiles<false, false>(r.sum, r.kept, r.v, true);
        __syncthreads();
    }
    float inverse = 1 / across_lanes(sums.total, adding(), ROW_THREADS);
    for (unsigned c = own.first_column; c < r.sum.cols; c += ROW_THREADS)
        r.sum.at(own.row, c) *= inverse;
    __syncthreads();
    store_tile(p.y, queries, r.sum);
}

template <typename T> __device__ void find_scores_and_slopes(const room<T> &r) {
    __syncthreads();
    multiply_tiles<false, true>(r.scores, r.q, r.k, false);
    multiply_tiles<false, true>(r.slopes, r.dy, r.v, false);
    __syncthreads();
}

/* Sets the gradient of the scores, and the probabilities after dropout if there is room for them.
 */
template <typename T>
__device__ void undo_softmax(const problem &p, const room<T> &r, const query &own,
                             const row_sums &sums, unsigned offset) {
    for (unsigned j = own.first_column; j < p.tile_rows; j += ROW_THREADS) {
        float kept = 0, slope = 0;
        if (offset + j < own.keys) {
            float probability = weight_of(p, sums, r.scores.at(own.row, j)) / sums.total;
            kept = probability * own.dropout(p, offset + j);
            slope = kept * r.slopes.at(own.row, j) - probability * sums.expected_slope;
        }
        r.score_slopes.at(own.row, j) = static_cast<T>(slope * p.scale);
        if (r.kept.rows)
            r.kept.at(own.row, j) = static_cast<T>(kept);
    }
    __syncthreads();
}

template <typename T> __global__ void __launch_bounds__(BLOCK) grad_by_queries(problem p) {
    const room<T> r(shared_memory, p, BY_QUERIES);
    const example e(p);
    const window queries = window_at(p, e.first_query, e.queries, own_offset(p));
    if (queries.rows == 0)
        return;
    const query own(p, e, queries);
    load_tile(r.q, p.q, queries);
    load_tile(r.dy, p.y, queries);
    row_sums sums = {-INFINITY, 0, 0};
    unsigned seen = keys_seen_by(p, e, queries.top + queries.rows - 1), last = 0;
    for (unsigned offset = 0; offset < seen; offset += p.tile_rows) {
        load_keys(p, r, e, last = offset);
        find_scores_and_slopes(r);
        raise_top(p, sums, own, r.scores, offset);
        for (unsigned j = own.first_column; j < p.tile_rows && offset + j < own.keys;
             j += ROW_THREADS) {
            float weight = weight_of(p, sums, r.scores.at(own.row, j));
            sums.total += weight;
            sums.expected_slope += weight * own.dropout(p, offset + j) * r.slopes.at(own.row, j);
        }
    }
    sums.total = across_lanes(sums.total, adding(), ROW_THREADS);
    sums.expected_slope = across_lanes(sums.expected_slope, adding(), ROW_THREADS) / sums.total;
    if (own.keys && own.first_column == 0)
        p.sums[own.place] = sums;

    for (unsigned offset = last;; offset -= p.tile_rows) { /* the last tile is still at hand */
        undo_softmax(p, r, own, sums, offset);
        multiply_tiles<false, false>(r.sum, r.score_slopes, r.k, offset != last);
        __syncthreads();
        if (offset == 0)
            break;
        load_keys(p, r, e, offset - p.tile_rows);
        find_scores_and_slopes(r);
    }
    store_tile(p.dq, queries, r.sum);
}

template <typename T> __global__ void __launch_bounds__(BLOCK) grad_by_keys(problem p) {
    const room<T> r(shared_memory, p, BY_KEYS);
    const example e(p);
    size_t end = find_row(p.key_owners, 2 * static_cast<size_t>(blockIdx.x / p.tiles) + 2);
    const unsigned offset = own_offset(p);
    const window rows = window_at(p, e.first_key, static_cast<unsigned>(end - e.first_key), offset);
    if (rows.rows == 0)
        return;
    load_keys(p, r, e, offset);
    clear_tile(r.sum);
    clear_tile(r.other_sum);
    for (unsigned first = 0; first < e.queries; first += p.tile_rows) {
        const window queries = window_at(p, e.first_query, e.queries, first);
        if (keys_seen_by(p, e, queries.top + queries.rows - 1) <= offset)
            continue;
        const query own(p, e, queries);
        load_tile(r.q, p.q, queries);
        load_tile(r.dy, p.y, queries);
        find_scores_and_slopes(r);
        undo_softmax(p, r, own, own.keys ? p.sums[own.place] : row_sums{}, offset);
        multiply_tiles<true, false>(r.sum, r.score_slopes, r.q, true);
        multiply_tiles<true, false>(r.other_sum, r.kept, r.dy, true);
        __syncthreads();
    }
    __syncthreads();
    store_tile(p.dk, rows, r.sum);
    store_tile(p.dv, rows, r.other_sum);
}

/* The tile is the largest that the examples fill, and that leaves room for a few blocks at once. */
template <typename T> void launch_pass(const gpu_job *job, problem p, pass kind) {
    constexpr size_t roomy_bytes = 72 << 10;
    void (*const kernels[])(problem) = {attend<T>, grad_by_queries<T>, grad_by_keys<T>};
    p.tile_rows = BLOCK / ROW_THREADS;
    while (p.tile_rows > TILE_UNIT &&
           (p.tile_rows / 2 >= job->longest || room<T>(nullptr, p, kind).bytes > roomy_bytes))
        p.tile_rows /= 2;
    p.tiles = static_cast<unsigned>(parts_of(job->longest, p.tile_rows));
    size_t bytes = room<T>(nullptr, p, kind).bytes;
    if (bytes > job->queue->shared_bytes)
        gpu_fail(job->queue, "attention heads of %u columns are too wide for it; use more heads",
                 p.head_size);
    launch(job->queue, kernels[kind],
           {job->examples * p.tiles, p.heads, p.tile_rows * ROW_THREADS, bytes}, p);
}

void launch_pass(const gpu_job *job, const problem &p, pass kind) {
    if (p.q.dtype == GINC_BF16)
        launch_pass<__nv_bfloat16>(job, p, kind);
    else if (p.q.dtype == GINC_F16)
        launch_pass<__half>(job, p, kind);
    else
        launch_pass<float>(job, p, kind);
}

/* `at` is y or its gradient, and then the inputs. */
problem describe(const gpu_view *at, ginc_options options) {
    problem p = {at[1], at[2], at[3], at[4], at[5], at[6], at[7], at[8], at[0]};
    p.heads = options.heads;
    p.head_size = static_cast<unsigned>(p.q.cols / options.heads);
    p.is_causal = options.is_causal;
    p.threshold = static_cast<uint32_t>(static_cast<double>(options.dropout) * 0x1p32);
    p.boost = 1 / (1 - options.dropout);
    p.scale = 1 / sqrtf(static_cast<float>(p.head_size));
    return p;
}

} // namespace

void launch_attention(const gpu_job *job) {
    launch_pass(job, describe(job->operands, job->options), FORWARD);
}

void launch_attention_grad(const gpu_job *job) {
    problem p = describe(job->operands + 3, job->options);
    p.dq = job->operands[0];
    p.dk = job->operands[1];
    p.dv = job->operands[2];
    p.sums =
        static_cast<row_sums *>(gpu_workspace(job->queue, p.q.rows * p.heads * sizeof *p.sums));
    launch_pass(job, p, BY_QUERIES);
    launch_pass(job, p, BY_KEYS);
}
