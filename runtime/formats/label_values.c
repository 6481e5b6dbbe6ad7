/* A row's labels, as the type that has been settled for them. */
#include "formats/formats.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

int parse_flag(const char *text) {
    double value;
    if (parse_decimal(text, &value))
        return value == 0 ? 0 : value == 1 ? 1 : -1;
    return !strcasecmp(text, "true") ? 1 : !strcasecmp(text, "false") ? 0 : -1;
}

bool has_skipped_label(const struct ginc_dataset *dataset, struct text_list labels) {
    for (size_t i = 0; i < dataset->skip_label_count; i++) {
        double skipped, value;
        bool is_number = parse_decimal(dataset->skip_labels[i], &skipped);
        FOR_EACH_TEXT (label, labels)
            if (!strcmp(label, dataset->skip_labels[i]) ||
                (is_number && parse_decimal(label, &value) && value == skipped))
                return true;
    }
    return false;
}

/* "1,5" is read as a decimal. "1,500" could mean 1500, so it is refused unless the file is known to
 * use decimal commas. */
static bool parse_number(const char *written, bool has_decimal_comma, float *number) {
    char *text = format_string("%s", written), *comma = strchr(text, ','), *end;
    if (comma && (has_decimal_comma || strlen(comma + 1) != 3 || strtol(text, NULL, 10) == 0))
        *comma = '.';
    *number = strtof(text, &end);
    bool ok = end > text && !*end && isfinite(*number) && !strpbrk(text, "xX");
    free(text);
    return ok;
}

/* Beside "12,5", "1.500" is more likely 1500 than 1.5. */
static bool check_marks(struct file_reader *file, struct row *row, struct error *error) {
    FOR_EACH_TEXT (text, row->labels) {
        const char *point = strchr(text, '.');
        file->table.has_decimal_comma |= strchr(text, ',') != NULL;
        file->table.may_have_thousands |=
            point && strlen(point + 1) == 3 && strtol(text, NULL, 10) != 0;
    }
    return !(file->table.has_decimal_comma && file->table.may_have_thousands) ||
           fail(error,
                "%s:%zu: the targets have both decimal commas and points that may mark thousands; "
                "write them all with a decimal point",
                file->path, file->line);
}

static bool convert_numbers(struct file_reader *file, struct row *row, struct error *error) {
    RESERVE(file->values, row->labels.count);
    float *value = file->values.items;
    row->values = value;
    FOR_EACH_TEXT (text, row->labels) {
        int flag = file->request.takes_groups ? parse_flag(text) : -1; /* alike, or not */
        if (flag >= 0)
            *value++ = (float)flag;
        else if (!parse_number(text, file->table.separator == ';', value++))
            return bad_row(file, error,
                           "the target '%.60s' is not a plain number, with a decimal point and no "
                           "marks for thousands",
                           text);
    }
    return row->labels.count ? check_marks(file, row, error)
                             : bad_row(file, error, "the target is empty");
}

static void replace_labels(struct file_reader *file, struct row *row, struct list_builder labels) {
    free(file->labels.bytes.items);
    file->labels = labels;
    row->labels = list_view(&file->labels);
}

/* Each 1 becomes its column's name, or else its index. */
static bool convert_flags(struct file_reader *file, struct row *row, struct error *error) {
    struct list_builder chosen = {0};
    size_t index = 0;
    FOR_EACH_TEXT (text, row->labels) {
        int flag = parse_flag(text);
        if (flag < 0) {
            free(chosen.bytes.items);
            return bad_row(file, error, "expected a 0 or 1 for each label, found '%.40s'", text);
        }
        char digits[24];
        snprintf(digits, sizeof digits, "%zu", index);
        const char *name = json_string_value(json_array_get(file->classes, index++));
        if (flag)
            list_add(&chosen, name ? name : digits, strlen(name ? name : digits));
    }
    row->hot_width = file->classes ? 0 : index;
    replace_labels(file, row, chosen);
    row->has_label_list = file->columns.label_type != ONE_CLASS;
    return index ? row->has_label_list || chosen.count == 1 ||
                       bad_row(file, error,
                               "%zu of the label columns are 1; set TextClassification.multi_label",
                               chosen.count)
                 : bad_row(file, error, "the label is empty");
}

static void name_indexes(struct file_reader *file, struct row *row) {
    struct list_builder named = {0};
    FOR_EACH_TEXT (text, row->labels) {
        double index;
        const char *name = parse_decimal(text, &index) && index >= 0 && index < 1e9
                               ? json_string_value(json_array_get(file->classes, (size_t)index))
                               : NULL;
        list_add(&named, name ? name : text, strlen(name ? name : text));
    }
    replace_labels(file, row, named);
}

/* A row that is to be skipped is left as it is, whatever else is wrong with its labels. */
bool finish_labels(struct file_reader *file, struct row *row, struct error *error) {
    enum label_type type = file->columns.label_type;
    bool are_flags = type == MULTI_HOT || file->columns.labels.count > 1;
    row->labels = list_view(&file->labels);
    row->classes = file->classes;
    if (has_skipped_label(file->dataset, row->labels))
        return true;
    if (type == NUMBERS)
        return convert_numbers(file, row, error);
    if (are_flags)
        return convert_flags(file, row, error);
    if (file->classes)
        name_indexes(file, row);
    FOR_EACH_TEXT (label, row->labels)
        if (!*label)
            return bad_row(file, error, "the label is empty");
    return type != TAGS || row->words.count == row->labels.count ||
           bad_row(file, error, "there are %zu words but %zu tags", row->words.count,
                   row->labels.count);
}

/* pandas may write 15 as 15.0. */
bool read_offset(const json_t *json, int64_t *offset) {
    double number = json_number_value(json);
    bool ok = (json_is_number(json) ||
               (json_is_string(json) && parse_decimal(json_string_value(json), &number))) &&
              fabs(number) < 0x1p53 && number == trunc(number);
    *offset = ok ? (int64_t)number : 0;
    return ok;
}

/* One answer, with its start in another column. An empty one means that there is none. */
static bool fill_plain_answer(struct file_reader *file, struct row *row, struct error *error) {
    struct cell cell = cell_at(file, file->columns.labels.items[0]),
                start = cell_at(file, file->columns.answer_start.items[0]);
    json_t *offset = start.json ? json_incref((json_t *)start.json) : json_string(start.text);
    bool is_empty = cell.text ? !*cell.text : json_is_null(cell.json),
         ok = is_empty ||
              (read_offset(offset, &row->answer_start) && append_scalar(&file->labels.bytes, cell));
    json_decref(offset);
    if (ok && !is_empty)
        list_add(&file->labels, "", 0);
    row->labels = list_view(&file->labels);
    return ok || bad_row(file, error,
                         "the answer is not one text, or answer_start is not a whole number");
}

/* `answers` is a list of objects, as in SQuAD, or an object of lists, as in Hugging Face's copy. */
static bool fill_answers(struct file_reader *file, struct row *row, struct error *error) {
    struct cell cell = cell_at(file, file->columns.labels.items[0]);
    json_t *parsed = cell.text ? parse_literal(cell.text) : NULL;
    const json_t *answers = parsed ? parsed : cell.json,
                 *list = json_is_array(answers) ? answers : json_object_get(answers, "text");
    bool ok = json_is_array(list);
    for (size_t i = 0; ok && i < json_array_size(list); i++) {
        const json_t *answer = json_array_get(list, i),
                     *text = list == answers ? json_object_get(answer, "text") : answer;
        const json_t *start = list == answers
                                  ? json_object_get(answer, "answer_start")
                                  : json_array_get(json_object_get(answers, "answer_start"), i);
        int64_t offset;
        ok = json_is_string(text) && read_offset(start, &offset);
        if (ok && i == 0)
            row->answer_start = offset;
        if (ok && !json_is_true(json_object_get(file->object, "is_impossible")))
            list_add(&file->labels, json_string_value(text), strlen(json_string_value(text)));
    }
    json_decref(parsed);
    row->labels = list_view(&file->labels);
    return ok ||
           bad_row(file, error, "the question '%s' lacks its answers, with text and answer_start",
                   row->id ? row->id : "");
}

/* A null is the empty label. */
static bool add_whole(struct file_reader *file, struct cell cell) {
    byte_array *text = &file->scratch;
    text->count = 0;
    append_bytes(text, "", 0);
    if (!append_scalar(text, cell) &&
        (json_is_object(cell.json) || json_is_array(cell.json) ||
         !has_skipped_label(file->dataset,
                            (struct text_list){.first = "", .count = 1, .bytes = 1})))
        return false;
    const char *trimmed = trim(text->items);
    list_add(&file->labels, trimmed, strlen(trimmed));
    return true;
}

static bool add_labels(struct file_reader *file, struct cell cell, struct row *row) {
    const struct columns *columns = &file->columns;
    enum label_type type = columns->label_type;
    bool is_list = json_is_array(cell.json);
    bool is_blank =
        cell.text ? !cell.text[strspn(cell.text, " \t\n")] : !cell.json || json_is_null(cell.json);
    row->has_label_list = is_list || columns->labels.count > 1 || type == SET_OF_CLASSES ||
                          (type == NUMBERS && cell.text && is_list_literal(cell.text));
    if (columns->labels.count > 1 || (!is_list && type <= ONE_CLASS) ||
        (is_blank && (type == NUMBERS || !cell.text)))
        return add_whole(file, cell);
    const char *separators = type == MULTI_HOT        ? " \t\n" CLASS_SEPARATORS
                             : type == SET_OF_CLASSES ? "\t\n" CLASS_SEPARATORS
                                                      : " \t\n";
    return list_add_cell(&file->labels, cell, separators, type != TAGS || columns->has_label_lists);
}

bool fill_labels(struct file_reader *file, struct row *row, struct error *error) {
    const struct columns *columns = &file->columns;
    list_clear(&file->labels);
    if (columns->label_type == ANSWERS)
        return (columns->answer_start.count ? fill_plain_answer : fill_answers)(file, row, error);
    for (size_t i = 0; i < columns->labels.count; i++) {
        struct cell cell = cell_at(file, columns->labels.items[i]);
        if (add_labels(file, cell, row))
            continue;
        char *title = column_title(file, columns->labels.items[i]);
        if (json_is_object(cell.json))
            bad_row(file, error,
                    "%s is an object; name one of its fields in Dataset.label, after a dot", title);
        else if (json_is_array(json_array_get(cell.json, 0)) ||
                 json_is_object(json_array_get(cell.json, 0)))
            bad_row(file, error,
                    "%s is a nested list; give a plain list of labels, a tag for each word, or "
                    "entities with a start and an end",
                    title);
        else
            bad_row(file, error, "%s is missing or null, or is not a label or a whole list of them",
                    title);
        free(title);
        return false;
    }
    return finish_labels(file, row, error);
}
