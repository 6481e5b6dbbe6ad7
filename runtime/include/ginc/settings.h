/* settings.h: what a program's config says of its data, its tokenizer, its task and its run. It is
 * a part of ginc/program.h, and keeps the same promise to emitted C. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#pragma GCC visibility push(default)

/* A column of a data file, found by its usual names if both members are zero. */
struct ginc_column {
    const char *name;
    size_t number; /* counts from 1 */
};

enum ginc_header { GINC_DETECT_HEADER, GINC_HAS_HEADER, GINC_NO_HEADER };

struct ginc_dataset {
    const char *name; /* of an evaluation set, or null */
    const char *path;
    const char *const *more_paths;
    size_t more_path_count;
    const char *format, *encoding; /* null to detect them */
    struct ginc_column text[2], label;
    enum ginc_header header;
    bool shuffle;
    double validation_fraction;
    bool is_held_out; /* this is that fraction of the rows, rather than the rest */
    struct ginc_column target;
    const struct ginc_column *more_labels;
    size_t more_label_count;
    const char *label_type, *split; /* each may be null */
    const char *const *skip_labels;
    size_t skip_label_count;
    bool skips_bad_rows;
    const char *const *detected; /* the names of the settings above that came from the files */
    size_t detected_count;
    bool is_other_file;              /* `path` is not one of those, so they are detected again */
    const char *const *target_paths; /* files whose lines are the targets of those of `path` */
    size_t target_path_count;
    /* The rest is for T5X's tasks, of which one program may have several. */
    const struct ginc_task *task;
    double rate; /* its weight in a mixture */
    enum { GINC_USUAL_USE, GINC_TEACHER_FORCED, GINC_DECODED } use;
    /* A MultiTask reads these in its place, one for each head. One with no path has no rows. */
    const struct ginc_dataset *parts;
    size_t part_count;
    /* These two are for such a part. It leaves out the rows that have no label. */
    const char *head;
    bool may_lack_labels;                /* even their column */
    const struct ginc_column *negatives; /* the columns of text after the first two */
    size_t negative_count;
};

extern const struct ginc_piece_library ginc_sentencepiece;

struct ginc_tokenizer {
    const char *json, *config; /* tokenizer.json and tokenizer_config.json */
    /* If set, this splits the text, with its own model. The JSON still gives the ids. */
    const struct ginc_piece_library *library;
    const char *model;
    size_t model_bytes;
};

extern const struct ginc_task_kind ginc_text_classification, ginc_regression,
    ginc_token_classification, ginc_question_answering, ginc_masked_lm, ginc_causal_lm,
    ginc_text_to_text, ginc_span_corruption, ginc_targets_only, ginc_span_classification,
    ginc_relation_extraction, ginc_multi_task, ginc_text_embedding, ginc_reranking;

/* The bits of a task's `text_metrics`. */
enum { GINC_BLEU = 1, GINC_ROUGE = 2, GINC_EXACT_MATCH = 4 };
/* Those that only T5X's tasks have. Their BLEU takes sacreBLEU's "intl" tokens. */
enum { GINC_ACCURACY = 8, GINC_SEQUENCE_ACCURACY = 16, GINC_SQUAD = 32 };

enum ginc_pooling {
    GINC_MEAN,
    GINC_FIRST_TOKEN,
    GINC_LAST_TOKEN,
    GINC_ROOT_MEAN,
    GINC_WEIGHTED_MEAN
};
enum ginc_similarity { GINC_COSINE, GINC_DOT, GINC_EUCLIDEAN, GINC_MANHATTAN };

struct ginc_prompt {
    const char *name, *text;
};

struct ginc_task {
    const struct ginc_task_kind *kind;
    size_t text_count; /* in each example: 1, or 2 for pairs */
    const char *const *labels;
    size_t label_count;          /* or the number of targets, if they have no names */
    const double *class_weights; /* may be null */
    bool is_multi_label;
    bool predicts_logarithms;
    size_t doc_stride;
    bool may_abstain; /* a question may have no answer */
    double mask_rate;
    bool has_sentence_task, swaps_sentences; /* otherwise it replaces the second */
    uint32_t start_token;                    /* that a decoder reads before its target */
    uint32_t text_metrics;
    size_t num_beams; /* 0 is 1 */
    double length_penalty;
    bool searches_as_t5x; /* otherwise beams follow transformers */
    /* Span corruption cuts text into pieces of this many tokens. Its noise density is mask_rate. */
    size_t piece_length;
    double mean_span_length;
    uint32_t first_sentinel; /* the others count down from it */
    /* Only T5X's tasks have these. The lengths include the end token, and are at most the
     * settings'. */
    bool is_t5x;
    size_t input_length, target_length, max_new_tokens;
    bool lacks_targets;
    /* With `samples`, the likeliest of `num_beams` samples is taken. */
    bool samples;
    double temperature, top_p;
    size_t top_k;
    bool has_crf;
    /* These three are for the tasks on entities' spans. */
    size_t max_mentions; /* in one example */
    bool pools_by_mean;
    size_t tagger; /* the head that finds the spans, counting from 1; or 0 if the rows give them */
    /* A MultiTask's. A head's own dims, inputs and outputs have its name and a dot before theirs.
     */
    const struct ginc_head *heads;
    size_t head_count;
    bool has_data_for_each_head;
    /* For embeddings. Each text is an example, so the settings' batch_size counts texts. */
    size_t embedding_size, group_size; /* the second is the texts in a training row */
    bool needs_scores, keeps_texts_apart;
    enum ginc_pooling pooling;
    enum ginc_similarity similarity;
    const struct ginc_prompt *prompts;
    size_t prompt_count;
    const char *query_prompt, *document_prompt, *default_prompt; /* texts; each may be null */
    bool skips_prompt;                                           /* in pooling */
    /* For a reranker. */
    bool needs_probabilities, scores_by_sigmoid;
    bool chats_by_pairs; /* a text and its target are a user's turn and its answer */
};

struct ginc_head {
    const char *name;
    struct ginc_task task;
};

extern const struct ginc_strategy ginc_one_device, ginc_multi_worker,
    ginc_parameter_server, /* MPI */
    ginc_mirrored,         /* NCCL */
    ginc_gpu_multi_worker, /* both */
    ginc_replicated;       /* a TPU's devices */
extern const struct ginc_device ginc_cpu, ginc_gpu, ginc_tpu;

enum ginc_loss_divisor {
    GINC_BY_NUMBER,
    GINC_BY_REAL_TOKENS,
    GINC_BY_TOTAL_TOKENS,
    GINC_BY_SEQUENCE /* by the examples, after each one's loss is divided by its length */
};

/* How T5X draws a batch: as rows, into which it may pack several examples. */
struct ginc_row_plan {
    const char *name; /* of the task or the mixture */
    size_t rows;
    bool packs, shuffles;
    uint64_t seed;
};

/* What a program that was compiled from T5X's config does otherwise. */
struct ginc_t5x {
    enum { GINC_NOT_T5X, GINC_T5X_TRAIN, GINC_T5X_EVALUATE, GINC_T5X_INFER } root;
    size_t first_step;   /* of the restored checkpoint; periods count from it */
    bool rounds_weights; /* to bfloat16, as they are restored */
    struct ginc_row_plan training, teacher_forced;
    size_t examples_per_row; /* at most, in training */
    enum ginc_loss_divisor divisor;
    double divisor_number;
    bool saves_first, evaluates_first;
    size_t decoded_examples; /* of each task; 0 for all */
    bool writes_json;
    size_t written_examples;
    const char *infer_mode;
    size_t shard_id, num_shards;
    /* One stream then holds each example's input and its target. With `has_prefix`, the input's
     * tokens and the place after them all see each other. */
    bool is_decoder_only, has_prefix;
    const double *saved_steps; /* beside those of the period */
    size_t saved_step_count;
};

struct ginc_settings {
    const char *model_dir;
    const char *export_dir, *sub_model_export_name; /* each may be null */
    size_t batch_size, eval_batch_size, num_microbatches, max_length;
    bool has_num_steps; /* otherwise the run lasts num_epochs */
    size_t num_steps;
    double num_epochs;
    size_t warmup_steps;
    double warmup_ratio;
    uint64_t seed;
    bool is_endless;
    size_t log_steps, summary_steps;
    size_t checkpoint_steps; /* 0 for only when the run stops */
    size_t kept_checkpoints; /* 0 for all */
    size_t eval_steps;       /* 0 for each epoch */
    size_t max_eval_batches; /* 0 for all */
    double start_delay_secs, throttle_secs;
    const char *best_metric; /* may be null */
    bool lower_is_better;
    size_t patience; /* 0 for no early stop */
    bool debug;
    bool check_every_result; /* -O0 */
    bool pads_rows;          /* to max_length, for a model that mixes padding in */
    size_t padding_id;
    bool exports_config;   /* the model cannot be rebuilt without its gin config */
    size_t bytes_per_pack; /* of gradients between ranks; 0 for no limit */
    bool uses_mpi_sum;
    bool sums_rank_means; /* each rank averages over its own examples, and those gradients are added
                           */
    bool scales_dynamically; /* a gradient that is not finite skips its update */
    size_t steps_per_loop;   /* that the device may take before the host waits; 0 is 1 */
    size_t num_gpus;         /* of each process */
    size_t first_gpu;        /* counts from 1; 0 for the rank's own on its host */
    /* As in RoBERTa: a token with `padding_id` has position 0, and the others count from 1. */
    bool positions_skip_padding;
    bool last_skips_padding;  /* as in GPT-2's classifier: the last token is not one with that id */
    bool uses_tf32;           /* a GPU may round the operands of float32 products to TF32 */
    size_t max_target_length; /* of an encoder-decoder's second stream; otherwise 0 */
    struct ginc_t5x t5x;
    bool uses_tpu;
    size_t tpu_devices; /* 0 for all */
};

#pragma GCC visibility pop
