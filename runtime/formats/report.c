/* How a file has been read: in words for people, and as settings for the operative config. */
#include "formats/formats.h"

#include <stdlib.h>
#include <string.h>

enum { TITLES_SHOWN = 8 };

bool is_detected(const struct ginc_dataset *dataset, const char *parameter) {
    for (size_t i = 0; i < dataset->detected_count; i++)
        if (!strcmp(dataset->detected[i], parameter))
            return true;
    return false;
}

/* Frees `part`. */
static void add(byte_array *text, char *part) {
    append_bytes(text, part, strlen(part));
    free(part);
}

static void add_titles(byte_array *text, const struct file_reader *file, const char *lead,
                       const index_list *columns) {
    for (size_t i = 0; i < columns->count && i < TITLES_SHOWN; i++) {
        add(text, format_string("%s", i ? ", " : lead));
        add(text, column_title(file, columns->items[i]));
    }
    if (columns->count > TITLES_SHOWN)
        add(text, format_string(" and %zu more", columns->count - TITLES_SHOWN));
}

static void add_source(byte_array *text, const struct file_reader *file, const char *lead,
                       const struct text_source *source) {
    add_titles(text, file, lead, &source->columns);
    if (source->columns.count && file->sample &&
        holds_ids(file, source, sampled_cell(file, 0, source->columns.items[0])))
        add(text, format_string(", as ids"));
    else if (source->pattern && source->columns.count)
        add(text, format_string(" in a template"));
}

void describe_file(const struct file_reader *file, struct reading_report *report) {
    static const char *const types[] = {[CLASS_OR_CLASSES] = "a class",
                                        [ONE_CLASS] = "a class",
                                        [SET_OF_CLASSES] = "a set of classes",
                                        [MULTI_HOT] = "a 0 or 1 for each class",
                                        [NUMBERS] = "numbers",
                                        [TAGS] = "tags",
                                        [ANSWERS] = "answers",
                                        [ATTRIBUTES] = "entities with attributes",
                                        [RELATIONS] = "entities"};
    const struct columns *columns = &file->columns;
    byte_array text = {0}, unread = {0};
    add(&text, format_string("%s%s", file->format,
                             file->sample && !columns->has_header ? " with no header" : ""));
    if (file->arrow && file->dataset->split && !file->dataset->is_other_file)
        add(&text, format_string(", split '%.40s'", file->dataset->split));
    add_source(&text, file,
               file->request.kind == ROWS_OF_WORDS ? "; words from "
               : columns->has_instructions         ? "; the user's turn from "
               : columns->is_conversation          ? "; conversations from "
                                                   : "; text from ",
               &columns->text[0]);
    add_titles(&text, file, " and ", &columns->chat_input);
    add_titles(&text, file, "; a system turn from ", &columns->chat_system);
    add_source(&text, file, " paired with ", &columns->text[1]);
    add_titles(&text, file, "; negatives from ", &columns->negatives);
    add_source(&text, file, "; target from ", &columns->target);
    if (file->line_template)
        add(&text, format_string("; each line in the template '%.100s'", file->line_template));
    if (file->targets)
        add(&text, format_string("; targets from the lines of '%.200s'", file->targets->name));
    add_titles(&text, file, "; label from ", &columns->labels);
    if (columns->labels.count)
        add(&text, format_string(", as %s%s", types[columns->label_type],
                                 columns->label_type == TAGS && columns->entities.count
                                     ? " of its entities"
                                     : ""));
    else
        add_titles(&text, file, "; entities from ", &columns->entities);
    add_titles(&text, file, "; relations from ", &columns->relations);
    add_titles(&text, file, "; sentences from ", &columns->sentence_starts);
    if (columns->has_word_on_each_row)
        add(&text, format_string("; a word on each row"));
    index_list left = {0};
    for (size_t i = 0; columns->text_count && i < columns->count; i++)
        if (!is_column_taken(columns, i) &&
            (i >= file->names.starts.count ||
             strcmp(record_field(&file->names, i), "marks_tokens") != 0))
            APPEND(left, i);
    add_titles(&text, file, "; left out: ", &left);
    add_titles(&unread, file, "", &columns->unread);
    snprintf(report->columns, sizeof report->columns, "%s", text.items);
    snprintf(report->unread, sizeof report->unread, "%s", unread.items ? unread.items : "");
    free(left.items);
    free(text.items);
    free(unread.items);
}

static const char *rows_word(size_t count) {
    return count == 1 ? "row" : "rows";
}

path_list list_reading_notes(const struct reading_report *report) {
    path_list notes = {0};
    if (*report->unread)
        APPEND(notes, format_string("note: the text in %s is not read; Dataset.text can take it",
                                    report->unread));
    if (report->skipped)
        APPEND(notes, format_string("skipped %zu %s with a label in Dataset.skip_labels",
                                    report->skipped, rows_word(report->skipped)));
    if (report->malformed)
        APPEND(notes, format_string("skipped %zu malformed %s; the first is %s", report->malformed,
                                    rows_word(report->malformed), report->first_fault));
    if (report->blank)
        APPEND(notes, format_string("note: the text is empty in %zu %s", report->blank,
                                    rows_word(report->blank)));
    if (report->overflowing)
        APPEND(notes, format_string("warning: columns with no name are not read, and are filled "
                                    "in %zu %s; is a quote missing?",
                                    report->overflowing, rows_word(report->overflowing)));
    const struct {
        size_t count;
        const char *what;
    } counts[] = {
        {report->gaps, "warning: blank lines, which get no prediction, so later ones move up "
                       "(write \"\" for an empty text)"},
        {report->unlabelled, "rows with no label for this head"},
        {report->doubts.overlapping,
         "entities that overlap an earlier or longer one (only tags leave them out)"},
        {report->doubts.nested, "attributes that are lists or objects, and are not learned"},
        {report->doubts.by_id, "warning: relations whose head or tail is taken as an index from 0, "
                               "though another entity has it as its id"},
        {report->lost.unknown_words, "words that the tokenizer does not know"},
        {report->doubts.misquoted,
         "warning: entities whose text is not their words (start and end count "
         "words, and end is one past the last)"},
        {report->lost.cut, "entities that train.max_length cuts in two"},
        {report->lost.past_limit,
         "warning: entities left out, since their row has more than max_mentions"},
        {report->lost.parted, "relations that are not learned, and count as missed, since "
                              "max_length or max_mentions parts their ends"},
        {report->lost.self,
         "relations of a concept to itself, which are not learned, and count as missed"},
        {report->lost.repeated,
         "relations that are not learned, since their pair has one already"}};
    for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
        if (counts[i].count)
            APPEND(notes, format_string("%s: %zu", counts[i].what, counts[i].count));
    return notes;
}

/* By name, unless that would find another column. */
static json_t *column_setting(const struct file_reader *file, size_t column) {
    const char *name = column < file->names.starts.count ? record_field(&file->names, column) : "";
    return file->columns.has_header && *name && find_name(&file->names, name) == (ptrdiff_t)column
               ? json_string(name)
               : json_integer((json_int_t)column);
}

/* Only the whole file can show that it is all ASCII, or all Windows-1252. */
static const char *encoding_setting(const struct input *input) {
    if (!input)
        return NULL;
    if (input->encoding == UTF_16LE || input->encoding == UTF_16BE)
        return "utf-16";
    bool is_whole = input->has_ended && input->at == input->end;
    return input->encoding != UTF_8 && !is_whole ? NULL
           : input->encoding == WINDOWS_1252     ? "windows-1252"
                                                 : "utf-8";
}

json_t *file_settings(const struct file_reader *file) {
    const struct columns *columns = &file->columns;
    /* Two files may each have their own encoding. */
    bool has_no_encoding = !strcmp(file->format, "tfrecord") || file->targets;
    json_t *settings = json_pack("{ss ss*}", "format", file->format, "encoding",
                                 has_no_encoding ? NULL : encoding_setting(file->input));
    if (!columns->text_count)
        return settings;
    if (!file->objects.read)
        json_object_set_new(settings, "header", json_boolean(columns->has_header));
    json_t *first = column_setting(file, columns->text[0].columns.items[0]);
    json_object_set_new(
        settings, "text",
        columns->text_count == 1
            ? first
            : json_pack("[oo]", first, column_setting(file, columns->text[1].columns.items[0])));
    for (size_t i = 0; i < columns->negatives.count; i++)
        json_array_append_new(json_object_get(settings, "text"),
                              column_setting(file, columns->negatives.items[i]));
    if (columns->target.columns.count &&
        (file->request.needs_targets || file->request.takes_conversations))
        json_object_set_new(settings, "target",
                            column_setting(file, columns->target.columns.items[0]));
    if (columns->labels.count) {
        json_object_set_new(settings, "label", column_setting(file, columns->labels.items[0]));
        json_object_set_new(settings, "label_type",
                            json_string(label_type_names[columns->label_type]));
    }
    return settings;
}
