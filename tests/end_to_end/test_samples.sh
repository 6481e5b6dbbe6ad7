# shellcheck shell=bash
# Files of the kinds that people really have, from tests/samples, each with its right reading.

# sample FOLDER TASK: a tiny model that reads bytes, beside that folder's files.
sample() {
    [[ -z $1 ]] || cp -r "$SOURCE/tests/samples/$1/." .
    local model=Bert
    [[ $2 != CausalLM ]] || model=Gpt2
    printf '%s\n' "train.model = @$model()" "$model.num_layers = 1" "$model.hidden_size = 32" \
        "$model.num_heads = 2" "train.task = @$2()" "train.num_steps = 2" >model.gin
}

# checked FILE [ginc's options]: leaves what --check says in `out` and `err`.
checked() {
    exits 0 "" ginc model.gin --check --gin.train.train_data="$1" "${@:2}"
}

# refused FILE MESSAGE [ginc's options]
refused() {
    exits 1 "$2" ginc model.gin --check --gin.train.train_data="$1" "${@:3}"
}

FIVE_TAGS="5 ('B-LOC', 'B-PER', 'I-LOC', 'I-PER', 'O')"
MIRA="Mira/B-PER Holt/I-PER left/O Oslo/B-LOC ./O"

test_no_running_text_is_dropped_in_silence() { # sanitized
    sample second_text_dropped TextClassification
    checked train.jsonl
    contains out "57.7 tokens" "text from 'question' paired with 'passage'" "left out: 'idx'"
    checked train.jsonl --gin.Dataset.text=question
    contains out "12.0 tokens" "left out: 'passage', 'idx'"
    sed 's/"question"/"text"/' train.jsonl >plain.jsonl
    checked plain.jsonl
    contains out "12.0 tokens" "note: the text in 'passage' is not read"

    sample json_other_keys TextClassification
    checked paragraphs.jsonl
    contains out "3 rows" "2 ('x', 'y')"
    refused pair.jsonl "pair.jsonl:2: this row has text in 'text_pair'"
    checked nan.jsonl
    contains out "2 rows"
    checked bigid.jsonl
    contains out "2 rows"

    sample lm_answers_dropped CausalLM
    refused train.jsonl "both 'question' and 'answer' hold text; set Dataset.text"
    checked train.jsonl --gin.Dataset.text="'{question}\n{answer}'"
    contains out "70.0 tokens" 'two and two?\nTwo and two make four.'
    refused train.jsonl "joins columns" --gin.Dataset.text="['question', 'answer']"
}

test_lists_inside_cells_are_lists() { # sanitized
    sample tag_lists_in_csv TokenClassification
    checked train.csv
    contains out "$FIVE_TAGS" "3 rows" "$MIRA"
    checked numpy_style.csv
    contains out "5 ('0', '1', '2', '3', '4')" "3 rows" "Mira/1 Holt/2"

    sample label_sets_as_classes TextClassification
    checked train.csv
    contains out "4 ('food', 'late', 'room', 'travel')" "6 rows" "'late + travel'"
    printf 'text,labels\na,"4,27"\nb,4\nc,2\n' >commas.csv
    checked commas.csv
    contains err "warning: the label '4,27' looks like several" TextClassification.multi_label

    sample label_columns TextClassification
    checked train.csv --gin.Dataset.label="['late', 'travel', 'food', 'room']"
    contains out "4 ('late', 'travel', 'food', 'room')" "6 rows" "'late + travel'"
    checked train.csv --gin.Dataset.label="['late', 'food']" --gin.train.task=regression
    contains out "answer:    '1, 0'"

    sample nested_label Regression
    checked train.json --gin.Dataset.label=labels.label
    contains out "6 rows" "label from 'labels.label', as numbers"
    refused train.json "name one of its fields in Dataset.label"
}

test_a_multi_hot_vector_trains_as_its_names_do() {
    sample multi_hot_vectors TextClassification
    checked train.jsonl
    contains out "4 ('0', '1', '2', '3')" "a 0 or 1 for each class"
    echo "TextClassification.labels = ['late', 'travel', 'food', 'room']" >>model.gin
    jq -c '.labels |= [to_entries[] | select(.value == 1) | ["late", "travel", "food", "room"][.key]]' \
        train.jsonl >names.jsonl
    train_into hot --gin.train.train_data=train.jsonl
    train_into names --gin.train.train_data=names.jsonl
    same_weights hot names
    refused train.jsonl "each of 4 labels, but the task has 3" --gin.TextClassification.labels="['a', 'b', 'c']"
}

test_labels_that_are_numbers_match_by_value() {
    sample float_labels TextClassification
    train_into first --gin.train.train_data=train.csv --gin.TextClassification.labels="['neg', 'pos']"
    printf '%s\n' "train.model = @Pretrained()" "Pretrained.path = 'first/export'" \
        "train.task = @TextClassification()" >model.gin
    checked train.csv --gin.train.eval_data=test.csv
    contains out "2 ('neg', 'pos')" "eval data:   'test.csv': 6 rows"
    checked test.csv
    contains out "2 ('neg', 'pos')" "answer:    'pos'"
    lacks err "newly initialised"
    sample "" TextClassification
    cat train.csv test.csv >both.csv
    checked both.csv
    contains out "2 ('0', '1')" "12 rows"
}

test_a_label_that_means_none_is_skipped_and_a_stray_is_named() { # sanitized
    sample no_gold_label TextClassification
    checked train.jsonl --gin.train.eval_data=train.jsonl
    contains out "3 ('contradiction', 'entailment', 'neutral')" "5 examples" "skipped 1 row"
    contains err "'-' is taken to mean no label, and is skipped in 1 row of 6"
    checked numbers.jsonl
    contains out "3 ('0', '1', '2')" "5 examples" "skipped 1 row"
    checked numbers.jsonl --gin.Dataset.skip_labels="[]"
    contains out "4 ('-1', '0', '1', '2')"
    is_empty err
    refused numbers.jsonl Dataset.skip_labels --gin.TextClassification.labels="[0, 1, 2]"
    checked numbers.jsonl --gin.TextClassification.labels="[0, 1, 2]" --gin.Dataset.skip_labels=-1
    contains out "5 examples"
    grep -v '"label": 2' numbers.jsonl >scale.jsonl
    checked scale.jsonl
    contains out "3 ('-1', '0', '1')"
    is_empty err

    sample stray_values_become_classes TextClassification
    checked d.csv
    contains err "warning: the label '#N/A', in 1 row of 201, is not a number"
}

test_tags_that_are_numbers_give_no_entity_scores() {
    sample integer_tags TokenClassification
    printf '%s\n' train.{train,eval}_data="'train.jsonl'" train.num_steps=200 train.learning_rate=1e-2 >>model.gin
    exits 1 "the metrics are eval_loss, eval_accuracy" ginc model.gin --gin.Evaluation.metric=eval_f1
    contains err "the tags are bare numbers" TokenClassification.labels
    train_into bare
    holds '.[0] | .eval_accuracy == 1 and (has("eval_f1") or has("eval_recall") | not)' bare.json
    train_into named --gin.TokenClassification.labels="['O', 'B-PER', 'I-PER', 'B-LOC', 'I-LOC']"
    holds '.[0].eval_f1 == 1' named.json
}

test_an_undefined_correlation_is_left_out_and_chooses_no_model() {
    sample "" Regression
    printf 'text,score\na,0.1\nb,0.1\nc,0.1\n' >flat.csv
    train_into run --gin.train.{train,eval}_data=flat.csv --gin.Evaluation.metric=eval_pearson
    contains err "eval_pearson is undefined"
    holds '.[0] | has("eval_mse") and (has("eval_pearson") or has("best_step") | not)' run.json
}

test_conll_is_read_as_it_is_found() { # sanitized
    sample blank_word TokenClassification
    checked train.conll
    contains out "2 rows"
    same "$(grep answer: out | grep -o '/[OBI]' | wc -l)" 4

    sample numbered_conll TokenClassification
    checked train.iob2
    contains out "$FIVE_TAGS" "3 rows" "$MIRA"

    sample tabbed_comments TokenClassification
    checked train.tsv --gin.Dataset.{format=conll,text=1,label=2}
    contains out "$FIVE_TAGS" "3 rows" "$MIRA"
    checked double_hash.tsv --gin.Dataset.format=conll
    contains out "$FIVE_TAGS" "3 rows" "$MIRA"
}

test_predict_reads_a_file_as_training_does() {
    sample predict_conll_txt TokenClassification
    train_into run --gin.train.train_data=test.txt
    cp test.txt other.bmes
    cp "$SOURCE"/tests/samples/{numbered_conll/train.iob2,tag_lists_in_csv/train.csv} .
    for file in test.txt other.bmes train.iob2 train.csv; do
        exits 0 "$file: read as" ./run.bin predict "$file" --model_dir=run
        holds 'length == 3 and .[0].words == ["Mira", "Holt", "left", "Oslo", "."]' out
    done

    sample predict_drops_empty_row TextClassification
    train_into rows --gin.train.train_data=train.csv
    exits 0 "" ./rows.bin predict new.csv --model_dir=rows --keep=text
    holds 'map(.text) == ["first", "", "third"]' out
}

test_ordinary_files_are_read_or_the_cause_is_named() { # sanitized
    sample fasttext_lines TextClassification
    checked train.txt
    contains out "2 ('bad', 'good')" "6 rows" "read as:   fasttext"
    lacks out __label__

    sample nan_in_json TextClassification
    checked train.jsonl
    contains out "2 ('0', '1')" "6 rows"

    sample mixed_encoding_mojibake TextClassification
    refused d.csv "d.csv:3: this is not text in the file's encoding"

    sample unclear_refusals TextClassification
    refused x.xlsx "save it as CSV"
    checked columns.json
    contains out "2 ('x', 'y')" "2 rows"
    checked header.csv
    contains out "3 rows" "text from 'headline'; label from 'category'"
    mkdir 'd[1]' && cp ok.csv 'd[1]'
    checked '*.csv' '--data_dir=d[1]'
    contains out "2 rows"
    refused ok.csv "holds out none of so few rows" --gin.Dataset.validation_fraction=0.1
    printf 'text,label\n"oops,x\na,y\n' >quote.csv
    refused quote.csv "quote.csv:2: the quote that opens here is never closed"
    printf 'v1,v2,,,\nham,a,,,\nspam,b,c,,\n' >spam.csv
    checked spam.csv --gin.Dataset.{text=v2,label=v1}
    contains out "2 rows" "warning: columns with no name are not read, and are filled in 1 row"

    mkdir -p data reviews/{pos,neg}
    mkfifo data/pipe
    exits 1 "is a pipe" timeout 20 ginc model.gin --check --gin.train.train_data=pipe --data_dir=data
    echo fine >reviews/pos/1.txt && printf 'dull,\n"very"\n' >reviews/neg/1.txt && echo about >reviews/README
    checked reviews
    contains out "2 ('neg', 'pos')" "2 rows" 'dull,\n"very"'
}

test_parquet_is_read_or_the_error_says_how_to_get_arrow() {
    sample unclear_refusals TextClassification
    [[ -e $BUILD/lib/ginc/libginc_arrow.so ]] || { refused x.parquet "./dev build" && return; }
    checked x.parquet
    contains out "2 ('x', 'y')" "2 rows" "read as:   parquet"
}

test_malformed_rows_are_counted_when_they_are_skipped() {
    sample "" TextClassification
    printf 'text,label\na,x\nb,c,y\nd,y\ne,\n' >faulty.csv
    refused faulty.csv "faulty.csv:3: expected 2 comma-separated fields, found 3"
    contains err "Dataset.bad_rows = 'skip'"
    train_into run --gin.train.train_data=faulty.csv --gin.Dataset.bad_rows=skip
    contains err "faulty.csv: 2 rows" "skipped 2 malformed rows; the first is faulty.csv:3"
    exits 1 "faulty.csv:3" ./run.bin predict faulty.csv --model_dir=run
    refused faulty.csv "Dataset.target does not go with TextClassification" \
        --gin.Dataset.{bad_rows=skip,target=text}
    refused faulty.csv "Dataset.split is for a folder" --gin.Dataset.split=train
}

test_what_was_found_is_recorded_and_compiles_again() {
    sample second_text_dropped TextClassification
    train_into run --gin.train.train_data=train.jsonl
    contains err "train.jsonl: read as json; text from 'question' paired with 'passage'"
    contains run/config.gin "Dataset.text = ['question', 'passage']" "Dataset.format = 'json'" \
        "Dataset.encoding = 'utf-8'" "Dataset.label = 'label'" "Dataset.label_type = 'class'"
    ginc run/config.gin -o again
    exits 0 "" ./again --model_dir=run
    same "$(jq .fingerprint out)" "$(jq .fingerprint run.json)"
    jq -r '[.label, .passage, .question] | @csv' train.jsonl | sed '1i label,passage,question' >other.csv
    same "$(./again eval other.csv --model_dir=run)" "$(./run.bin eval train.jsonl --model_dir=run)"
    exits 0 "" ginc run/config.gin --check --gin.train.train_data=other.csv
    contains out "read as:   csv" "57.7 tokens"
    ginc run/config.gin -o swapped --gin.train/Dataset.text="['passage', 'question']"
    exits 1 "train.train_data.text: ['question', 'passage'] -> ['passage', 'question']" ./swapped --model_dir=run
}

test_shares_ids_and_tables_in_folders_are_not_taken_for_what_they_are_not() { # sanitized
    sample "" TextClassification
    printf '%s\n' '{"text": "a", "labels": [0.2, 0.8]}' '{"text": "b", "labels": [0.8, 0.2]}' >soft.jsonl
    refused soft.jsonl "hold shares such as 0.8"
    printf 'text,label\na,0.25\n,1\n' >shares.csv
    checked shares.csv
    contains err "the labels are shares such as 0.25"
    contains out "the text is empty in 1 row"
    mkdir -p splits/{train,test}
    printf 'text,label\na,x\nb,y\n' | tee splits/train/a.csv >splits/test/a.csv
    refused splits "give a pattern such as 'splits/test/*.csv'"
    checked splits --gin.Dataset.format=folders
    contains out "2 ('test', 'train')"

    sample "" Regression
    printf 'text,review_id\na,1\nb,2\n' >ids.csv
    refused ids.csv "cannot tell which column is the label"
    printf 'text;score\na;12,5\nb;1.500\n' >marks.csv
    refused marks.csv "marks.csv:3: the targets have both decimal commas and points"
}
