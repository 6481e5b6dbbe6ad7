#include "library/library.h"
#include "pretrained/pretrained.h"
#include "printer/c_text.h"

#include <inttypes.h>

/* Members that are zero are left out. */
static void add_size(struct text *out, const char *name, size_t value) {
    if (value)
        text_printf(out, "        .%s = %zuu,\n", name, value);
}

static void add_real(struct text *out, const char *name, double value) {
    if (value) {
        text_printf(out, "        .%s = ", name);
        text_add_real(out, value, false);
        text_add(out, ",\n");
    }
}

static void add_flag(struct text *out, const char *name, bool value) {
    if (value)
        text_printf(out, "        .%s = true,\n", name);
}

static void add_string(struct text *out, const char *name, const char *value) {
    if (value) {
        text_printf(out, "        .%s = ", name);
        add_c_string(out, value);
        text_add(out, ",\n");
    }
}

static void add_column(struct text *out, const char *name, struct ginc_column column) {
    add_string(out, arena_printf(out->arena, "%s.name", name), column.name);
    add_size(out, arena_printf(out->arena, "%s.number", name), column.number);
}

static void add_dataset(struct text *out, const struct ginc_dataset *data) {
    text_add(out, "{\n");
    add_string(out, "name", data->name);
    add_string(out, "path", data->path);
    for (size_t i = 0; i < data->more_path_count; i++) {
        text_add(out, i ? ",\n            "
                        : "        .more_paths = (const char *const[]){\n            ");
        add_c_string(out, data->more_paths[i]);
    }
    text_add(out, data->more_path_count ? "},\n" : "");
    add_size(out, "more_path_count", data->more_path_count);
    add_string(out, "format", data->format);
    add_string(out, "encoding", data->encoding);
    add_real(out, "validation_fraction", data->validation_fraction);
    add_flag(out, "is_held_out", data->is_held_out);
    add_column(out, "text[0]", data->text[0]);
    add_column(out, "text[1]", data->text[1]);
    add_column(out, "label", data->label);
    if (data->header != GINC_DETECT_HEADER)
        text_printf(out, "        .header = %s,\n",
                    data->header == GINC_HAS_HEADER ? "GINC_HAS_HEADER" : "GINC_NO_HEADER");
    add_flag(out, "shuffle", data->shuffle);
    text_add(out, "    },\n");
}

static void add_training(struct text *out, const struct ginc_settings *settings,
                         bool checks_results) {
    text_add(out, "    .settings = {\n");
    add_string(out, "model_dir", settings->model_dir);
    add_string(out, "export_dir", settings->export_dir);
    add_string(out, "sub_model_export_name", settings->sub_model_export_name);
    add_size(out, "batch_size", settings->batch_size);
    add_size(out, "eval_batch_size", settings->eval_batch_size);
    add_size(out, "num_microbatches", settings->num_microbatches);
    add_size(out, "max_length", settings->max_length);
    add_flag(out, "has_num_steps", settings->has_num_steps);
    add_size(out, "num_steps", settings->num_steps);
    add_real(out, "num_epochs", settings->num_epochs);
    add_size(out, "warmup_steps", settings->warmup_steps);
    add_real(out, "warmup_ratio", settings->warmup_ratio);
    add_size(out, "seed", settings->seed);
    add_size(out, "log_steps", settings->log_steps);
    add_flag(out, "is_endless", settings->is_endless);
    add_size(out, "summary_steps", settings->summary_steps);
    add_size(out, "checkpoint_steps", settings->checkpoint_steps);
    add_size(out, "kept_checkpoints", settings->kept_checkpoints);
    add_size(out, "eval_steps", settings->eval_steps);
    add_size(out, "max_eval_batches", settings->max_eval_batches);
    add_real(out, "start_delay_secs", settings->start_delay_secs);
    add_real(out, "throttle_secs", settings->throttle_secs);
    add_string(out, "best_metric", settings->best_metric);
    add_flag(out, "lower_is_better", settings->lower_is_better);
    add_size(out, "patience", settings->patience);
    add_flag(out, "debug", settings->debug);
    add_size(out, "bytes_per_pack", settings->bytes_per_pack);
    add_flag(out, "uses_mpi_sum", settings->uses_mpi_sum);
    add_flag(out, "sums_rank_means", settings->sums_rank_means);
    add_flag(out, "pads_rows", settings->pads_rows);
    add_size(out, "padding_id", settings->padding_id);
    add_flag(out, "exports_config", settings->exports_config);
    add_flag(out, "check_every_result", checks_results);
    text_add(out, "    },\n");
}

static void add_task(struct text *members, struct text *lists,
                     const struct experiment *experiment) {
    const struct ginc_task *task = &experiment->task;
    text_printf(members, "    .task = {\n        .kind = &ginc_%s,\n", task->kind->name);
    if (task->labels) {
        text_add(members, "        .labels = label_names,\n");
        text_add(lists, "\nstatic const char *const label_names[] = {\n");
        for (size_t i = 0; i < task->label_count; i++) {
            text_add(lists, "    ");
            add_c_string(lists, task->labels[i]);
            text_add(lists, ",\n");
        }
        text_add(lists, "};\n");
    }
    if (task->class_weights) {
        text_add(members, "        .class_weights = (const double[]){");
        for (size_t i = 0; i < task->label_count; i++) {
            text_add_real(members, task->class_weights[i], false);
            text_add(members, i + 1 < task->label_count ? ", " : "},\n");
        }
    }
    add_flag(members, "is_multi_label", task->is_multi_label);
    add_flag(members, "predicts_logarithms", task->predicts_logarithms);
    add_size(members, "doc_stride", task->doc_stride);
    add_flag(members, "may_abstain", task->may_abstain);
    add_real(members, "mask_rate", task->mask_rate);
    add_flag(members, "has_sentence_task", task->has_sentence_task);
    add_flag(members, "swaps_sentences", task->swaps_sentences);
    add_size(members, "label_count", task->label_count);
    add_size(members, "text_count", task->text_count);
    text_add(members, "    },\n");
}

static void add_tokenizer(struct text *out, const struct ginc_tokenizer *tokenizer) {
    text_add(out, "    .tokenizer = {\n        .json = tokenizer_json,\n        .config = "
                  "tokenizer_config,\n");
    if (tokenizer->library)
        text_add(out,
                 "        .library = &ginc_sentencepiece,\n        .model = tokenizer_model,\n");
    add_size(out, "model_bytes", tokenizer->model_bytes);
    text_add(out, "    },\n");
}

static void add_pretrained(struct text *members, struct text *lists, const char *name,
                           const struct ginc_pretrained *pretrained) {
    text_printf(members, "    .%s = {\n        .files = %s_files,\n", name, name);
    add_size(members, "file_count", pretrained->file_count);
    add_string(members, "path", pretrained->path);
    add_string(members, "commit", pretrained->commit);
    text_add(members, "    },\n");
    text_printf(lists, "\nstatic const struct ginc_file %s_files[] = {\n", name);
    for (size_t i = 0; i < pretrained->file_count; i++) {
        text_add(lists, "    {");
        add_c_string(lists, pretrained->files[i].name);
        text_printf(lists, ", \"%s\"},\n", pretrained->files[i].sha256);
    }
    text_add(lists, "};\n");
}

void print_settings(struct text *members, struct text *lists, const struct experiment *experiment,
                    bool checks_results) {
    text_printf(members, "    .strategy = &ginc_%s,\n    .device = &ginc_%s,\n",
                experiment->strategy_name, experiment->device_name);
    add_training(members, &experiment->settings, checks_results);
    add_task(members, lists, experiment);
    add_tokenizer(members, &experiment->tokenizer);
    text_printf(members, "    .encoder_prefix = \"%s\",\n", experiment->model.architecture->prefix);
    if (experiment->pretrained)
        add_pretrained(members, lists, "pretrained", &experiment->pretrained->settings);
    if (experiment->warm_start.path)
        add_pretrained(members, lists, "warm_start", &experiment->warm_start);
    if (experiment->train_data.settings.path) {
        text_add(members, "    .train_data = ");
        add_dataset(members, &experiment->train_data.settings);
    }
    if (experiment->eval_data.count == 0)
        return;
    text_add(lists, "\nstatic const struct ginc_dataset eval_sets[] = {\n");
    for (size_t i = 0; i < experiment->eval_data.count; i++) {
        text_add(lists, "    ");
        add_dataset(lists, &experiment->eval_data.items[i].settings);
    }
    text_add(lists, "};\n");
    text_printf(members, "    .eval_data = eval_sets,\n    .eval_data_count = %zu,\n",
                experiment->eval_data.count);
}
