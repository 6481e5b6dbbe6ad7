/* Flash attention, for 16-bit inputs in heads of D = 32, 64 or 128 columns. segments.cuh has the
 * formulas.
 *
 * A warp holds 16 rows of one stream in registers, with their scores. The other stream passes
 * through shared memory a tile at a time, and the next tile is copied meanwhile. The forward pass
 * keeps each query's log-sum-exp, from which the backward pass has p at once. That pass needs no
 * atomics because it goes twice: by queries for dq, and then by keys. */
#include "devices/cuda/kernels/fragments.cuh"
#include "devices/cuda/kernels/relative_bias.cuh"

namespace {

/* What the pass by queries leaves for the one by keys. All zeros is a query that sees no key. */
struct alignas(16) query_facts {
    float log2_sum; /* p = 2^(scale score log2(e) - log2_sum) */
    float mean_dp;  /* the sum over keys of p * dp, which is dy . y */
    uint32_t counter, keys;
};

struct problem : attention_problem {
    gpu_view log_sums, saved_y;
    query_facts *facts; /* [heads, queries] */
};

/* Two of each: one to work on, and one to copy into. */
template <typename T, unsigned D> struct key_tiles {
    shared_tile<T, D> k[2], v[2];

    __device__ void fetch(const problem &p, const segment &s, unsigned first, unsigned end) {
        if (first >= end)
            return;
        k[first / TILE_ROWS % 2].fetch(p.k, s.first_key + first, end - first);
        v[first / TILE_ROWS % 2].fetch(p.v, s.first_key + first, end - first);
    }
};

template <typename T, unsigned D> struct query_tiles {
    shared_tile<T, D> q[2], dy[2];
    query_facts facts[2][TILE_ROWS];

    __device__ void fetch(const problem &p, const segment &s, unsigned first) {
        if (first >= s.queries)
            return;
        const unsigned turn = first / TILE_ROWS % 2, rows = s.queries - first, row = threadIdx.x;
        q[turn].fetch(p.q, s.first_query + first, rows);
        dy[turn].fetch(p.y, s.first_query + first, rows);
        const query_facts *from = p.facts + blockIdx.y * p.q.rows + s.first_query + first;
        if (row < TILE_ROWS)
            start_copy(&facts[turn][row], from + (row < rows ? row : 0), row >= rows);
    }
};

/* After this, the last tile has arrived, and no warp still reads the one before it. */
__device__ void finish_fetching() {
    wait_for_copies();
    __syncthreads();
}

/* The warp's share of a block's tile, which starts `offset` into the `count` rows from `first`. */
__device__ warp_window warp_share(unsigned first, unsigned count, unsigned offset) {
    offset += threadIdx.x / WARP * WARP_ROWS;
    return {.top = first + offset, .rows = offset < count ? lesser(count - offset, WARP_ROWS) : 0};
}

/* In a causal model the last tiles have the most work, so they go first. */
__device__ unsigned query_offset(const problem &p) {
    return (p.tiles - 1 - blockIdx.x % p.tiles) * TILE_ROWS;
}

/* The queries of a block that has some. A row past the segment's end acts as its last. */
struct own_queries {
    warp_window window;
    unsigned block_keys, warp_keys; /* that any of their queries sees */
    unsigned common_keys;           /* that all of the warp's see */
    unsigned keys[2];               /* these two by half */
    uint32_t counters[2];

    __device__ own_queries(const problem &p, const segment &s)
        : window(warp_share(s.first_query, s.queries, query_offset(p))) {
        const size_t last = s.first_query + lesser(query_offset(p) + TILE_ROWS, s.queries) - 1;
        block_keys = keys_seen_by(p, s, last);
        warp_keys = window.rows ? keys_seen_by(p, s, window.top + window.rows - 1) : 0;
        common_keys = keys_seen_by(p, s, lesser(window.top, last));
        EACH (h, 2) {
            const size_t query = lesser(window.top + own_row(h), last);
            keys[h] = keys_seen_by(p, s, query);
            counters[h] = first_counter(p, query);
        }
    }

    /* For the scores of the keys from `first` on. */
    template <unsigned N> __device__ void mask(sums<N> &scores, unsigned first) const {
        if (first + N <= common_keys)
            return;
        EACH (h, 2)
            EACH (j, N / 8)
                EACH (side, 2)
                    if (first + own_column(j, side) >= keys[h])
                        scores(h, j, side) = -INFINITY;
    }

    /* Sets what dropout takes to zero. The caller scales the rest. */
    template <unsigned N> __device__ void drop(const problem &p, sums<N> &x, unsigned first) const {
        if (p.threshold == 0)
            return;
        EACH (h, 2)
            EACH (j, N / 8)
                EACH (side, 2)
                    if (is_dropped(p, counters[h], first + own_column(j, side)))
                        x(h, j, side) = 0;
    }
};

/* For the scores of the keys from `first` on. */
template <unsigned N>
__device__ void add_bias(const problem &p, const own_queries &own, sums<N> &scores,
                         unsigned first) {
    EACH (h, 2) {
        const int position =
            position_of(p, own.window.top + lesser(own_row(h), own.window.rows - 1));
        EACH (j, N / 8)
            EACH (side, 2)
                scores(h, j, side) += bias_of(p, position, first + own_column(j, side));
    }
}

struct larger {
    __device__ float operator()(float a, float b) const {
        return fmaxf(a, b); /* a NaN still reaches the result, through its own exponential */
    }
};

/* A row's running softmax: this thread's share of the sum of 2^(slope score - top). */
struct running_sum {
    float top = -INFINITY, total = 0;

    /* Turns the row's scores into such terms. Returns the factor for what was summed before. */
    __device__ float take(sums<TILE_ROWS> &scores, unsigned h, float slope) {
        float largest = -INFINITY;
        EACH (j, TILE_ROWS / 8)
            EACH (side, 2)
                largest = fmaxf(largest, scores(h, j, side));
        const float old_top = top;
        top = fmaxf(top, across_row(largest, larger()) * slope);
        const float factor = fast_exp2(old_top - top);
        total *= factor;
        EACH (j, TILE_ROWS / 8)
            EACH (side, 2) {
                scores(h, j, side) = fast_exp2(fmaf(scores(h, j, side), slope, -top));
                total += scores(h, j, side);
            }
        return factor;
    }
};

/* Sets one tile of y, and of the log-sum-exp. */
template <typename T, unsigned D, bool HAS_BIAS>
__global__ void __launch_bounds__(TILE_THREADS) attend(problem p) {
    auto &tiles = *reinterpret_cast<key_tiles<T, D> *>(ginc_shared_memory);
    const segment s(p);
    clear_filler(p, s, p.y, s.first_query);
    clear_filler(p, s, p.log_sums, s.first_query);
    if (query_offset(p) >= s.queries)
        return;
    const own_queries own(p, s);
    tiles.fetch(p, s, 0, own.block_keys);
    const operand<T, D> q(p.q, own.window);
    sums<D> y;
    running_sum rows[2];
    for (unsigned first = 0; first < own.block_keys; first += TILE_ROWS) {
        finish_fetching();
        tiles.fetch(p, s, first + TILE_ROWS, own.block_keys);
        if (first >= own.warp_keys)
            continue;
        sums<TILE_ROWS> scores;
        multiply_transposed(scores, q, tiles.k[first / TILE_ROWS % 2], 0);
        if constexpr (HAS_BIAS)
            add_bias(p, own, scores, first);
        own.mask(scores, first);
        EACH (h, 2)
            y.scale_row(h, rows[h].take(scores, h, p.scale * LOG2_E));
        own.drop(p, scores, first);
        multiply(y, scores, tiles.v[first / TILE_ROWS % 2], 0);
    }
    EACH (h, 2) {
        const float total = across_row(rows[h].total, adding());
        y.scale_row(h, s.keys ? 1 / total : 0);
        if (own_row(h) < own.window.rows && own_column(0, 0) == 0)
            row_at(p.log_sums, own.window.top + own_row(h))[blockIdx.y] =
                s.keys ? (rows[h].top + log2f(total)) * LN_2 : 0;
    }
    y.template store<T>(p.y, own.window, p.boost);
}

/* Works out the facts of the thread's two queries, and stores them. */
template <typename T, unsigned D>
__device__ void find_facts(const problem &p, const own_queries &own, operand<T, D> &dy,
                           query_facts (&facts)[2]) {
    operand<T, D> y(p.saved_y, own.window);
    EACH (h, 2) {
        float dot = 0;
        EACH (j, D / 8)
            EACH (side, 2)
                dot = fmaf(unpack<T>(y.pair(h, j), side), unpack<T>(dy.pair(h, j), side), dot);
        const size_t query = own.window.top + own_row(h);
        const bool is_real = own_row(h) < own.window.rows;
        facts[h] = {.log2_sum = is_real ? row_at(p.log_sums, query)[blockIdx.y] * LOG2_E : 0,
                    .mean_dp = across_row(dot, adding()),
                    .counter = own.counters[h],
                    .keys = own.keys[h]};
        if (is_real && own_column(0, 0) == 0)
            p.facts[blockIdx.y * p.q.rows + query] = facts[h];
    }
}

/* The columns of scores that the backward pass has registers for. */
template <unsigned D> constexpr unsigned STRIP = D == 128 ? 16 : 32;

/* With a bias, this follows the tiles in shared memory. The sums by distance follow it. */
template <unsigned N> struct staged_scores {
    float at[TILE_ROWS][N + 1];

    /* ds passes through here, so that the lanes can take one query at a time. */
    __device__ void add_to(const problem &p, bias_sums &dbias, const own_queries &own, sums<N> &ds,
                           unsigned first) {
        auto *rows = at + threadIdx.x / WARP * WARP_ROWS;
        EACH (h, 2)
            EACH (j, N / 8)
                EACH (side, 2)
                    rows[own_row(h)][own_column(j, side)] = ds(h, j, side);
        __syncwarp();
        for (unsigned row = 0; row < own.window.rows; row++)
            dbias.add(p, position_of(p, own.window.top + row), first + lane_index(),
                      lane_index() < N ? rows[row][lane_index()] : 0);
    }
};

/* Sets one tile of dq. With narrow heads, four blocks just fit in a multiprocessor's registers. */
template <typename T, unsigned D, bool HAS_BIAS>
__global__ void __launch_bounds__(TILE_THREADS, D == 128   ? 2
                                                : HAS_BIAS ? 3
                                                           : 4) grad_by_queries(problem p) {
    auto &tiles = *reinterpret_cast<key_tiles<T, D> *>(ginc_shared_memory);
    const segment s(p);
    clear_filler(p, s, p.dq, s.first_query);
    auto *staged = reinterpret_cast<staged_scores<STRIP<D>> *>(&tiles + 1);
    bias_sums dbias;
    if constexpr (HAS_BIAS)
        dbias = bias_sums(p, reinterpret_cast<float *>(staged + 1));
    if (query_offset(p) >= s.queries)
        return;
    const own_queries own(p, s);
    tiles.fetch(p, s, 0, own.block_keys);
    operand<T, D> q(p.q, own.window), dy(p.y, own.window);
    query_facts facts[2];
    find_facts(p, own, dy, facts);
    sums<D> dq;
    const float slope = p.scale * LOG2_E;
    for (unsigned first = 0; first < own.block_keys; first += STRIP<D>) {
        const unsigned turn = first / TILE_ROWS % 2, within = first % TILE_ROWS;
        if (within == 0) {
            finish_fetching();
            tiles.fetch(p, s, first + TILE_ROWS, own.block_keys);
        }
        if (first >= own.warp_keys)
            continue;
        sums<STRIP<D>> scores, ds;
        multiply_transposed(scores, q, tiles.k[turn], within);
        multiply_transposed(ds, dy, tiles.v[turn], within);
        if constexpr (HAS_BIAS)
            add_bias(p, own, scores, first);
        own.mask(scores, first);
        own.drop(p, ds, first);
        EACH (h, 2)
            EACH (j, STRIP<D> / 8)
                EACH (side, 2)
                    ds(h, j, side) =
                        fast_exp2(fmaf(scores(h, j, side), slope, -facts[h].log2_sum)) *
                        fmaf(ds(h, j, side), p.boost, -facts[h].mean_dp);
        if constexpr (HAS_BIAS)
            staged->add_to(p, dbias, own, ds, first);
        multiply(dq, ds, tiles.k[turn], within);
    }
    dq.template store<T>(p.dq, own.window, p.scale);
    if constexpr (HAS_BIAS)
        dbias.store(p, p.scale);
}

/* Rows are keys here, from `first_key` on, and columns are queries. Turns the scores into p with
 * zeros where it is dropped, and v dy^T into ds / scale. */
template <bool DROPS, unsigned N>
__device__ void softmax_grad(const problem &p, sums<N> &scores, sums<N> &ds,
                             const query_facts *queries, unsigned first_key) {
    EACH (j, N / 8)
        EACH (side, 2) {
            const query_facts query = queries[own_column(j, side)];
            EACH (h, 2) {
                const unsigned key = first_key + own_row(h);
                const float power = fmaf(scores(h, j, side), p.scale * LOG2_E, -query.log2_sum);
                const float probability = key < query.keys ? fast_exp2(power) : 0;
                const bool is_kept = !DROPS || !is_dropped(p, query.counter, key);
                scores(h, j, side) = is_kept ? probability : 0;
                ds(h, j, side) =
                    probability * fmaf(is_kept ? ds(h, j, side) : 0, p.boost, -query.mean_dp);
            }
        }
}

/* Likewise by keys, for the queries from `first` on. */
template <unsigned N>
__device__ void add_bias(const problem &p, const segment &s, sums<N> &scores, unsigned first,
                         unsigned first_key) {
    EACH (j, N / 8)
        EACH (side, 2) {
            const unsigned query = lesser(first + own_column(j, side), s.queries - 1);
            const int position = position_of(p, s.first_query + query);
            EACH (h, 2)
                scores(h, j, side) += bias_of(p, position, first_key + own_row(h));
        }
}

/* Sets one tile of dk and of dv. No query sees padding, so its rows are zeros. */
template <typename T, unsigned D, bool HAS_BIAS>
__global__ void __launch_bounds__(TILE_THREADS) grad_by_keys(problem p) {
    auto &tiles = *reinterpret_cast<query_tiles<T, D> *>(ginc_shared_memory);
    const segment s(p);
    clear_filler(p, s, p.dk, s.first_key);
    clear_filler(p, s, p.dv, s.first_key);
    const unsigned offset = blockIdx.x % p.tiles * TILE_ROWS;
    if (offset >= s.key_rows)
        return;
    unsigned first = 0; /* skips the tiles of queries that see none of these keys */
    while (first + TILE_ROWS < s.queries &&
           keys_seen_by(p, s, s.first_query + first + TILE_ROWS - 1) <= offset)
        first += TILE_ROWS;
    tiles.fetch(p, s, first);
    const warp_window own = warp_share(s.first_key, s.key_rows, offset);
    const auto first_key = static_cast<unsigned>(own.top) - s.first_key;
    const operand<T, D> k(p.k, own), v(p.v, own);
    sums<D> dk, dv;
    for (; first < s.queries; first += STRIP<D>) {
        const unsigned turn = first / TILE_ROWS % 2, within = first % TILE_ROWS;
        if (within == 0) {
            finish_fetching();
            tiles.fetch(p, s, first + TILE_ROWS);
        }
        const query_facts *queries = tiles.facts[turn] + within;
        if (queries[lesser(STRIP<D>, s.queries - first) - 1].keys <= first_key)
            continue;
        sums<STRIP<D>> scores, ds;
        multiply_transposed(scores, k, tiles.q[turn], within);
        multiply_transposed(ds, v, tiles.dy[turn], within);
        if constexpr (HAS_BIAS)
            add_bias(p, s, scores, first, first_key);
        if (p.threshold)
            softmax_grad<true>(p, scores, ds, queries, first_key);
        else
            softmax_grad<false>(p, scores, ds, queries, first_key);
        multiply(dv, scores, tiles.dy[turn], within);
        multiply(dk, ds, tiles.q[turn], within);
    }
    dk.template store<T>(p.dk, own, p.scale);
    dv.template store<T>(p.dv, own, p.boost);
}

template <typename T, unsigned D, bool HAS_BIAS>
void launch_passes(const gpu_job *job, problem p, bool is_backward) {
    launch_shape shape = cut_into_tiles(job, p, TILE_ROWS);
    shape.threads = TILE_THREADS;
    shape.shared_bytes = sizeof(key_tiles<T, D>);
    if (!is_backward) {
        launch(job->queue, attend<T, D, HAS_BIAS>, shape, p);
        return;
    }
    if (HAS_BIAS)
        shape.shared_bytes +=
            sizeof(staged_scores<STRIP<D>>) + TILE_THREADS / WARP * p.bias.rows * sizeof(float);
    launch(job->queue, grad_by_queries<T, D, HAS_BIAS>, shape, p);
    add_up_dbias(job, p, shape.blocks);
    shape.shared_bytes = sizeof(query_tiles<T, D>);
    launch(job->queue, grad_by_keys<T, D, HAS_BIAS>, shape, p);
}

template <typename T, unsigned D>
void launch_sized(const gpu_job *job, const problem &p, bool is_backward) {
    (p.bias.rows ? launch_passes<T, D, true> : launch_passes<T, D, false>)(job, p, is_backward);
}

template <unsigned D> void launch_typed(const gpu_job *job, const problem &p, bool is_backward) {
    if (p.q.dtype == GINC_BF16)
        launch_sized<__nv_bfloat16, D>(job, p, is_backward);
    else
        launch_sized<__half, D>(job, p, is_backward);
}

void launch_any(const gpu_job *job, const problem &p, bool is_backward) {
    bool is_narrow = ginc_dtype_bytes(p.q.dtype) == 2;
    if (is_narrow && p.head_size == 32)
        launch_typed<32>(job, p, is_backward);
    else if (is_narrow && p.head_size == 64)
        launch_typed<64>(job, p, is_backward);
    else if (is_narrow && p.head_size == 128)
        launch_typed<128>(job, p, is_backward);
    else
        gpu_fail(job->queue, "flash attention needs 16-bit heads of 32, 64 or 128 columns");
}

void launch_backward(const gpu_job *job, bool has_bias) {
    const gpu_view *saved = job->operands + (has_bias ? 15 : 12);
    problem p = {describe_attention_grad(job, has_bias)};
    p.saved_y = saved[0];
    p.log_sums = saved[1];
    p.facts = static_cast<query_facts *>(
        backward_workspace(job, p, p.q.rows * p.heads * sizeof(query_facts), TILE_ROWS));
    launch_any(job, p, true);
}

} // namespace

void launch_flash_attention(const gpu_job *job) {
    problem p = {describe_attention(job, job->operands[0], job->operands + 2)};
    p.log_sums = job->operands[1];
    launch_any(job, p, false);
}

void launch_flash_attention_grad(const gpu_job *job) {
    launch_backward(job, false);
}

void launch_biased_flash_attention_grad(const gpu_job *job) {
    launch_backward(job, true);
}
