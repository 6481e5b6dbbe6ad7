#include "config/repr.h"
#include "data/rows.h"
#include "library/library.h"
#include "support/files.h"

const struct configurable dataset = {
    .name = "Dataset",
    .type = TYPE_DATASET,
    .doc = "A file of examples. Bind `train/Dataset.x` or `eval/Dataset.x` to set one side only.",
    .params =
        (const struct param[]){
            {"path", TYPE_STRING, NULL,
             .doc = "The file. A relative path starts from `--data_dir`, or else the working "
                    "directory."},
            {"format", TYPE_STRING | TYPE_NONE, "None", "csv|tsv|text",
             .doc = "None goes by the file's name and first line."},
            {"text", TYPE_STRING | TYPE_INT | TYPE_OR_LIST | TYPE_NONE, "None", "[0, 1e6]",
             .doc = "A column's name, or its index from 0; a list of two for pairs. None looks for "
                    "the usual names."},
            {"label", TYPE_STRING | TYPE_INT | TYPE_NONE, "None", "[0, 1e6]",
             .doc = "Likewise, for the label."},
            {"header", TYPE_BOOL | TYPE_NONE, "None",
             .doc = "Whether the first row names the columns. None detects it."},
            {"shuffle", TYPE_BOOL, "True",
             .doc = "Train in a new random order each epoch. Evaluation is always in order."},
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
    *settings = (struct ginc_dataset){
        .name = name,
        .path = arg_string(object, "path"),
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
    return (*settings->path && !equal(settings->path, "-")) ||
           diag_error(experiment->diag, source->span, "Dataset.path must name a file");
}

static bool add_eval_source(struct experiment *experiment, const struct value *value,
                            const char *name) {
    struct data_source source;
    bool ok = prepare_source(experiment, value->object, name, &source);
    PUSH(experiment->arena, experiment->eval_data, source);
    return ok;
}

bool prepare_datasets(struct experiment *experiment) {
    const struct object *train_data = arg_object(experiment->train, "train_data");
    const struct value *eval_data = arg(experiment->train, "eval_data");
    bool ok = !train_data || prepare_source(experiment, train_data, NULL, &experiment->train_data);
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
    struct row_reader *reader = rows_open(&source->settings, experiment->data_dir,
                                          experiment->task.kind->needs_labels, &error);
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
        if (path && may_be_absent && !path_exists(experiment->data_dir, path))
            diag_warning(experiment->diag, source->span, NULL,
                         "'%s' is not here; the program will need it", path);
        else if (path)
            ok &= scan_rows(experiment, source, visit, &experiment->task);
    }
    return ok;
}
