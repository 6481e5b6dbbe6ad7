#include "formats/rows.h"
#include "support/random.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* The rows as "text|text>label;", or the error, with the file's name left out. */
static void expect_kind(enum row_kind kind, const char *extension, const char *contents,
                        struct ginc_dataset dataset, const char *wanted) {
    char *path = format_string("rows_XXXXXX%s", extension);
    int file = mkstemps(path, (int)strlen(extension));
    assert_int_equal(write(file, contents, strlen(contents)), strlen(contents));
    close(file);
    dataset.path = path;

    struct error error = {""};
    byte_array seen = {0};
    struct row_reader *reader = rows_open(&dataset, NULL, (struct row_request){kind, true}, &error);
    struct row row;
    while (reader && rows_next(reader, &row, &error) == READ_OK) {
        char *text = format_string("%s%s%s>%s;", row.text[0], row.text[1] ? "|" : "",
                                   row.text[1] ? row.text[1] : "", row.label);
        for (char *end; (end = strchr(text, ITEM_END));)
            *end = '/';
        append_bytes(&seen, text, strlen(text));
        free(text);
    }
    if (reader)
        rows_close(reader);
    unlink(path);
    if (*error.text)
        CHECK(*wanted == ':' && !strncmp(error.text + strlen(path), wanted, strlen(wanted)),
              "unexpected: %s", error.text);
    else
        assert_string_equal(seen.items, wanted);
    free(seen.items);
    free(path);
}

static void expect(const char *extension, const char *contents, struct ginc_dataset dataset,
                   const char *wanted) {
    expect_kind(ROWS_WITH_LABELS, extension, contents, dataset, wanted);
}

static const struct ginc_dataset detect;

TEST(csv_follows_rfc_4180) {
    expect(".csv", "text,label\r\n\"a, b\",x\r\n\"say \"\"hi\"\"\r\nnow\",y\r\n5\" nail,z", detect,
           "a, b>x;say \"hi\"\nnow>y;5\" nail>z;");
}

TEST(a_quote_in_tsv_is_text) {
    expect(".tsv", "text\tlabel\none\ta\n\"two\tb\nthree\ta\nfo\"ur\tb\n", detect,
           "one>a;\"two>b;three>a;fo\"ur>b;");
    expect(".tsv", "text\tlabel\n\"one\ta\ntwo\"\tb\n", detect, "\"one>a;two\">b;");
    expect(".tsv", "text\tlabel\n\"one\"\ta\na \"b\"\tb\n", detect, "\"one\">a;a \"b\">b;");
}

TEST(a_tsv_that_is_quoted_throughout_is_read_so) {
    const char *excel = "text\tlabel\r\n\"a, b\"\tx\r\n\"say \"\"hi\"\"\"\ty\r\n";
    expect(".txt", excel, detect, "a, b>x;say \"hi\">y;");
    expect(".tsv", excel, (struct ginc_dataset){.format = "tsv"},
           "\"a, b\">x;\"say \"\"hi\"\"\">y;");
    expect(".tsv", "\"text\"\t\"label\"\n\"a\nb\"\t\"x\"\n\"c\td\"\t\"y\"", detect,
           "a\nb>x;c\td>y;");
}

TEST(a_header_is_never_data_and_data_is_never_a_header) {
    expect(".csv",
           "text,label\na,x\n\xEF\xBB\xBF"
           "text,label\nb,y\ntext,label\n",
           detect, "a>x;b>y;");
    expect(".csv", "what is it,question\nit is,answer\nwho is it,question\n", detect,
           "what is it>question;it is>answer;who is it>question;");
    expect(".csv", "message,spam\nbuy it now,spam\nsee you soon,ham\n", detect,
           "buy it now>spam;see you soon>ham;");
}

TEST(a_word_on_each_line_is_conll_under_any_name) {
    expect_kind(ROWS_OF_WORDS, ".tsv", "a\tO\nb\tO\n\nc\tO\n", detect, "a/b/>O/O/;c/>O/;");
    expect_kind(ROWS_OF_WORDS, ".txt", "Text\tO\nb\tO\n\nc\tO\n", detect, "Text/b/>O/O/;c/>O/;");
    expect_kind(ROWS_OF_WORDS, ".tsv", "token\ttag\n\",\"\tO\n\"\"\"\"\tO\n\t\nc\tO\n", detect,
                ",/\"/>O/O/;c/>O/;");
    expect_kind(ROWS_OF_WORDS, ".conll", "\"\tO\n\"\tO\n", detect, "\"/\"/>O/O/;");
    expect_kind(ROWS_OF_WORDS, ".tsv", "tokens\ttags\na b\tO O\n\nc d\tO O\n", detect,
                "a b>O O;c d>O O;");
    expect_kind(ROWS_OF_WORDS, ".csv", "words,tags\na,O\nb,O\n", detect,
                ": the rows are single words");
}

TEST(words_for_missing_values_stay_words) {
    expect(".csv", "text,label\nNA,None\nnull,nan\n", detect, "NA>None;null>nan;");
}

TEST(marks_blank_rows_and_spelling_make_no_difference) {
    expect(".csv", "\xEF\xBB\xBF\n Label ,id,TEXT\r\r,,\r x ,1,a\r\n\n", detect, "a>x;");
    expect(".txt", "review\tstars\nfine, really\t5\n", detect, "fine, really>5;");
    expect(".csv", "label, text\nx, a\ny, \"b, c\"\n", detect, "a>x;b, c>y;");
}

TEST(a_spreadsheet_s_habits_make_no_difference) {
    expect(".csv", "Reviews, May\n\ntext;label;;\n\"a; b\";x;;\nc, d;y\n", detect,
           "a; b>x;c, d>y;");
    expect(".csv", "text,label\ncaf\xE9 \x80,x\n", detect, "café €>x;");
    expect(".csv", "text,label\n\xEF\xF0\xE8\xE2\xE5\xF2,x\n", detect,
           ":2: this is not text in the file's");
    expect(".csv", "good film,pos\nbad film,neg\nfine,pos\n", detect,
           "good film>pos;bad film>neg;fine>pos;");
}

TEST(json_comes_as_lines_or_as_an_array) {
    expect(".x", "{\"text\": \"a}\\\"\", \"label\": 1}\n{\"label\": true, \"text\": \"b\"}", detect,
           "a}\">1;b>true;");
    expect(".json", "[{\"text\": \"a\",\n\"label\": \"x\"}, {\"text\": \"b\", \"label\": \"y\"}]",
           detect, "a>x;b>y;");
    expect(".json", "[{\"text\": \"a\", \"label\": 1},", detect,
           ": the file ends within its array");
    expect(".jsonl", "{\"text\": \"a\", \"label\": 1}\n{\"text\": \"b\"}", detect,
           ":2: 'label' is missing");
}

TEST(columns_are_found_by_name_or_index) {
    expect(".tsv", "index\tsentence1\tsentence2\tlabel\n0\ta\tb\tyes\n", detect, "a|b>yes;");
    expect(".csv", "a,b,c\n1,2,3\n", (struct ginc_dataset){.text = {{"c"}}, .label = {"a"}},
           "3>1;");
    expect(".csv", "x,hi\n",
           (struct ginc_dataset){.text = {{.number = 2}}, .header = GINC_NO_HEADER}, "hi>x;");
}

TEST(doubt_is_an_error_that_names_the_binding) {
    expect(".csv", "words here,kind\nbad film,x\n", detect,
           ":1: cannot tell whether this is a header");
    expect(".csv", "review,comment,label\na,b,c\n", detect,
           ":1: several columns could be the text");
    expect(".csv", "id,text\n1,a\n", detect, ":1: cannot tell which column is the label");
    expect(".csv", "text,label\na,b\n", (struct ginc_dataset){.text = {{"body"}}},
           ":1: no column is named 'body'");
}

TEST(a_malformed_file_is_refused_at_its_line) {
    expect(".csv", "", detect, ": the file is empty");
    expect(".csv", "text,label\n", detect, ": the file has a header but no rows");
    expect(".csv", "text,label\n\"a\nb\",x\nc,d,e\n", detect,
           ":4: expected 2 comma-separated fields, found 3");
    expect(".csv", "text,label\na,x\n\"b,y\nc,z\n", detect,
           ":3: the quote that opens here is never closed");
    expect(".csv", "text,label\n\"a\"b,x\n", detect, ":2: text follows the end of a quoted field");
    expect(".csv", "text,label\n\"é\n\xFF\",x\n", detect, ":3: this is not text in the file's");
}

TEST(a_shuffle_takes_each_index_once_and_favours_no_place) {
    enum { SMALL = 10, ROUNDS = 5000 };
    for (uint64_t count = 1; count < 300; count++) {
        bool is_seen[300] = {0};
        for (uint64_t i = 0; i < count; i++) {
            uint64_t index = shuffled_index(count, count, i);
            assert_true(index < count && !is_seen[index]);
            is_seen[index] = true;
        }
    }
    int landings[SMALL][SMALL] = {0};
    for (uint64_t key = 0; key < ROUNDS; key++)
        for (uint64_t i = 0; i < SMALL; i++)
            landings[i][shuffled_index(key, SMALL, i)]++;
    for (int i = 0; i < SMALL * SMALL; i++)
        assert_in_range(landings[i / SMALL][i % SMALL], 410, 590);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(csv_follows_rfc_4180),
        cmocka_unit_test(a_quote_in_tsv_is_text),
        cmocka_unit_test(a_tsv_that_is_quoted_throughout_is_read_so),
        cmocka_unit_test(a_header_is_never_data_and_data_is_never_a_header),
        cmocka_unit_test(a_word_on_each_line_is_conll_under_any_name),
        cmocka_unit_test(words_for_missing_values_stay_words),
        cmocka_unit_test(marks_blank_rows_and_spelling_make_no_difference),
        cmocka_unit_test(a_spreadsheet_s_habits_make_no_difference),
        cmocka_unit_test(json_comes_as_lines_or_as_an_array),
        cmocka_unit_test(columns_are_found_by_name_or_index),
        cmocka_unit_test(doubt_is_an_error_that_names_the_binding),
        cmocka_unit_test(a_malformed_file_is_refused_at_its_line),
        cmocka_unit_test(a_shuffle_takes_each_index_once_and_favours_no_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
