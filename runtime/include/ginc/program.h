/* program.h: the boundary between generated code and the runtime. An emitted program is constant
 * data, a few loop functions, and a `main` that hands one `struct ginc_program` to ginc_main.
 *
 * C emitted by one release must build against every later one. So members and enumerators are only
 * ever added, and zero always means what it meant before. */
#pragma once

#include "settings.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* The runtime is built with hidden symbols, so these are the only ones that it exports. */
#pragma GCC visibility push(default)

/* ---- Tensors: matrices in row order ---- */

/* A GPU's tensors may have either of the last two. On the CPU, only scratch tensors may be in
 * bfloat16, and only loops, ginc_matmul_bfloat16 and ginc_matmul_onednn read those. */
enum ginc_dtype { GINC_F32, GINC_I32, GINC_BF16, GINC_F16 };

static inline size_t ginc_dtype_bytes(enum ginc_dtype dtype) {
    return dtype >= GINC_BF16 ? 2 : 4;
}

/* What a tensor's offset counts from. */
enum ginc_place {
    GINC_SCRATCH,   /* its dim's region; unless that is GINC_FIXED, in bytes per row */
    GINC_WEIGHTS,   /* bytes */
    GINC_GRADIENTS, /* bytes */
    GINC_STATE,     /* the optimizer's, in bytes */
    GINC_INPUT,     /* an index into the program's inputs */
    GINC_KEY,       /* the offset is the value: a random key, as one GINC_I32 */
    GINC_COPIES,    /* a GPU's 16-bit copies of weights, in bytes */
    GINC_CACHE,     /* bytes; it lasts from one run of "encode" or "decode" to the next */
};

/* An index into the program's tensors. Index 0 stands for none. */
typedef uint32_t ginc_id;

struct ginc_tensor {
    const char *name;
    enum ginc_place place;
    size_t offset;
    uint32_t count; /* an index into the program's dims */
    size_t rows;    /* if that is GINC_FIXED */
    size_t cols;
    enum ginc_dtype dtype;
    /* Only a GPU has views. A view is the block of `base` that starts at this row and column, and
     * has no offset of its own. The base is not a view. */
    ginc_id base;
    size_t first_row, first_col;
};

/* ---- Dims, inputs, outputs and losses ----
 *
 * A program declares those that it uses, in any order. The runtime finds each by its name. */

/* A number of rows that each batch brings, which may be zero. Dim 0, GINC_FIXED, is named "fixed"
 * and stands for a constant. The runtime's batch/stream.h and tasks/ports.h list the names that it
 * fills. */
struct ginc_dim {
    const char *name;
};

/* An input or an output. It has one row if its dim is GINC_FIXED. */
struct ginc_port {
    const char *name;
    uint32_t dim;
    size_t cols;
    enum ginc_dtype dtype;
};

/* The reported loss is the sum, in the table's order, of `weight` times each weighted mean. */
struct ginc_loss {
    const char *name;
    uint32_t values;  /* an index into the outputs; only its first column counts */
    uint32_t weights; /* into the inputs: each value's share in the mean of the whole batch */
    uint32_t head;    /* into the heads */
    float weight;
    const char *metric; /* if set, the means of the losses with this name are added, and logged */
};

enum { GINC_PADDING_BIT = 1 << 30 }; /* set in a padding token's segment id */
enum { GINC_PREFIX_BIT = 1 << 29 };  /* and in that of a key in a prefix */
enum { GINC_GUESS_COUNT = 5 };       /* the likeliest ids that "guesses" lists for a token */

/* A program with no dims is from release 0.1, and indexes these three lists instead. They are
 * closed: a new dim, input or output needs only a name. */
enum ginc_count {
    GINC_FIXED,
    GINC_EXAMPLES,
    GINC_TOKENS,
    GINC_DISTINCT_TOKENS, /* the different token ids in the whole batch, in rising order */
    GINC_SCORED,          /* the tokens that have a loss of their own */
    GINC_COUNT_KINDS,
};

/* Each but GINC_TARGETS is one column. Indexes count from the start of the microbatch. */
enum ginc_input {
    GINC_TOKEN_IDS,
    GINC_TOKEN_SLOTS, /* each token's place among the distinct tokens */
    GINC_TOKEN_TYPES,
    GINC_TOKEN_POSITIONS,
    GINC_TOKEN_EXAMPLES, /* the example that each token belongs to */
    GINC_TOKEN_KEYS,     /* random, from the seed, step, example and position */
    GINC_FIRST_TOKENS,   /* each example's first token */
    GINC_LAST_TOKENS,    /* and its last that is not padding */
    GINC_EXAMPLE_KEYS,
    GINC_LABELS,
    GINC_LOSS_WEIGHTS,  /* each loss's share in the loss of the whole batch */
    GINC_TARGETS,       /* floats, with a column for each of the task's labels */
    GINC_SCORED_TOKENS, /* in rising order */
    GINC_SCORED_LABELS,
    GINC_SCORED_WEIGHTS,
    /* Single floats, for the update. */
    GINC_UPDATES_DONE,
    GINC_WARMUP_STEPS,
    GINC_TOTAL_STEPS,
    GINC_GRADIENT_NORM,
    /* By token. */
    GINC_TOKEN_OWNERS, /* its example, plus GINC_PADDING_BIT if it is padding */
    GINC_TOKEN_MASK,   /* a float: 0 for padding, else 1 */
    GINC_INPUT_KINDS,
};

enum ginc_output {
    GINC_LOSSES, /* by example */
    GINC_SCORED_LOSSES,
    GINC_LOGITS,
    GINC_GUESSES, /* for each scored token: the likeliest ids, then their probabilities */
    GINC_LEARNING_RATE,
    GINC_LOSS_SCALE, /* that the gradient was multiplied by */
    GINC_OUTPUT_KINDS,
};

/* ---- Calls ---- */

/* Rows [top, bottom) and columns [left, right). */
struct ginc_block {
    size_t top, bottom, left, right;
};

/* Generated code: works out one block of a group of light ops. */
typedef void ginc_loop(void *const *args, const struct ginc_block *block);

/* An FFT's stages of each radix. Whatever factor they leave of the size is done as a matrix. */
struct ginc_fft_plan {
    uint8_t fours, twos, threes, fives;
};

/* Each kernel reads the few that its comment below names. */
struct ginc_options {
    bool transpose_a, transpose_b;
    bool is_causal;
    bool skips_matrix_grad;
    uint32_t heads;
    uint32_t first_row;
    float epsilon;
    float dropout; /* the share that is dropped */
    bool skips_mean;
    int32_t shift;
    struct ginc_fft_plan down, across;
    float scale; /* of attention's scores; above zero */
    float label_smoothing, target_entropy, z_loss;
    bool gives_details; /* only the compiler reads it; kernels go by their results' columns */
    bool by_sentence;   /* attention's segments are sentences, and may outnumber the examples */
    uint32_t window;    /* of attention; 0 for none */
};

enum { GINC_MAX_OPERANDS = 18, GINC_MAX_LOOP_ARGS = 16 };

struct ginc_call {
    const struct ginc_kernel *kernel;
    ginc_id operands[GINC_MAX_OPERANDS]; /* results first */
    ginc_loop *loop;                     /* the kernel runs it on each block that it finishes */
    ginc_id loop_args[GINC_MAX_LOOP_ARGS];
    struct ginc_options options;
    const struct ginc_kernel *matmul;     /* for a kernel that is made of matrix products */
    const char *source;                   /* the gin line; only under -O0 and -g */
    const struct ginc_gpu_loop *gpu_loop; /* a GPU's `loop`; see ginc/gpu.h */
    /* If not 0, a GPU launches so many calls together, from this one on. They have one kernel and
     * one loop, and only tensors of fixed size. None reads what another writes. */
    uint32_t batch_size;
};

/* ---- Kernels ----
 *
 * Each comment lists the operands in order, as "results <- inputs". A kernel sets its results, and
 * never adds to them. Indexes, labels, positions, segment ids and random keys are GINC_I32. Such an
 * operand, like any other whose shape has one size, is a single column. */

/* No operands. Runs the call's loop over the shape of the loop's first argument. */
extern const struct ginc_kernel ginc_map;
/* The same, for an update whose gradient has rows only for the batch's distinct tokens. A second
 * call, with no gradient, may give the loop for rows that have no optimizer state yet. */
extern const struct ginc_kernel ginc_map_rows;

/* c[m, n] <- a[m, k], b[k, n]
 * c = a b. With transpose_a or transpose_b, that input is stored transposed. */
extern const struct ginc_kernel ginc_matmul, ginc_matmul_openblas;
/* The same, with a and b rounded to bfloat16. Values below 2^-56 count as zero. */
extern const struct ginc_kernel ginc_matmul_bfloat16, ginc_matmul_onednn;

/* y[n, cols] <- table[rows, cols], indexes[n]
 * y[i] = table[first_row + indexes[i]] */
extern const struct ginc_kernel ginc_gather;
/* table[rows, cols] <- x[n, cols], indexes[n]
 * table[r] = the sum of the x[i] for which first_row + indexes[i] is r */
extern const struct ginc_kernel ginc_scatter;
/* y[n, cols] <- x[n, any]
 * y[i, j] = x[i, j - shift], or 0 where x has no such column */
extern const struct ginc_kernel ginc_shift_columns;

/* sum[1, cols] <- x[n, cols] */
extern const struct ginc_kernel ginc_sum_rows;
/* largest[n] <- x[n, cols] */
extern const struct ginc_kernel ginc_row_max;
/* a_sums[n], b_sums[n] <- a[n, cols], b[n, cols]
 * Each row's sum of squares. The call's loop runs first, so it may be what makes a and b. */
extern const struct ginc_kernel ginc_row_squares;

/* y[n, cols], moments[n, 2] <- x[n, cols], scale[1, cols], optional bias[1, cols]
 * y = (x - mean) rstd scale + bias, where rstd = 1 / sqrt(variance + epsilon). A row's moments are
 * its mean and rstd. With skips_mean the mean is taken as 0, which gives RMS norm. */
extern const struct ginc_kernel ginc_layer_norm;
/* dx <- dy, x, moments, scale */
extern const struct ginc_kernel ginc_layer_norm_grad;
/* dscale <- dy, x, moments */
extern const struct ginc_kernel ginc_layer_norm_scale_grad;

/* y[queries, width] <- q[queries, width], k[keys, width], v[keys, width], query_segments[queries],
 *                      key_segments[keys], query_positions[queries], query_rng[queries], op_rng[1]
 * y = dropout(softmax(scale q k^T)) v, in each of `heads` equal strips of the columns.
 *
 * Queries and keys are separate streams, each in rising order of segment id. A query sees the keys
 * of its own segment. If there are none, its y is 0. Keys with GINC_PADDING_BIT come last in their
 * segment, and are masked out. With is_causal, a query at position p sees only the first p + 1 keys
 * of its segment, and any with GINC_PREFIX_BIT, which come first there.
 * Positions must then rise within a segment, but may start anywhere and skip, as
 * when the earlier keys come from a cache. The two random keys decide a query's dropout.
 * With a window, it sees key j only if |j - p| <= window, which must leave it at least one.
 * On a CPU, k and v may have fewer heads than q. Each then serves as many of q's, in turn.
 * key_segments must be one of the program's inputs, and not a computed tensor.
 *
 * A ninth input, bias[2 reach + 1, heads], is optional. It adds bias[reach + j - p, head] to the
 * q k^T of the query at position p and key j of its segment. Keys that are further than `reach`
 * take the first or the last row. */
extern const struct ginc_kernel ginc_general_attention;
/* dq, dk, dv <- dy, then ginc_general_attention's inputs */
extern const struct ginc_kernel ginc_general_attention_grad;
/* dq, dk, dv, dbias, workspace[segments, the size of bias] <- dy, then those inputs with the bias
 */
extern const struct ginc_kernel ginc_biased_attention_grad;

/* y[queries, width] <- q[queries, width], k[any, width], v[any, width], query_segments[queries],
 *                      key_segments[keys], query_positions[queries], key_rows[keys], optional bias
 * General attention without dropout or padding, in which key j is row key_rows[j] of k and of v. */
extern const struct ginc_kernel ginc_cached_attention;

/* cache[any, cols] <- x[n, cols], indexes[n]
 * cache[indexes[i]] = x[i], for distinct indexes. Alone of the kernels, it keeps the other rows. */
extern const struct ginc_kernel ginc_put_rows;

/* Release 0.1 calls these. They are the same two, with a scale of 1 / sqrt(width / heads). */
extern const struct ginc_kernel ginc_attention, ginc_attention_grad;

/* y[n, width] <- x[n, width], positions[n], angles[max_length, head size]
 * Rotary positions. Row p of `angles` has the cosines for position p, and then the sines. With
 * transpose_a it turns the other way, which is its gradient. */
extern const struct ginc_kernel ginc_rotate;

/* In the next three, x, y, a and b are examples of `length` rows each, end to end. */

/* y <- x, matrix[length, length]
 * y = matrix x in each example. With transpose_a, y = matrix^T x. */
extern const struct ginc_kernel ginc_mix_rows;
/* sum[length, length] <- a, b
 * The sum over examples of a b^T. */
extern const struct ginc_kernel ginc_mix_rows_grad;
/* y <- x, down_twiddles[length, 2], across_twiddles[cols, 2]
 * The real part of each example's two-dimensional Fourier transform, by the plans `down` and
 * `across`. Row k of n twiddles is the cosine and sine of 2 pi k / n. */
extern const struct ginc_kernel ginc_fourier;
/* basis[n, n], with no inputs. Its rows are orthonormal eigenvectors of the Fourier matrix. */
extern const struct ginc_kernel ginc_hermite_basis;

/* losses[n], log_sum_exp[n] <- logits[n, classes], labels[n]
 * loss = log_sum_exp - logits[label] */
extern const struct ginc_kernel ginc_cross_entropy;
/* losses[examples], dlogits[tokens, 2] <- logits[tokens, 2], first_tokens[examples],
 *                                         last_tokens[examples], targets[examples, 2]
 * The mean of two cross-entropies over an example's tokens: for a span's start, and for its end. */
extern const struct ginc_kernel ginc_span_loss;
/* losses[n], guesses[n, 2 GINC_GUESS_COUNT], workspace[any, words] <- x[n, width], labels[n],
 *                                                    matrix[words, width], optional bias[1, words]
 * The cross-entropy of the logits x matrix^T + bias, of which the workspace holds some rows at a
 * time. A row's guesses are its likeliest words, and then their probabilities.
 *
 * The target is 1 - label_smoothing on the label, and the other words share the rest. The loss then
 * has target_entropy taken away, and z_loss times the square of the log-sum-exp added.
 *
 * `losses` may have these further columns, which are for reports and have no gradient: the part of
 * the loss that z_loss gave, and 1 if no word is likelier than the label, or else 0. */
enum { GINC_Z_LOSS_COLUMN = 1, GINC_IS_RIGHT_COLUMN, GINC_DETAILED_LOSS_COLUMNS };
extern const struct ginc_kernel ginc_vocabulary_loss;
/* dx, dmatrix, dbias, losses, workspace <- dy[n], then ginc_vocabulary_loss's inputs
 * Without a bias, dbias has no columns. With skips_matrix_grad, dmatrix is left alone. */
extern const struct ginc_kernel ginc_vocabulary_loss_grad;

/* A conditional random field. Each example's rows are a sequence, and `examples` has each row's
 * example, in rising order. A path has a tag for each row. Its score is the sum of those tags'
 * logits, and of transitions[tag, next tag]. An example with no rows has one path, of score 0. */

/* log_sums[examples], marginals[n, tags], forward[n, tags], backward[n, tags] <- logits[n, tags],
 *                                                           transitions[tags, tags], examples[n]
 * log_sums is the log-sum-exp of all paths' scores. Row t has tag j with probability
 * marginals[t, j], and has it after tag i with e^(forward[t - 1, i] + transitions[i, j] +
 * backward[t, j]). */
extern const struct ginc_kernel ginc_crf_log_sum;
/* dtransitions <- dy[n], forward, backward, transitions, examples
 * dy has each row's example's gradient. */
extern const struct ginc_kernel ginc_crf_transitions_grad;
/* scores[examples], path[n], best[n, tags] <- logits, transitions, examples
 * The best path's score, and its tags as floats. best[t, j] is the best score up to tag j at row t.
 * Among equals the lower tag wins. */
extern const struct ginc_kernel ginc_viterbi;

/* y[pairs, relations] <- heads[mentions, relations width], tails[mentions, width], pairs[pairs, 4],
 *                        nearby[mentions, 2]
 * A pair is two ranges of mentions, each as its first row and its end. y[p, r] is the log-sum-exp,
 * over i in the first and j in the second, of the product of strip r of heads[i] with tails[j].
 * `nearby` is for the gradient: a range of pairs that has all those of the mention. */
extern const struct ginc_kernel ginc_pair_scores;
/* dheads, dtails <- dy, y, then ginc_pair_scores's inputs */
extern const struct ginc_kernel ginc_pair_scores_grad;

/* The same kernels for a GPU. */
extern const struct ginc_kernel ginc_gpu_map, ginc_gpu_matmul, ginc_gpu_gather, ginc_gpu_scatter,
    ginc_gpu_shift_columns, ginc_gpu_sum_rows, ginc_gpu_row_max, ginc_gpu_row_squares,
    ginc_gpu_layer_norm, ginc_gpu_layer_norm_grad, ginc_gpu_layer_norm_scale_grad,
    ginc_gpu_general_attention, ginc_gpu_general_attention_grad, ginc_gpu_attention,
    ginc_gpu_attention_grad, ginc_gpu_rotate, ginc_gpu_mix_rows, ginc_gpu_mix_rows_grad,
    ginc_gpu_fourier, ginc_gpu_hermite_basis, ginc_gpu_cross_entropy, ginc_gpu_span_loss,
    ginc_gpu_vocabulary_loss, ginc_gpu_vocabulary_loss_grad, ginc_gpu_biased_attention_grad,
    ginc_gpu_cached_attention, ginc_gpu_put_rows, ginc_gpu_crf_log_sum,
    ginc_gpu_crf_transitions_grad, ginc_gpu_viterbi, ginc_gpu_pair_scores,
    ginc_gpu_pair_scores_grad;
/* c[m, n] <- a, b, addend
 * c = a b + addend, which is [1, n] in the first and [m, n] in the second. */
extern const struct ginc_kernel ginc_gpu_matmul_bias, ginc_gpu_matmul_add;
/* y, log_sum_exp[queries, heads] <- ginc_general_attention's inputs
 * dq, dk, dv <- dy, those inputs without the bias, y, log_sum_exp
 * dq, dk, dv, dbias, workspace <- dy, those inputs with the bias, y, log_sum_exp
 * General attention for 16-bit inputs, in heads of 32, 64 or 128 columns. */
extern const struct ginc_kernel ginc_gpu_flash_attention, ginc_gpu_flash_attention_grad,
    ginc_gpu_biased_flash_attention_grad;
/* sum[1, cols] <- partial_sums[any, cols]
 * Adds up the rows that a generated loop has left; see ginc/gpu.h. It runs only in a batch. */
extern const struct ginc_kernel ginc_gpu_add_partial_sums;

/* The scratch memory of one dim's tensors. */
struct ginc_region {
    size_t max_rows; /* of one microbatch; unused for GINC_FIXED */
    size_t scratch;  /* its size, in the unit of its offsets */
};

/* The tensor that holds an output once its entry point has run. */
struct ginc_result {
    uint32_t output;
    ginc_id tensor;
};

/* A size that is chosen for each microbatch, from a few buckets. */
struct ginc_size {
    enum ginc_size_kind {
        GINC_ROWS,           /* of a dim, with padding */
        GINC_SEGMENTS,       /* in an input of segment ids */
        GINC_LONGEST_SEGMENT /* likewise */
    } kind;
    uint32_t index; /* into the dims, or else the inputs */
};

/* An entry point as StableHLO, for a TPU. In the text, ${2} stands for sizes[2], and ${2+8} and
 * ${2/8} for a sum and a quotient. Every argument and result is a matrix, and padding is zeros.
 *
 * The first argument has each dim's count of real rows. In the place of GINC_FIXED it has 0 for a
 * step's first microbatch, or else 1, and then gradients are added to those that it is given. A
 * tensor that is both an argument and a result is donated. An argument in GINC_SCRATCH is an output
 * of the entry's calls, which the host runs first. "update" adds up the replicas' gradients, and
 * gives their norm as one more result. */
struct ginc_module {
    const char *text;
    const struct ginc_size *sizes;
    size_t size_count;
    const ginc_id *arguments;
    size_t argument_count;
    const ginc_id *results;
    size_t result_count;
};

struct ginc_entry {
    const struct ginc_call *calls;
    size_t call_count;
    /* Release 0.1 has these three in place of the rest. */
    size_t max_counts[GINC_COUNT_KINDS];
    size_t scratch[GINC_COUNT_KINDS];
    ginc_id outputs[GINC_OUTPUT_KINDS];

    const char *name;
    const struct ginc_region *regions; /* one for each of the program's dims */
    const uint32_t *reads;             /* the inputs that its calls name */
    size_t read_count;
    const struct ginc_result *writes;
    size_t write_count;
    struct ginc_module module; /* its text is null unless a TPU runs this */
};

struct ginc_weight {
    ginc_id value, gradient; /* a frozen weight has no gradient */
    bool is_vector;          /* stored with one dimension */
    /* Where a file joins several weights side by side in one tensor: its name, and this one's
     * place. */
    const char *joined_name;
    uint32_t part, parts;
    const char *pretrained_name; /* null if `init` sets it */
    uint32_t pretrained_file;
    const char *warm_start_name; /* if set, that tensor replaces the first values */
    enum { GINC_IN_BOTH, GINC_IN_MODEL, GINC_IN_ENCODER, GINC_IN_NEITHER } exports;
    /* LoRA: an export holds this weight plus adapter_scale times the product of the two. */
    ginc_id adapter[2];
    float adapter_scale;
    bool is_table;           /* `init` works it out, and nothing trains it */
    const char *second_name; /* an export has it under this name too; may be null */
    ginc_id copy;            /* in 16 bits, or 0; the update keeps it equal to the rounded value */
    bool is_stacked;         /* its parts lie below each other, and not side by side */
    const char *peft_name;   /* null unless the run's adapter/ holds it */
    bool is_transposed_in_peft;
};

struct ginc_file {
    const char *name, *sha256;
};

struct ginc_pretrained {
    const char *path;   /* a folder, or a model's id on the hub; null if there is none */
    const char *commit; /* null for a folder */
    const struct ginc_file *files;
    size_t file_count;
    size_t step; /* of a checkpoint that T5X's config restores */
};

/* ---- The program ---- */

enum ginc_on_resume {
    GINC_MUST_MATCH,
    GINC_SETS_LENGTH,    /* it may change, if the run gets no shorter */
    GINC_FOLLOWS_LENGTH, /* it may change, if the run gets longer and past rates stay */
    GINC_MAY_CHANGE,
    GINC_NAMES_OUTPUT, /* it may change too, but the manifest records it */
};

/* One of the experiment's evaluated arguments, by which a run knows the programs that it suits. */
struct ginc_argument {
    const char *path, *value;
    bool is_default;
    enum ginc_on_resume on_resume;
    bool is_detected; /* the config left it None, and the data settled it */
};

/* A further file of an export. With no text, it holds the weights whose names are the folder's and
 * a dot, without that start. */
struct ginc_export_file {
    const char *folder, *name, *text; /* the first may be null */
};

struct ginc_program {
    const struct ginc_tensor *tensors;
    size_t tensor_count;
    const struct ginc_weight *weights;
    size_t weight_count;
    size_t weight_bytes, gradient_bytes, state_bytes;

    struct ginc_entry init, forward, gradient, update; /* release 0.1 has these for `entries` */

    const struct ginc_strategy *strategy;
    const struct ginc_device *device;
    struct ginc_settings settings;
    struct ginc_task task; /* release 0.1 has this for `heads` */
    struct ginc_tokenizer tokenizer;
    struct ginc_pretrained pretrained, warm_start;
    struct ginc_dataset train_data; /* its path is null if there is none */
    const struct ginc_dataset *eval_data;
    size_t eval_data_count;

    const struct ginc_argument *arguments; /* ends with a null path */
    const char *config;                    /* the operative gin config */
    const char *model_config;              /* config.json, as transformers reads it */
    const char *encoder_config;            /* the same for the encoder alone */
    const char *encoder_prefix;            /* which that export drops from its names */
    const char *ginc_version, *c_compiler, *march;

    const struct ginc_dim *dims;
    size_t dim_count;
    const struct ginc_port *inputs;
    size_t input_count;
    const struct ginc_port *outputs;
    size_t output_count;
    const struct ginc_loss *losses;
    size_t loss_count;
    const struct ginc_head *heads;
    size_t head_count;
    /* "init" sets the weights; the optimizer starts from zeros. "forward" runs without dropout.
     * "gradient" is of one microbatch, and "update" applies the whole batch's. A model that
     * makes text has "decode", which adds tokens to a cache of keys and values and gives the next
     * logits. Before that, an encoder-decoder's "encode" caches what cross-attention reads. Where
     * the loss is of the whole batch, "embed" runs on every microbatch before any gradient. */
    const struct ginc_entry *entries;
    size_t entry_count;
    size_t copy_bytes, cache_bytes;
    /* T5X's training draws from these. `train_data` is then a copy of the first. */
    const struct ginc_dataset *mixture;
    size_t mixture_count;
    /* T5X's `evaluate` takes these in turn, after `warm_start`. */
    const struct ginc_pretrained *later_checkpoints;
    size_t later_checkpoint_count;
    const struct ginc_export_file *export_files;
    size_t export_file_count;
    const char *adapter_config; /* PEFT's; null unless the run writes adapter/ */
    enum ginc_dtype export_dtype;
};

int ginc_main(const struct ginc_program *program, int argc, char **argv);

#pragma GCC visibility pop
