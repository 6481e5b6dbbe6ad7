#include "formats/arrow.h"

#include "formats/arrow_module.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct arrow_file {
    const struct arrow_module *module;
    void *reader;
    char *path;
    const char *kind;
    json_t *columns; /* all of them, as the module gives them */
    json_t *schema;
    size_t rows;
};

/* A file's first and last bytes, padded with spaces. */
struct ends {
    char head[24], tail[8];
    off_t size;
};

#define STARTS_WITH(bytes, magic) (!memcmp(bytes, magic, sizeof(magic) - 1))
#define ENDS_WITH(bytes, magic) STARTS_WITH((bytes) + sizeof(bytes) - (sizeof(magic) - 1), magic)

/* A pipe is never opened, since that would take its writer from whoever reads it next. */
static bool read_ends(const char *path, struct ends *ends, struct error *error) {
    struct stat status;
    memset(ends, ' ', sizeof *ends);
    if (stat(path, &status) != 0)
        return fail_errno(error, "read", path);
    if (!S_ISREG(status.st_mode))
        return fail(error, "%s: Parquet and Arrow must come from a file, not a pipe or a folder",
                    path);
    ends->size = status.st_size;
    off_t last = ends->size - (off_t)sizeof ends->tail;
    int file = open(path, O_RDONLY | O_CLOEXEC);
    bool ok = (file >= 0 && pread(file, ends->head, sizeof ends->head, 0) >= 0 &&
               (last < 0 || pread(file, ends->tail, sizeof ends->tail, last) >= 0)) ||
              fail_errno(error, "read", path);
    if (file >= 0)
        close(file);
    return ok;
}

static enum arrow_layout find_layout(const struct ends *ends) {
    /* A text may start with "PAR1" too. Thrift's first field, which follows, is no character. */
    if (STARTS_WITH(ends->head, "PAR1") &&
        (ends->head[4] == 0x15 || ENDS_WITH(ends->tail, "\0PAR1")))
        return PARQUET_FILE;
    if (STARTS_WITH(ends->head, "PARE") && ENDS_WITH(ends->tail, "\0PARE"))
        return PARQUET_FILE;
    if (STARTS_WITH(ends->head, "ARROW1\0\0"))
        return ARROW_FILE;
    return STARTS_WITH(ends->head, "\xFF\xFF\xFF\xFF") ? ARROW_STREAM : NOT_ARROW;
}

bool looks_like_arrow(const char *path) {
    struct ends ends;
    return read_ends(path, &ends, &(struct error){0}) && find_layout(&ends) != NOT_ARROW;
}

/* Why the file cannot be read, or null. Arrow itself takes a stream that was cut between two
 * batches for a whole one. */
static const char *find_fault(const struct ends *ends) {
    switch (find_layout(ends)) {
    case PARQUET_FILE:
        return ENDS_WITH(ends->tail, "PARE")   ? "the Parquet file is encrypted"
               : ENDS_WITH(ends->tail, "PAR1") ? NULL
                                               : "the Parquet file is truncated: it has no footer";
    case ARROW_FILE:
        return ENDS_WITH(ends->tail, "ARROW1") ? NULL
                                               : "the Arrow file is truncated: it has no footer";
    case ARROW_STREAM:
        return ENDS_WITH(ends->tail, "\xFF\xFF\xFF\xFF\0\0\0\0")
                   ? NULL
                   : "the Arrow file is truncated: it has no end-of-stream marker";
    case NOT_ARROW:
        break;
    }
    if (STARTS_WITH(ends->head, "version https://git-lfs"))
        return "this is a Git LFS pointer, not the data; run 'git lfs pull'";
    if (STARTS_WITH(ends->head, "\x1F\x8B"))
        return "Parquet and Arrow cannot be read through gzip; unpack the file first";
    return ends->size ? "this is not a Parquet or Arrow file, or its start is damaged"
                      : "the file is empty";
}

/* `feature` is how `datasets` describes the column. A list's is [ITEM], or has ITEM as its
 * "feature". An object's holds those of its fields, which may have any name, even "_type". */
static void add_class_names(json_t *column, const json_t *feature) {
    const char *type = json_string_value(json_object_get(feature, "_type"));
    if (json_is_array(feature) || (type && json_object_get(feature, "feature"))) {
        add_class_names(column,
                        type ? json_object_get(feature, "feature") : json_array_get(feature, 0));
    } else if (type) {
        json_t *names = json_object_get(feature, "names");
        bool has_names = !strcmp(type, "ClassLabel") && json_array_size(names) &&
                         !strcmp(json_string_value(json_object_get(column, "type")), "integer");
        for (size_t i = 0; has_names && i < json_array_size(names); i++)
            has_names = json_is_string(json_array_get(names, i));
        if (has_names)
            json_object_set(column, "names", names);
    } else {
        const char *name;
        json_t *field;
        json_object_foreach(json_object_get(column, "fields"), name, field)
            add_class_names(field, json_object_get(feature, name));
    }
}

static const char *column_name(const struct arrow_file *file, size_t index) {
    return json_string_value(json_array_get(json_array_get(file->columns, index), 0));
}

static bool make_schema(struct arrow_file *file, const json_t *features_text, struct error *error) {
    json_error_t problem;
    json_t *metadata = features_text ? json_loadb(json_string_value(features_text),
                                                  json_string_length(features_text), 0, &problem)
                                     : NULL;
    if (features_text && !metadata)
        return fail(error, "%s: the %s file's 'huggingface' metadata is damaged: %s", file->path,
                    file->kind, problem.text);
    const json_t *features = json_object_get(json_object_get(metadata, "info"), "features");
    bool ok = true;
    for (size_t i = 0; ok && i < json_array_size(file->columns); i++) {
        const char *name = column_name(file, i);
        json_t *column = json_array_get(json_array_get(file->columns, i), 1);
        if (!fnmatch("__index_level_[0-9]*__", name, 0))
            continue;
        ok = !json_object_get(file->schema, name) ||
             fail(error, "%s: two columns are named '%s'", file->path, name);
        add_class_names(column, json_object_get(features, name));
        json_object_set(file->schema, name, column);
    }
    json_decref(metadata);
    return ok;
}

/* Null `names` stands for all. */
static void select_columns(struct arrow_file *file, const char *const *names, size_t count) {
    ARRAY(int) indexes = {0};
    for (size_t i = 0; i < json_array_size(file->columns); i++) {
        bool is_named = !names;
        for (size_t j = 0; !is_named && j < count; j++)
            is_named = !strcmp(names[j], column_name(file, i));
        if (is_named && json_object_get(file->schema, column_name(file, i)))
            APPEND(indexes, (int)i);
    }
    file->module->select(file->reader, indexes.items, indexes.count);
    free(indexes.items);
}

struct arrow_file *arrow_open(const char *path, struct error *error) {
    struct ends ends;
    if (!read_ends(path, &ends, error))
        return NULL;
    if (find_fault(&ends)) {
        fail(error, "%s: %s", path, find_fault(&ends));
        return NULL;
    }
    const struct arrow_module *module = load_arrow_module(path, error);
    if (!module)
        return NULL;
    enum arrow_layout layout = find_layout(&ends);
    struct arrow_file *file = allocate(1, sizeof *file);
    *file = (struct arrow_file){.module = module,
                                .path = format_string("%s", path),
                                .kind = layout == PARQUET_FILE ? "Parquet" : "Arrow",
                                .schema = json_object()};
    json_t *features = NULL;
    file->reader = module->open(path, layout, &file->columns, &features, error);
    bool ok = file->reader ? make_schema(file, features, error)
                           : fail(error, "%s: the %s file is damaged or unreadable: %s", path,
                                  file->kind, error->text);
    json_decref(features);
    if (!ok) {
        arrow_close(file);
        return NULL;
    }
    select_columns(file, NULL, 0);
    return file;
}

void arrow_close(struct arrow_file *file) {
    if (!file)
        return;
    if (file->reader)
        file->module->close(file->reader);
    json_decref(file->columns);
    json_decref(file->schema);
    free(file->path);
    free(file);
}

json_t *arrow_schema(const struct arrow_file *file) {
    return file->schema;
}

/* A name that has dots in it wins over the fields that it could stand for. */
static json_t *find_column(const json_t *columns, const char *name) {
    json_t *found = json_object_get(columns, name);
    for (const char *dot = name; !found && (dot = strchr(dot, '.')); dot++) {
        const json_t *outer = json_object_getn(columns, name, (size_t)(dot - name));
        found = outer ? find_column(json_object_get(outer, "fields"), dot + 1) : NULL;
    }
    return found;
}

json_t *arrow_class_names(const struct arrow_file *file, const char *column) {
    return json_object_get(find_column(file->schema, column), "names");
}

void arrow_select(struct arrow_file *file, const char *const *names, size_t count) {
    select_columns(file, count ? names : (const char *[]){NULL}, count);
}

enum read_result arrow_next(struct arrow_file *file, json_t **row, struct error *error) {
    *row = NULL;
    if (!file->module->next(file->reader, row, error)) {
        fail(error, "%s: the %s file is damaged or unreadable from row %zu on: %s", file->path,
             file->kind, file->rows + 1, error->text);
        return READ_FAILED;
    }
    file->rows += *row != NULL;
    return *row ? READ_OK : READ_ENDED;
}
