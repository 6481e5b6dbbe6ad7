/* Attention over examples laid end to end. Queries may be any rising subset of the tokens. Padding
 * asks like any other token, but is never looked at.
 *
 * One head of one example is worked through in blocks of queries. Scores are held transposed, with
 * a row for each key and a lane for each query, so the softmax needs no sum across lanes. Nothing
 * is kept for the backward pass, which works the probabilities out again.
 *
 * A head is first copied out of its tensors. In place, its short rows would each lie on another
 * page, and crowd into a few sets of the cache. */
#include "kernels/elementary.h"
#include "kernels/kernel.h"
#include "kernels/tile.h"

enum { QUERY_BLOCK = LANES == 16 ? 64 : 48 }; /* whole tiles across */
enum input { Q, K, V, QUERY_EXAMPLES, KEY_EXAMPLES, QUERY_POSITIONS, QUERY_KEYS, OP_KEY };
enum { DQ, DK, DV, DY };
enum { FORWARD_INPUTS = 1, BACKWARD_INPUTS = 4 }; /* where they start among the operands */

struct block {
    const struct view *inputs;
    struct ginc_options options;
    size_t head, head_size;
    size_t first_query, queries, first_key, keys;
    size_t seen_keys; /* those that some query of the block may look at */
    size_t stride;    /* of the matrices that have a lane for each query */
    float *transposed, *probabilities, *dropped, *slopes;
    size_t head_stride; /* of the copies of the head */
    float *q, *k, *v, *dy, *dk, *dv;
};

static size_t owner_of(struct view examples, size_t row) {
    return (size_t)(((const int32_t *)examples.data)[row] & ~GINC_PADDING_BIT);
}

static size_t first_row_of(struct view examples, size_t example) {
    size_t low = 0, high = examples.rows;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (owner_of(examples, middle) < example)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static float *head_at(const struct block *block, struct view view, size_t row) {
    return row_of(view, row) + block->head * block->head_size;
}

/* An odd number of cache lines, so that a column spreads over all sets. */
static size_t head_stride(size_t head_size) {
    return (divide_up(head_size, SUM_LANES) | 1) * SUM_LANES;
}

/* Also asks for the next head's part of the same rows. */
static void copy_head(const struct block *block, float *to, struct view from, size_t first,
                      size_t rows) {
    const float *head = head_at(block, from, first);
    copy_block(to, block->head_stride, head, from.cols, rows, block->head_size);
    if (rows <= QUERY_BLOCK && block->head + 1 < block->options.heads)
        fetch_patch((struct patch){head + block->head_size, rows, block->head_size, from.cols});
}

static void store_head(const struct block *block, struct view to, const float *from) {
    for (size_t i = 0; i < block->keys; i++, from += block->head_stride) {
        float *row = head_at(block, to, block->first_key + i);
        for (size_t j = 0; j < block->head_size; j += LANES)
            vec_store_some(row + j, vec_load(from + j), (ptrdiff_t)(block->head_size - j));
    }
}

/* to[key, query] = the dot product of that key's row and that query's. */
static void dot_products(const struct block *block, float *to, const float *by_key,
                         const float *by_query) {
    transpose_block(block->transposed, block->stride, by_query, block->head_stride, block->queries,
                    block->head_size);
    multiply_in_place(&(struct product){block->seen_keys, block->stride, block->head_size, by_key,
                                        block->head_stride, 1, block->transposed, block->stride, to,
                                        block->stride, false});
}

/* Sets each query's row to the sum over keys of weights[key, query] times the key's row. */
static void sum_over_keys(const struct block *block, struct view by_query, const float *weights,
                          const float *by_key) {
    multiply_in_place(&(struct product){
        block->queries, block->head_size, block->seen_keys, weights, 1, block->stride, by_key,
        block->head_stride, head_at(block, by_query, block->first_query), by_query.cols, false});
}

/* Adds to each key's row the sum over queries of weights[key, query] times the query's row. */
static void add_over_queries(const struct block *block, float *by_key, const float *weights,
                             const float *by_query) {
    multiply_in_place(&(struct product){block->seen_keys, block->head_size, block->queries, weights,
                                        block->stride, 1, by_query, block->head_stride, by_key,
                                        block->head_stride, true});
}

INLINE vec_bits per_query(const struct block *block, enum input input, size_t lane) {
    return (vec_bits)vec_load_some(row_of(block->inputs[input], block->first_query + lane),
                                   (ptrdiff_t)(block->queries - lane));
}

static float score_scale(const struct block *block) {
    return 1 / sqrtf((float)block->head_size);
}

/* Sets `probabilities`, and `dropped` to the same after dropout, for one vector of queries. */
static void softmax(const struct block *block, size_t lane) {
    float *scores = block->probabilities + lane, *dropped = block->dropped + lane;
    size_t stride = block->stride, keys = block->seen_keys;
    if (block->options.is_causal) {
        vec_mask positions = (vec_mask)per_query(block, QUERY_POSITIONS, lane);
        for (size_t j = 0; j < keys; j++)
            vec_store(scores + j * stride, vec_select(positions < (int32_t)j, vec_splat(-INFINITY),
                                                      vec_load(scores + j * stride)));
    }
    vec top = vec_load(scores), total = {0}, scale = vec_splat(score_scale(block));
    for (size_t j = 1; j < keys; j++)
        top = vec_max(vec_load(scores + j * stride), top);
    for (size_t j = 0; j < keys; j++) {
        vec e = vec_exp((vec_load(scores + j * stride) - top) * scale);
        vec_store(scores + j * stride, e);
        total += e;
    }

    const uint32_t golden = 0x9E3779B9;
    float rate = block->options.dropout, boost = 1 / (1 - rate);
    uint32_t threshold = (uint32_t)((double)rate * 0x1p32);
    uint32_t key = *(const uint32_t *)block->inputs[OP_KEY].data + (uint32_t)block->head * golden;
    vec_bits counter = vec_mix(per_query(block, QUERY_KEYS, lane) ^ key);
    vec inverse = 1 / total;
    for (size_t j = 0; j < keys; j++, counter += golden) {
        vec p = vec_load(scores + j * stride) * inverse;
        vec_store(scores + j * stride, p);
        if (threshold)
            p = vec_select(vec_mix(counter) < threshold, (vec){0}, p * boost);
        vec_store(dropped + j * stride, p);
    }
}

/* Turns the gradient of `dropped`, in `slopes`, into that of the dot products. */
static void softmax_grad(const struct block *block, size_t lane) {
    const float *probabilities = block->probabilities + lane, *dropped = block->dropped + lane;
    float *slopes = block->slopes + lane;
    size_t end = block->seen_keys * block->stride, stride = block->stride;
    vec total = {0}, scale = vec_splat(score_scale(block));
    for (size_t j = 0; j < end; j += stride)
        total = vec_fma(vec_load(dropped + j), vec_load(slopes + j), total);
    for (size_t j = 0; j < end; j += stride) {
        vec own = vec_load(dropped + j) * vec_load(slopes + j);
        vec_store(slopes + j, vec_fma(vec_load(probabilities + j), -total, own) * scale);
    }
}

static void find_probabilities(const struct block *block) {
    copy_head(block, block->q, block->inputs[Q], block->first_query, block->queries);
    dot_products(block, block->probabilities, block->k, block->q);
    for (size_t lane = 0; lane < block->queries; lane += LANES)
        softmax(block, lane);
}

static void forward_block(const struct job *job, const struct block *block) {
    find_probabilities(block);
    sum_over_keys(block, job->operands[0], block->dropped, block->v);
}

static void backward_block(const struct job *job, const struct block *block) {
    find_probabilities(block);
    copy_head(block, block->dy, job->operands[DY], block->first_query, block->queries);
    dot_products(block, block->slopes, block->v, block->dy);
    for (size_t lane = 0; lane < block->queries; lane += LANES)
        softmax_grad(block, lane);
    add_over_queries(block, block->dv, block->dropped, block->dy);
    add_over_queries(block, block->dk, block->slopes, block->q);
    sum_over_keys(block, job->operands[DQ], block->slopes, block->k);
}

static void cut_examples(struct job *job, const struct view *inputs) {
    struct view owners = inputs[KEY_EXAMPLES];
    job->row_parts = owners.rows ? owner_of(owners, owners.rows - 1) + 1 : 0;
    /* With examples enough to go round, a task takes all the heads of one, which share rows. */
    job->col_parts = job->row_parts >= 8 * job->threads ? 1 : job->call->options.heads;
}

static void run_head(const struct job *job, struct block *block, size_t begin, size_t end,
                     bool is_backward) {
    const int32_t *positions = block->inputs[QUERY_POSITIONS].data;
    copy_head(block, block->k, block->inputs[K], block->first_key, block->keys);
    copy_head(block, block->v, block->inputs[V], block->first_key, block->keys);
    if (is_backward) /* and dv, which follows it */
        memset(block->dk, 0, 2 * block->keys * block->head_stride * sizeof(float));
    for (block->first_query = begin; block->first_query < end; block->first_query += QUERY_BLOCK) {
        block->queries = min_size(QUERY_BLOCK, end - block->first_query);
        size_t last = (size_t)positions[block->first_query + block->queries - 1];
        block->seen_keys = block->options.is_causal ? min_size(last + 1, block->keys) : block->keys;
        block->stride = round_up(block->queries, LANES);
        block->probabilities = block->transposed + block->head_size * block->stride;
        block->dropped = block->probabilities + block->seen_keys * block->stride;
        block->slopes = block->dropped + block->seen_keys * block->stride;
        (is_backward ? backward_block : forward_block)(job, block);
    }
    if (is_backward) {
        store_head(block, job->operands[DK], block->dk);
        store_head(block, job->operands[DV], block->dv);
    }
}

static void lay_out_copies(struct block *block, float *workspace) {
    size_t by_key = block->keys * block->head_stride, by_query = QUERY_BLOCK * block->head_stride;
    block->k = workspace;
    block->v = block->k + by_key;
    block->dk = block->v + by_key;
    block->dv = block->dk + by_key;
    block->q = block->dv + by_key;
    block->dy = block->q + by_query;
    block->transposed = block->dy + by_query;
}

static void run_heads(const struct job *job, size_t task, float *workspace, bool is_backward) {
    const struct view *inputs = job->operands + (is_backward ? BACKWARD_INPUTS : FORWARD_INPUTS);
    struct block block = {.inputs = inputs, .options = job->call->options};
    size_t example = task / job->col_parts, heads = block.options.heads / job->col_parts;
    size_t first_head = task % job->col_parts * heads;
    size_t begin = first_row_of(inputs[QUERY_EXAMPLES], example);
    size_t end = first_row_of(inputs[QUERY_EXAMPLES], example + 1);
    block.head_size = job->cols / block.options.heads;
    block.head_stride = head_stride(block.head_size);
    block.first_key = first_row_of(inputs[KEY_EXAMPLES], example);
    block.keys = first_row_of(inputs[KEY_EXAMPLES], example + 1) - block.first_key;

    block.head = first_head;
    const int32_t *owners = inputs[KEY_EXAMPLES].data;
    while (block.keys && owners[block.first_key + block.keys - 1] & GINC_PADDING_BIT) {
        block.keys--;
        for (size_t result = DK; is_backward && result <= DV; result++)
            memset(head_at(&block, job->operands[result], block.first_key + block.keys), 0,
                   heads * block.head_size * sizeof(float));
    }
    lay_out_copies(&block, workspace);
    for (; block.head < first_head + heads; block.head++)
        run_head(job, &block, begin, end, is_backward);
}

static size_t attention_workspace(const struct job *job, size_t max_length) {
    size_t head_size = job->cols / job->call->options.heads;
    size_t copies = (4 * max_length + 2 * (size_t)QUERY_BLOCK) * head_stride(head_size);
    return (copies + (head_size + 3 * max_length) * QUERY_BLOCK) * sizeof(float);
}

/* Of one product of queries with the keys that they see. */
static double pair_flops(const struct job *job, const struct view *inputs) {
    const int32_t *owners = inputs[QUERY_EXAMPLES].data, *positions = inputs[QUERY_POSITIONS].data;
    size_t pairs = 0;
    for (size_t i = 0; i < job->rows; i++)
        pairs += job->call->options.is_causal
                     ? (size_t)positions[i] + 1
                     : first_row_of(inputs[KEY_EXAMPLES], (size_t)owners[i] + 1) -
                           first_row_of(inputs[KEY_EXAMPLES], (size_t)owners[i]);
    return 2.0 * (double)pairs * (double)job->cols;
}

static double forward_flops(const struct job *job) {
    return 2 * pair_flops(job, job->operands + FORWARD_INPUTS);
}

static double backward_flops(const struct job *job) {
    return 5 * pair_flops(job, job->operands + BACKWARD_INPUTS);
}

static void cut_forward(struct job *job) {
    cut_examples(job, job->operands + FORWARD_INPUTS);
}

static void run_forward(const struct job *job, size_t task, void *workspace) {
    run_heads(job, task, workspace, false);
}

const struct ginc_kernel ginc_attention = {
    .name = "attention",
    .result_count = 1,
    .cut = cut_forward,
    .run = run_forward,
    .flops = forward_flops,
    .workspace_bytes = attention_workspace,
};

static void cut_backward(struct job *job) {
    cut_examples(job, job->operands + BACKWARD_INPUTS);
}

static void run_backward(const struct job *job, size_t task, void *workspace) {
    run_heads(job, task, workspace, true);
}

const struct ginc_kernel ginc_attention_grad = {
    .name = "attention_grad",
    .result_count = 3,
    .cut = cut_backward,
    .run = run_backward,
    .flops = backward_flops,
    .workspace_bytes = attention_workspace,
};
