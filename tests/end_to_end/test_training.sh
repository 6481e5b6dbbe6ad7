# shellcheck shell=bash

test_a_model_learns_and_then_serves() { # sanitized
    make_experiment
    ginc model.gin
    ./train >final.json 2>err
    contains err "train.csv: 150 rows" "tokens/s" "left"
    holds '.[-1] | .step == 57 and .eval_accuracy > 0.95 and .eval_examples == 40' final.json
    holds 'map(select(.eval_loss) | .step) == [19, 38, 57] and all(.time > 1e9)' runs/model/metrics.jsonl
    ginc model.gin --emit=operative | cmp - runs/model/config.gin
    ./train config | cmp - runs/model/config.gin

    # The program and export/ are all that another machine needs.
    mkdir -p elsewhere/run
    cp train elsewhere && cp -r runs/model/export elsewhere/run
    cd elsewhere || return
    ./train eval ../test.csv --model_dir=run >eval.json
    holds '.[0] == (.[1] | with_entries(select(.key | startswith("eval_"))))' eval.json ../final.json
    printf 'a great film\n\nthe plot was awful' | ./train predict --model_dir=run >lines.json
    holds 'length == 3 and .[0].label == "pos" and .[2].label == "neg"
        and all((.scores | keys) == ["neg", "pos"] and (.scores | add - 1 | fabs) < 1e-6)' lines.json
    printf 'id,text\n1,a great film\n' >unlabelled.csv
    same "$(./train predict unlabelled.csv --model_dir=run)" "$(head -1 lines.json)"
    same "$(echo 'Really GREAT, film' | ./train tokenize)" "[2, 11, 12, 16, 1, 6, 3]"
}

test_the_schedule_applies_and_logs_the_hugging_face_rates() {
    make_experiment
    for parts in 1 4; do
        train_into "run$parts" --gin.train.{num_steps=6,log_steps=1,learning_rate=1} \
            --gin.train.num_microbatches=$parts --gin.PolynomialDecay.warmup_steps=2
        holds 'map(.learning_rate // empty) == [0, 0.5, 1, 0.75, 0.5, 0.25]' "run$parts/metrics.jsonl"
    done
    # The rate of the first update is 0 in fact, and not only in the log.
    train_into none --gin.train.num_steps=0
    train_into one --gin.train.num_steps=1 --gin.PolynomialDecay.warmup_steps=2
    same_weights none one
}

# With a rate of 0 and no dropout, a batch's loss must be what `eval` finds on the same rows.
test_a_short_last_batch_is_kept_and_averaged_over_its_own_rows() {
    make_experiment
    head -11 train.csv >ten.csv
    train_into run --gin.train.{train_data=ten.csv,batch_size=4,num_microbatches=2,num_epochs=2} \
        --gin.train.{learning_rate=0,log_steps=1} --gin.Bert.dropout=0 --gin.Dataset.shuffle=False
    for rows in 2,5 6,9 10,11; do
        sed -n "1p;${rows}p" ten.csv >part.csv
        ./run.bin eval part.csv --model_dir=run
    done >parts.json
    # shellcheck disable=SC2016
    holds '(map(.eval_loss // empty)[:3] | . + .) as $wanted | map(.loss // empty)
        | length == 6 and ([., $wanted] | transpose | all(.[0] - .[1] | fabs < 1e-6))' \
        parts.json run/metrics.jsonl
}

test_microbatches_change_only_rounding_even_with_dropout() {
    make_experiment
    train_into whole --gin.train.{num_steps=20,log_steps=1}
    train_into parts --gin.train.{num_steps=20,log_steps=1,num_microbatches=3}
    holds 'map(.loss // empty) | [.[:20], .[20:]] | transpose | all(.[0] - .[1] | fabs < 1e-4)' \
        {whole,parts}/metrics.jsonl
}

test_pairs_bytes_and_named_sets_work_together() { # sanitized
    make_experiment
    for file in train test; do
        sed '1s/text/sentence1,sentence2/; 2,$s/^/the story,/' $file.csv >$file-pairs.csv
    done
    sed -i '/WordPiece/d' model.gin
    train_into run --gin.train.{train_data=train-pairs.csv,num_steps=3} \
        --gin.train.eval_data="{'dev': 'test-pairs.csv', 'seen': 'train-pairs.csv'}" \
        --gin.Evaluation.{every_steps=2,max_batches=6}
    holds '.[0] | .["dev/eval_examples"] == 40 and .["seen/eval_examples"] == 48' run.json
    holds 'map(select(.["dev/eval_loss"]) | .step) == [2, 3]' run/metrics.jsonl
    same "$(printf 'ab\tc' | ./run.bin tokenize)" "[258, 97, 98, 259, 99, 259]"
    exits 1 "has single texts, but the model takes pairs" ./run.bin eval test.csv --model_dir=run
}

test_divergence_stops_the_run_and_names_the_step() { # sanitized
    make_experiment
    ginc model.gin --gin.train.learning_rate=1e30
    exits 1 "step 2: the loss is not finite" ./train
    [[ ! -e runs/model/export ]]
    ginc model.gin --gin.train.learning_rate=1e30 -O0
    exits 1 "step 2: matmul gave a value that is not finite, in layer_0.attention" ./train
    contains err "from model.gin:14"
}

test_a_failed_write_leaves_no_export() {
    make_experiment
    ginc model.gin --gin.train.num_steps=1
    exits 1 "cannot write 'runs/model/checkpoints/step-1.partial/model.safetensors'" bash -c 'ulimit -f 50; ./train'
    [[ ! -e runs/model/export && -z $(ls runs/model/checkpoints) ]]
}

test_every_example_runs() {
    prepare_examples
    for example in "${EXAMPLES[@]}"; do
        exits 0 "" ginc "$example" --gin.train.num_steps=2 --gin.Evaluation.max_batches=1 \
            --gin.train.batch_size=4 --run -- --overwrite
        lacks err warning
    done
}

test_the_demo_tells_its_classes_apart() {
    needs_plain_build
    optimize
    prepare_examples
    local shorter=(--gin.train.num_epochs=1)
    ! runs_all || shorter=()
    exits 0 "" ginc "$SOURCE/examples/definitions/kinds.gin" "${shorter[@]}" --run
    holds '.[0] | .eval_accuracy >= 0.85 and (.eval_confusion | length >= 3) and
        (.eval_confusion | map(add) | max) < .eval_examples / 2' out
    same "$(cut -f1 definitions-{train,test}.tsv | sort | uniq -d)" text
}

test_bert_tiny_learns_sst2() {
    needs_plain_build
    optimize
    [[ -n ${GINC_TEST_DATA:-} ]] || skip "GINC_TEST_DATA is not set"
    local epochs=0.25 least=0.74
    ! runs_all || epochs=1 least=0.79
    (cd "$GINC_TEST_DATA" && ginc configs/sst2_tiny.gin --gin.train.num_epochs=$epochs -o "$WORK/train")
    ./train --data_dir="$GINC_TEST_DATA" >final.json
    holds ".[0] | .eval_accuracy >= $least and .eval_examples == 872" final.json
}
