#include "config/repr.h"
#include "formats/rows.h"
#include "library/library.h"
#include "support/files.h"

#include <sys/stat.h>

const struct configurable dataset = {
    .name = "Dataset",
    .type = TYPE_DATASET,
    .doc = "A file of examples. Bind `train/Dataset.x` or `eval/Dataset.x` to set one side only.",
    .params =
        (const struct param[]){
            {"path", TYPE_STRING | TYPE_OR_LIST, NULL,
             .doc = "Files, or patterns such as `part-*.jsonl`. A relative path starts from "
                    "`--data_dir`, or else the working directory."},
            {"format", TYPE_STRING | TYPE_NONE, "None",
             "csv|tsv|json|jsonl|squad|text|conll|conllu|tfrecord",
             .doc = "None goes by the file's name and content. `'tsv'` keeps all quotes as text."},
            {"encoding", TYPE_STRING | TYPE_NONE, "None",
             "utf-8|utf-16|windows-1252|cp1252|latin-1", .doc = "None detects it."},
            {"text", TYPE_STRING | TYPE_INT | TYPE_OR_LIST | TYPE_NONE, "None", "[0, 1e6]",
             .doc = "A column's name, or its index from 0; a list of two for pairs. None looks for "
                    "the usual names."},
            {"label", TYPE_STRING | TYPE_INT | TYPE_NONE, "None", "[0, 1e6]",
             .doc = "Likewise, for the label."},
            {"header", TYPE_BOOL | TYPE_NONE, "None",
             .doc = "Whether the first row names the columns. None detects it."},
            {"shuffle", TYPE_BOOL, "True",
             .doc = "Train in a new random order each epoch. Evaluation is always in order."},
            {"validation_fraction", TYPE_FLOAT, "0.0", "[0, 0.5]",
             .doc = "The share of the training rows to hold out, in place of `train.eval_data`. "
                    "The seed does not change which."},
            {0},
        },
};

static struct ginc_column as_column(const struct value *value) {
    if (value->kind == VALUE_STRING)
        return (struct ginc_column){.name = value->text};
    return (struct ginc_column){.number =
                                    value->kind == VALUE_INT ? (size_t)value->integer + 1 : 0};
}

static bool prepare_source(struct experiment *experiment, const struct object *object,
                           const char *name, struct data_source *source) {
    struct ginc_dataset *settings = &source->settings;
    value_list given = arg_items(experiment->arena, object, "path");
    const char **paths = NEW_ARRAY(experiment->arena, const char *, given.count + 1);
    bool has_paths = given.count;
    for (size_t i = 0; i < given.count; i++)
        has_paths &= *(paths[i] = given.items[i]->text) && !equal(paths[i], "-");
    *settings = (struct ginc_dataset){
        .name = name,
        .path = paths[0],
        .more_paths = paths + 1,
        .more_path_count = given.count - has_paths,
        .encoding = arg_string(object, "encoding"),
        .format = arg_string(object, "format"),
        .label = as_column(arg(object, "label")),
        .header = arg_is_none(object, "header") ? GINC_DETECT_HEADER
                  : arg_int(object, "header")   ? GINC_HAS_HEADER
                                                : GINC_NO_HEADER,
        .shuffle = arg_int(object, "shuffle"),
    };
    source->span = arg_span(object, "path");
    struct value *text = arg(object, "text");
    bool is_list = value_is_sequence(text);
    if (is_list && (text->count < 1 || text->count > 2))
        return diag_error(experiment->diag, arg_span(object, "text"),
                          "Dataset.text must list one column or two, not %zu", text->count);
    for (size_t i = 0; i < (is_list ? text->count : 1); i++)
        settings->text[i] = as_column(is_list ? text->items[i] : text);
    return has_paths || diag_error(experiment->diag, source->span, "Dataset.path must name a file");
}

static bool add_eval_source(struct experiment *experiment, const struct value *value,
                            const char *name) {
    struct data_source source;
    bool ok = prepare_source(experiment, value->object, name, &source);
    PUSH(experiment->arena, experiment->eval_data, source);
    return ok;
}

static bool hold_out(struct experiment *experiment, const struct object *root,
                     const struct object *train_data) {
    experiment->train_data.settings.validation_fraction =
        arg_real(train_data, "validation_fraction");
    struct data_source held = experiment->train_data;
    held.settings.is_held_out = true;
    PUSH(experiment->arena, experiment->eval_data, held);
    return arg_is_none(root, "eval_data") ||
           diag_error(experiment->diag, arg_span(train_data, "validation_fraction"),
                      "there is train.eval_data already; set that to None, or drop this");
}

bool is_source_here(const struct experiment *experiment, const struct data_source *source) {
    path_list files = {0};
    struct error ignored;
    bool is_here = list_files(&source->settings, experiment->data_dir, &files, &ignored);
    for (size_t i = 0; i < files.count; i++)
        is_here &= path_exists(NULL, files.items[i]);
    free_paths(&files);
    return is_here;
}

bool prepare_datasets(struct experiment *experiment, const struct object *root) {
    const struct object *train_data = arg_object(root, "train_data");
    const struct value *eval_data = arg(root, "eval_data");
    bool ok = !train_data || prepare_source(experiment, train_data, NULL, &experiment->train_data);
    if (train_data && arg_real(train_data, "validation_fraction") > 0)
        return hold_out(experiment, root, train_data) && ok;
    if (eval_data->kind == VALUE_OBJECT)
        return add_eval_source(experiment, eval_data, NULL) && ok;
    if (eval_data->kind != VALUE_DICT)
        return ok;
    struct value **items =
        sorted_dict_items(experiment->arena, eval_data); /* as config.gin has them */
    for (size_t i = 0; i < eval_data->count; i += 2)
        ok &= add_eval_source(experiment, items[i + 1], items[i]->text);
    return ok;
}

const struct data_source *main_source(const struct experiment *experiment) {
    if (experiment->train_data.settings.path)
        return &experiment->train_data;
    return experiment->eval_data.count ? experiment->eval_data.items : NULL;
}

bool scan_rows(struct experiment *experiment, const struct data_source *source, row_visitor *visit,
               void *context) {
    struct error error;
    struct ginc_dataset whole = source->settings;
    whole.validation_fraction = 0;
    struct stat status;
    if (stat(whole.path, &status) == 0 && S_ISFIFO(status.st_mode))
        return diag_error_hint(experiment->diag, source->span, "save it to a file",
                               "'%s' is a pipe, but data is read more than once", whole.path);
    struct row_reader *reader =
        rows_open(&whole, experiment->data_dir, rows_wanted(&experiment->task, true), &error);
    bool ok = reader;
    struct row row;
    for (enum read_result result;
         ok && visit && (result = rows_next(reader, &row, &error)) != READ_ENDED;)
        ok = result == READ_OK && visit(context, &row, &error);
    if (reader)
        rows_close(reader);
    return ok || diag_error(experiment->diag, source->span, "%s", error.text);
}

bool check_sources(struct experiment *experiment, bool may_be_absent, row_visitor *visit) {
    bool ok = true;
    for (size_t i = 0; i <= experiment->eval_data.count; i++) {
        const struct data_source *source =
            i ? &experiment->eval_data.items[i - 1] : &experiment->train_data;
        const char *path = source->settings.path;
        if (path && may_be_absent && !is_source_here(experiment, source))
            diag_warning(experiment->diag, source->span, NULL,
                         "'%s' is not here; the program will need it", path);
        else if (path)
            ok &= scan_rows(experiment, source, visit, &experiment->task);
    }
    return ok;
}
