#include "formats/rows.h"
#include "support/random.h"
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void add_list(byte_array *to, struct text_list list, const char *after_each) {
    FOR_EACH_TEXT (item, list) {
        append_bytes(to, item, strlen(item));
        append_bytes(to, after_each, strlen(after_each));
    }
}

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
    struct row_request request = {.kind = kind,
                                  .needs_labels = true,
                                  .label_type = kind == ROWS_OF_WORDS       ? TAGS
                                                : kind == ROWS_OF_QUESTIONS ? ANSWERS
                                                                            : CLASS_OR_CLASSES};
    struct row_reader *reader = rows_open(&dataset, NULL, request, &error);
    struct row row;
    while (reader && rows_next(reader, &row, &error) == READ_OK) {
        char *text = format_string("%s%s%s", row.words.first ? "" : row.text[0],
                                   row.text[1] ? "|" : "", row.text[1] ? row.text[1] : "");
        append_bytes(&seen, text, strlen(text));
        add_list(&seen, row.words, "/");
        append_bytes(&seen, ">", 1);
        add_list(&seen, row.labels, row.words.first || row.has_label_list ? "/" : "");
        append_bytes(&seen, ";", 1);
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
                "a/b/>O/O/;c/d/>O/O/;");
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

TEST(lists_in_cells_are_read_as_pandas_numpy_and_json_write_them) {
    const char *wanted = "it's/a, b/\"/>O/B-x/O/;";
    expect_kind(ROWS_OF_WORDS, ".csv",
                "tokens,tags\n\"[\"\"it's\"\", 'a, b', '\"\"']\",\"['O', 'B-x', 'O']\"\n", detect,
                wanted);
    expect_kind(ROWS_OF_WORDS, ".csv",
                "tokens,tags\n\"[\"\"it's\"\" 'a, b'\n '\"\"']\",['O' 'B-x' 'O']\n", detect,
                wanted);
    expect_kind(ROWS_OF_WORDS, ".tsv",
                "tokens\ttags\n[\"it's\",\"a, b\",\"\\\"\"]\t[\"O\",\"B-x\",\"O\"]\n", detect,
                wanted);
    expect_kind(ROWS_OF_WORDS, ".csv",
                "tokens,tags\n['a' 'b'],[0 1]\n['a' 'b'],[0 1]\n['a' ... 'b'],[0 ... 1]\n", detect,
                ":4: 'tokens' is missing or null, or is not a whole list");
    expect(".csv", "text,labels\na,\"['x, y', 'Children\\'s']\"\nb,[]\nc,['z']\n", detect,
           "a>x, y/Children's/;b>;c>z/;");
    expect(".csv", "text,labels\na,[1. 0. 1.]\nb,[0. 0. 0.]\n", detect, "a>0/2/;b>;");
    expect(".csv", "text,labels\na,[1 0]\nb,[0 1]\n",
           (struct ginc_dataset){.label_type = "classes"}, "a>1/0/;b>0/1/;");
}

TEST(running_text_is_never_dropped_by_a_guess) {
    expect(".csv", "query,passage,label\nwho,the one who came,1\n", detect,
           "who|the one who came>1;");
    expect(".csv", "question,answer,label\nwho,Ann,1\n", detect, "who|Ann>1;");
    expect(".csv", "review,summary,label\nso it goes,a very fine film,1\n", detect,
           ":1: both 'review' and 'summary' hold text; set Dataset.text");
    expect(".csv", "text,title,label\na,a very fine film,1\n", detect, "a>1;");
    expect(".csv", "id,date,tweet,label\n7f3a-11,Mon Apr 06 22:19:45 PDT 2009,so it goes,1\n",
           detect, "so it goes>1;");
}

TEST(a_template_or_a_dotted_name_yields_to_a_column_of_that_name) {
    const char *rows = "{\"a\": {\"b\": \"inner\", \"c\": [\"x\", \"y\"]}, \"n\": 2, \"label\": 1}";
    expect(".json", rows, (struct ginc_dataset){.text = {{"{a.b} {{{n}}}"}, {"a.c.1"}}},
           "inner {2}|y>1;");
    expect(".json", "{\"a\": {\"b\": \"inner\"}, \"a.b\": \"own\", \"label\": 1}",
           (struct ginc_dataset){.text = {{"a.b"}}}, "own>1;");
    expect(".csv", "a,{a},label\nx,own,1\n", (struct ginc_dataset){.text = {{"{a}"}}}, "own>1;");
    expect(".csv", "a,label\nx,1\n", (struct ginc_dataset){.text = {{"{a} {b}"}}},
           ":1: no column is named 'b'");
}

TEST(json_is_read_as_python_and_pandas_write_it) {
    const char *shapes[] = {
        "{\"text\":{\"5\":\"a\",\"1\":\"b\"},\"label\":{\"5\":\"x\",\"1\":\"y\"}}",
        "{\"5\":{\"text\":\"a\",\"label\":\"x\"},\"1\":{\"text\":\"b\",\"label\":\"y\"}}",
        "{\"columns\":[\"text\",\"label\"],\"index\":[5,1],\"data\":[[\"a\",\"x\"],[\"b\",\"y\"]]}",
        ("{\"text\":\"a\",\"label\":\"x\",\"n\":NaN}\n"
         "{\"text\":\"b\",\"label\":\"y\",\"n\":-Infinity}")};
    for (size_t i = 0; i < sizeof shapes / sizeof shapes[0]; i++)
        expect(".json", shapes[i], detect, "a>x;b>y;");
    expect(".json", "{\"text\": \"a\\u0000\\ud83d \\ud83d\\ude00\", \"label\": 1}", detect,
           "a\xEF\xBF\xBD\xEF\xBF\xBD \xF0\x9F\x98\x80>1;");
}

TEST(a_first_row_whose_label_recurs_is_data_and_unnamed_columns_are_columns) {
    struct ginc_dataset by_index = {.text = {{.number = 3}}, .label = {.number = 1}};
    expect(".csv", "3,title,body\n1,t,b\n3,u,c\n", by_index, "body>3;b>1;c>3;");
    expect(".csv", "v1,v2,,,\nham,hello,,,\nspam,win,now,,\n",
           (struct ginc_dataset){.text = {{"v2"}}, .label = {"v1"}}, "hello>ham;win>spam;");
}

TEST(conll_is_read_as_it_is_found) {
    expect_kind(ROWS_OF_WORDS, ".txt", "a\tO\n\"\t\"\nb\tO\n\nc\tO\n", detect,
                "a/\"/b/>O/\"/O/;c/>O/;");
    expect_kind(ROWS_OF_WORDS, ".conllu",
                "#any comment\n1-2\tdu\t_\t_\t_\t_\t_\t_\t_\t_\n1\tde\t_\tADP\t_\t_\t_\t_\t_\t_\n"
                "2\t#\t_\tSYM\t_\t_\t_\t_\t_\t_\n",
                detect, "de/#/>ADP/SYM/;");
    expect_kind(
        ROWS_OF_WORDS, ".csv",
        "Sentence #,Word,POS,Tag\nSentence: 1,To,TO,O\n,Oslo,NNP,B-geo\nSentence: 2,\",\",X,O\n",
        detect, "To/Oslo/>O/B-geo/;,/>O/;");
}

TEST(tags_may_come_first_and_sentences_count_within_a_document) {
    expect_kind(ROWS_OF_WORDS, ".bio", "O\tshow\nB-ACTOR\tbruce\n\nO\tany\n", detect,
                "show/bruce/>O/B-ACTOR/;any/>O/;");
    expect_kind(ROWS_OF_WORDS, ".csv",
                "doc_id,sentence_id,word,tag\n1,1,a,O\n,1,b,O\n2,1,c,O\n2,2,d,O\n", detect,
                "a/b/>O/O/;c/>O/;d/>O/;");
}

TEST(nested_text_is_not_dropped_and_an_id_is_no_text) {
    const char *nested =
        "{\"query\":\"q\",\"found\":[{\"body\":\"the bus came early\"}],\"label\":1}";
    expect(".jsonl", nested, detect, ":1: both 'query' and 'found' hold text");
    expect(".jsonl", nested, (struct ginc_dataset){.text = {{"query"}, {"found.0.body"}}},
           "q|the bus came early>1;");
    expect(".jsonl", nested, (struct ginc_dataset){.text = {{"found"}}}, ":1: 'found' has fields");
    expect(".csv", "textID,sentiment\nf3a,pos\n", detect,
           ":1: cannot tell which column is the text");
    expect(".csv", "text,class_id\na,3\n", detect, "a>3;");
}

TEST(tables_from_r_and_pandas_are_read_or_the_cause_is_named) {
    expect(".csv", "text,labels\na,\"c(\"\"x\"\", \"\"y\"\")\"\nb,character(0)\n", detect,
           "a>x/y/;b>;");
    expect(".csv", "0,1\nfine film,1\ndull film,0\nso so,1\n", detect,
           "fine film>1;dull film>0;so so>1;");
    expect(".tsv", "text\tlabel\n1\ta\tx\n", detect,
           ":2: expected 2 tab-separated fields, found 3; if R wrote");
    expect(".csv", "Sales rose .@good\nSales fell .@bad\n", detect,
           ":1: no comma, semicolon, bar or tab");
}

TEST(an_answer_may_be_plain_text_beside_its_start) {
    const char *rows = "question,context,answer,answer_start\nWho?,Ann ran,Ann,0\nWhy?,Ann ran,,\n";
    expect_kind(ROWS_OF_QUESTIONS, ".csv", rows, detect, "Who?|Ann ran>Ann;Why?|Ann ran>;");
    expect_kind(ROWS_OF_QUESTIONS, ".csv", "question,context,answer,answer_start\na,b,b,x\n",
                detect, ":2: the answer is not one text");
}

TEST(rows_can_be_skipped_by_label_or_for_a_fault) {
    const char *rows = "text,label\na,1\nb,-1.0\nc,d,e\nf,\ng,0\n";
    struct ginc_dataset skipping = {.skip_labels = (const char *[]){"-1"}, .skip_label_count = 1};
    expect(".csv", rows, skipping, ":4: expected 2");
    skipping.skips_bad_rows = true;
    expect(".csv", rows, skipping, "a>1;g>0;");
    expect(".jsonl",
           "{\"text\": \"a\", \"label\": 1}\n{\"text\": \"b\n{\"text\": \"c\", \"label\": 0}\n",
           skipping, "a>1;c>0;");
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
        cmocka_unit_test(lists_in_cells_are_read_as_pandas_numpy_and_json_write_them),
        cmocka_unit_test(running_text_is_never_dropped_by_a_guess),
        cmocka_unit_test(a_template_or_a_dotted_name_yields_to_a_column_of_that_name),
        cmocka_unit_test(json_is_read_as_python_and_pandas_write_it),
        cmocka_unit_test(a_first_row_whose_label_recurs_is_data_and_unnamed_columns_are_columns),
        cmocka_unit_test(conll_is_read_as_it_is_found),
        cmocka_unit_test(tags_may_come_first_and_sentences_count_within_a_document),
        cmocka_unit_test(nested_text_is_not_dropped_and_an_id_is_no_text),
        cmocka_unit_test(tables_from_r_and_pandas_are_read_or_the_cause_is_named),
        cmocka_unit_test(an_answer_may_be_plain_text_beside_its_start),
        cmocka_unit_test(rows_can_be_skipped_by_label_or_for_a_fault),
        cmocka_unit_test(a_shuffle_takes_each_index_once_and_favours_no_place),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
