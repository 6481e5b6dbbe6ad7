# shellcheck shell=bash

test_every_form_of_one_data_set_gives_the_same_weights() { # sanitized
    make_experiment
    train_into clean --gin.train.{num_steps=3,eval_data=None}
    { echo "Film reviews"; sed 's/,/;/; s/$/;;\r/; 1s/text/ Text/' train.csv; } | iconv -t UTF-16 >excel.csv
    tail -n +2 train.csv | tr , '\t' | gzip >bare.gz
    tail -n +2 train.csv | jq -Rc 'split(",") | {label: .[1], text: .[0]}' | split -l 60 - part-
    for data in excel.csv bare.gz 'part-*' "['part-aa', 'part-a[bc]']"; do
        rm -rf other
        train_into other --gin.train.{num_steps=3,eval_data=None} --gin.train.train_data="$data"
        same_weights clean other
    done
    head -c 100 bare.gz >cut.gz
    exits 1 "gzip data is damaged or cut short" ginc model.gin --gin.train.train_data=cut.gz
    exits 1 "is a pipe" ginc model.gin --gin.train.train_data=<(cat train.csv)
    exits 1 "pass it through zcat" ./clean.bin eval <(cat bare.gz) --model_dir=clean
    exits 1 "pass it through zcat" ./clean.bin predict --model_dir=clean <bare.gz
    printf 'text,label\nx,-1\n' >glue.csv
    exits 1 "glue.csv:2: the label '-1'" ./clean.bin eval glue.csv --model_dir=clean
}

test_a_fraction_of_the_rows_can_be_held_out() { # sanitized
    make_experiment
    train_into run --gin.train.{num_steps=1,eval_data=None} --gin.Dataset.validation_fraction=0.2
    contains err "train.csv: 120 rows" "train.csv: 30 rows"
    exits 1 "there is train.eval_data already" ginc model.gin --gin.Dataset.validation_fraction=0.2
}

test_decimal_commas_are_read_or_refused_but_never_guessed() { # sanitized
    make_experiment
    local options=(--gin.train.{task=regression,num_steps=1,eval_data=None})
    printf 'text,score\na,1.25\nthe,1.500\n' >points.csv
    printf 'text;score\na;1,25\nthe;1,500\n' >commas.csv
    train_into points "${options[@]}" --gin.train.train_data=points.csv
    train_into commas "${options[@]}" --gin.train.train_data=commas.csv
    same_weights points commas
    tr ';' '\t' <commas.csv >doubtful.tsv
    exits 1 "doubtful.tsv:3: the target '1,500'" ginc model.gin "${options[@]}" --gin.train.train_data=doubtful.tsv
}

test_a_batch_with_nothing_masked_adds_nothing() { # sanitized
    make_experiment
    echo film >one.txt
    echo '[MASK]' >>vocab.txt
    local options=(--gin.train.{task=masked_lm,train_data=one.txt,eval_data=one.txt} --gin.MaskedLM.mask_rate=1e-6 --gin.AdamW.weight_decay=0)
    train_into none "${options[@]}" --gin.train.num_steps=0
    train_into some "${options[@]}" --gin.train.num_steps=3
    holds '.[0].loss == 0' some.json
    same_weights none some
}

test_predict_ends_quietly_when_its_reader_does() {
    make_experiment
    train_into run --gin.train.num_steps=0
    { yes film | ./run.bin predict --model_dir=run 2>said || true; } | head -1 >first
    contains first label
    is_empty said
}

# loads ROWS TASK FILE [ginc's options]
loads() {
    exits 0 ": $1 rows" ginc ginc/models/bert_tiny.gin --data_dir="$GINC_TEST_DATA/data" -o train \
        --gin.train.{task="$2",train_data="$3",num_steps=1,batch_size=2} --gin.train.tokenizer='@WordPiece()' \
        --gin.WordPiece.vocab_file=vocab/bert-base-uncased.txt --gin.Bert.{num_layers=1,hidden_size=8} "${@:4}" \
        --run -- --data_dir="$GINC_TEST_DATA/data" --overwrite
}

test_public_data_sets_load_whole_and_train() {
    needs_plain_build
    [[ -n ${GINC_TEST_DATA:-} ]] || skip "GINC_TEST_DATA is not set"
    export XDG_CACHE_HOME=$PWD/cache
    loads $((67349 + 872)) text_classification 'sst2/*.tsv'
    loads $((3668 + 408)) text_classification 'mrpc/*.tsv'
    loads $((2490 + 277)) text_classification 'rte/*.tsv'
    loads $((5749 + 1500)) regression 'stsb/*.tsv'
    loads $((10003 + 3080)) text_classification 'banking77/*.csv'
    loads $((3394 + 1009 + 1287)) token_classification 'wnut17/*'
    loads 10570 question_answering squad1/dev-v1.1.json
    loads 6078 question_answering squad2/dev-v2.0.json
    loads 1380 question_answering covidqa/200423_covidQA.json
    loads 40000 masked_lm tinyshakespeare/input.txt
    loads $((3760 + 4358)) masked_lm 'wikitext2/*.txt'
    loads 60 masked_lm tfrecord/tf_examples.tfrecord --gin.MaskedLM.sentence_task=next_sentence
    loads $((3668 + 408)) text_classification 'tfrecord/*.tf_record'
    cmp <(./train tokenize "$GINC_TEST_DATA/data/tfrecord/eval.tf_record") \
        <(./train tokenize "$GINC_TEST_DATA/data/mrpc/dev.tsv")
}

test_labels_that_are_numbers_are_not_taken_for_others_in_silence() { # sanitized
    make_experiment
    sed -i 's/neg$/0/; s/pos$/1/' test.csv
    exits 0 "0 is 'neg', and 1 is 'pos'" ginc model.gin
    printf 'text,label\na,neg\nthe,pos\nfilm,Pos\n' >train.csv
    exits 1 "'Pos' and 'pos' look like one class" ginc model.gin
}
