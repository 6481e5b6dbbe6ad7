# shellcheck shell=bash

# Three epochs of 19 steps, with shuffling and dropout.
make_resumable() {
    make_experiment
    cat >>model.gin <<'GIN'
train.log_steps = 4
Checkpoint.every_steps = 10
Checkpoint.keep = 2
GIN
}

same_run() {
    same_weights "$1" "$2"
    cmp "$1/results.json" "$2/results.json"
    diff <(jq -c 'del(.time)' "$1/metrics.jsonl") <(jq -c 'del(.time)' "$2/metrics.jsonl")
}

has_checkpoints() {
    same "$(cd "$1/checkpoints" && echo *)" "$2"
}

# at_call CALLS ACTION N COMMAND...: strace acts on the command's Nth such system call.
at_call() {
    strace -qq -o trace -e trace="$1" -e inject="$1:$2:when=$3" "${@:4}"
}

wait_for() {
    for _ in {1..3000}; do
        ! "$@" 2>/dev/null || return 0
        sleep 0.01
    done
    fail "never true: $*"
}

test_a_stopped_run_resumes_exactly() {
    make_resumable
    echo '[MASK]' >>vocab.txt
    for task in text-classification mlm; do
        train_into whole --gin.train.task=$task --gin.train.batch_size=3
        epoch=$(jq --slurp 'map(select(.eval_loss))[0].step' whole/metrics.jsonl)
        for step in 0 $((epoch + epoch / 2)) $((2 * epoch)) 1; do
            exits 0 "run this again to resume" ./whole.bin --model_dir=parts --stop_after="$step"
            [[ ! -e parts/export ]]
        done
        holds ".[0].step == 2 * $epoch" out
        exits 0 "its checkpoint of step $((2 * epoch))" ./whole.bin eval --model_dir=parts
        holds '.[0].eval_loss == .[-1].eval_loss' out <(grep eval_loss parts/metrics.jsonl)
        exits 0 "resuming from the checkpoint of step $((2 * epoch))" ./whole.bin --model_dir=parts --threads=3
        cmp out whole.json
        same_run whole parts

        cp -a parts before
        exits 0 "is finished" ./whole.bin --model_dir=parts
        cmp out whole.json
        diff -r before parts
        rm -r whole parts before
    done
}

test_signals_save_and_stop() { # sanitized
    make_resumable
    echo "train.num_epochs = None
PolynomialDecay.decay_steps = 100
PolynomialDecay.end_lr = 1e-4" >>model.gin
    ginc model.gin
    for signal in TERM INT HUP; do
        rm -f err
        ./train --model_dir=parts >out 2>err &
        wait_for grep -q "tokens/s" err
        kill -"$signal" $!
        exits $((128 + $(kill -l "$signal"))) "" wait $!
    done
    step=$(($(find parts/checkpoints -name 'step-*' | sed 's/.*-//' | sort -n | tail -1) + 3))
    for run in whole parts; do
        exits 0 "" ./train --model_dir=$run --stop_after="$step"
    done
    cmp {whole,parts}/checkpoints/step-"$step"/model.safetensors
    diff <(jq -c 'del(.time)' whole/metrics.jsonl) <(jq -c 'del(.time)' parts/metrics.jsonl)
}

test_sigkill_at_random_moments_changes_nothing() {
    needs_plain_build
    make_resumable
    train_into whole --gin.Checkpoint.every_steps=3 --gin.Evaluation.metric=eval_loss
    local kills=0 wanted=10 began=$EPOCHREALTIME
    ! runs_all || wanted=200
    ./whole.bin --model_dir=timed >out 2>err
    longest=$(((${EPOCHREALTIME/./} - ${began/./}) / 3000 + 20))
    RANDOM=1
    while ((kills < wanted)); do
        # Without --foreground, timeout kills itself too, and the run may still hold its lock.
        if timeout --foreground --preserve-status -s KILL "$((RANDOM % longest + 1))e-3" \
            ./whole.bin --model_dir=parts >out 2>err; then
            same_run whole parts
            rm -r parts
        else
            same $? 137
            kills=$((kills + 1))
        fi
        lacks err damaged
    done
    exits 0 "" ./whole.bin --model_dir=parts
    same_run whole parts
}

# From the first save to the export, by way of two more saves and their rotation.
test_a_kill_or_a_full_disk_at_any_call_loses_no_checkpoint() {
    needs strace
    needs_plain_build
    make_resumable
    train_into whole --gin.train.num_steps=25 --gin.Checkpoint.keep=1 --gin.Bert.{num_layers=1,max_positions=16}
    exits 0 "" ./whole.bin --model_dir=start --stop_after=10
    local call fault n status stride=17
    ! runs_all || stride=1
    for call in write fsync rename unlink mkdir; do
        for fault in signal=KILL error=ENOSPC; do
            [[ $call/$fault != unlink/error* ]] || continue
            for ((n = 1; ; n += stride)); do
                rm -rf run && cp -a start run
                status=0
                (at_call "/^$call" $fault "$n" ./whole.bin --model_dir=run --threads=1 || exit) >out 2>err || status=$?
                grep -q 'INJECTED\|SIGKILL' trace || break
                # Progress may go unseen, and an old checkpoint that cannot be renamed is removed as it is.
                if [[ $fault == error* ]] && ! grep -q '^\(write([12],\|rename.*partial")\).*INJECTED' trace; then
                    same $status 1
                    contains err "No space left on device"
                fi
                exits 0 "" ./whole.bin --model_dir=run --threads=1
                grep -q "resuming from the checkpoint\|is finished" err
                lacks err damaged
                same_run whole run
            done
            ((n > 1)) || fail "no $call was met"
        done
    done
}

test_a_read_only_folder_is_an_error_and_stays_whole() {
    needs_plain_build
    make_resumable
    ginc model.gin
    exits 0 "" ./train --model_dir=run --stop_after=10
    chmod -R a+rX . && chmod -R a-w run && cp -a run before
    local as_other=()
    ((EUID != 0)) || as_other=(setpriv --reuid=65534)
    exits 1 "cannot write in 'run': Permission denied" "${as_other[@]}" ./train --model_dir=run
    exits 0 "" "${as_other[@]}" ./train eval --model_dir=run
    diff -r before run
}

test_a_damaged_checkpoint_gives_way_to_the_one_before() { # sanitized
    make_resumable
    train_into whole
    exits 0 "" ./whole.bin --model_dir=start --stop_after=30
    (cd start/checkpoints/step-30 && sha256sum --quiet --check SHA256SUMS)
    for file in model.safetensors optimizer.safetensors checkpoint.json SHA256SUMS; do
        for damage in flip cut remove; do
            rm -rf run && cp -a start run
            case $damage in
            flip) printf '\x7f' | dd of=run/checkpoints/step-30/$file bs=1 seek=40 conv=notrunc status=none ;;
            cut) truncate --size=-9 run/checkpoints/step-30/$file ;;
            remove) rm run/checkpoints/step-30/$file ;;
            esac
            exits 0 "'run/checkpoints/step-30' is damaged" ./whole.bin --model_dir=run --stop_after=21
            contains err "from the checkpoint of step 20"
        done
    done
    has_checkpoints run "step-20 step-21 step-30.damaged"
    exits 0 "" ./whole.bin --model_dir=run
    same_run whole run

    truncate --size=0 start/checkpoints/*/model.safetensors
    exits 1 "every checkpoint in 'start' is damaged" ./whole.bin --model_dir=start
    sed -i 's/"format_version": 1/"format_version": 99/' start/checkpoints/step-30/checkpoint.json
    (cd start/checkpoints/step-30 && sha256sum ./*.json | sed 's,\./,,' >SHA256SUMS)
    exits 1 "format version 99, which needs a later ginc" ./whole.bin --model_dir=start
}

# The labels of the evaluation are flipped, so the more the model learns the worse it scores.
test_rotation_keeps_the_best_and_it_is_exported() {
    make_resumable
    sed -i 's/pos$/x/; s/neg$/pos/; s/x$/neg/' test.csv
    echo "train.num_steps = 40
Evaluation.every_steps = 10
Evaluation.metric = 'eval_loss'" >>model.gin
    for keep in 2 1; do
        train_into run$keep --gin.Checkpoint.keep=$keep
        holds 'map(select(.eval_loss)) | length == 4 and min_by(.eval_loss).step == 10' run$keep/metrics.jsonl
    done
    has_checkpoints run2 "step-10 step-30 step-40"
    has_checkpoints run1 "step-10 step-40"
    exits 0 "" ./run1.bin --model_dir=early --stop_after=10
    cmp run1/export/model.safetensors early/checkpoints/step-10/model.safetensors
    ./run1.bin eval --model_dir=run1 >eval.json
    holds '.[0].step == 40 and .[0].best_step == 10 and .[0].eval_loss == .[1].eval_loss' run1.json eval.json

    rm -r run2/checkpoints/step-10
    ginc model.gin --gin.train.num_steps=50
    exits 1 "the best checkpoint, 'run2/checkpoints/step-10', is damaged" ./train --model_dir=run2
    same_weights run1 run2

    train_into patient --gin.Evaluation.patience=2
    contains err "stopping early: eval_loss has not improved since step 10"
    holds '.[0] | .step == 30 and .best_step == 10' patient.json
    same_weights patient run1
    exits 0 "" ./patient.bin --model_dir=parts --stop_after=25
    exits 0 "" ./patient.bin --model_dir=parts
    same_run patient parts

    train_into seen --gin.train.eval_data="{'a': 'test.csv', 'b': 'train.csv'}" --gin.Evaluation.metric=b/accuracy
    holds '.[0].best_step == (map(select(.time and .["b/eval_accuracy"])) | reverse | max_by(.["b/eval_accuracy"]).step)' seen.json seen/metrics.jsonl
    exits 1 "did you mean 'eval_accuracy'?" ginc model.gin --gin.Evaluation.metric=eval_acuracy
    exits 1 "throttle_secs cannot go with metric" ginc model.gin --gin.Evaluation.throttle_secs=60
    exits 1 "no data to find the best model on" ginc model.gin --gin.train.eval_data=None
}

test_a_folder_takes_only_its_own_experiment() {
    make_resumable
    train_into whole
    exits 0 "" ./whole.bin --model_dir=run --stop_after=25
    cp -a run before
    ginc model.gin --gin.train.learning_rate=1e-3 --gin.Bert.dropout=0
    exits 1 "'run' holds another experiment" ./train --model_dir=run
    contains err "train.learning_rate: 0.003 -> 0.001" "train.model.dropout: 0.1 -> 0.0"
    ginc model.gin --gin.train.num_epochs=2
    exits 1 "train.num_epochs: 3.0 -> 2.0" ./train --model_dir=run
    exits 1 "another process is training" flock run ./train --model_dir=run --overwrite
    cp train.csv first.csv && echo "long story,neg" >>train.csv
    exits 1 "train.csv has changed" ./whole.bin --model_dir=run
    mv first.csv train.csv
    sed -i s/unused1$/other/ vocab.txt && ginc model.gin && sed -i s/other/unused1/ vocab.txt
    exits 1 "the vocabulary has changed" ./train --model_dir=run
    diff -r before run

    ginc model.gin --gin.train.{log_steps=7,summary_steps=2,strategy=one_device,max_grad_norm=1} \
        --gin.Checkpoint.{every_steps=9,keep=None} --gin.Evaluation.{every_steps=5,throttle_secs=0.001}
    exits 0 "resuming" ./train --model_dir=run
    same_weights whole run
    ./train config | cmp - run/config.gin

    for folder in . export checkpoints/step-36 checkpoints/step-57; do
        echo mine >run/$folder/notes.txt
    done
    exits 0 "" ./whole.bin --model_dir=run --overwrite
    same "$(find run -name notes.txt | wc -l) $(cd run/checkpoints/step-36 && echo *)" "4 notes.txt"
    same "$(find run -name 'events*' | wc -l)" 1
    same_run whole run
    ginc model.gin --gin.Bert.num_heads=2
    exits 1 "its num_attention_heads differs" ./train eval --model_dir=run
}

test_files_that_ginc_did_not_write_are_never_replaced() {
    make_experiment
    ginc model.gin
    for file in results.json config.gin manifest.json eval/metrics.jsonl profile/trace.json; do
        mkdir -p "$(dirname run/$file)" && echo '{"mine": 1}' >run/$file
        exits 1 "'run' holds $file" ./train --model_dir=run
        exits 1 "'run' holds $file" ./train --model_dir=run --overwrite
        contains run/$file mine
        rm -r run
    done
}

test_a_run_can_be_lengthened_if_its_past_rates_stay() { # sanitized
    make_resumable
    echo "PolynomialDecay.end_lr = 1e-3
PolynomialDecay.warmup_ratio = 0.1" >>model.gin
    train_into run
    cp -a run before
    ginc model.gin --gin.train.num_epochs=4
    exits 1 "fix its decay_steps" ./train --model_dir=run
    contains err train.init_checkpoint
    diff -r before run
    train_into whole --gin.train.num_steps=80 --gin.PolynomialDecay.{decay_steps=57,warmup_steps=6}
    exits 0 "resuming from the checkpoint of step 57" ./whole.bin --model_dir=run
    same_weights whole run
    holds 'map(select(.eval_loss) | .step) == [19, 38, 57, 76, 80]' run/metrics.jsonl
}

test_nothing_that_is_not_finite_is_saved() {
    make_resumable
    ginc model.gin --gin.train.{num_steps=5,log_steps=1,learning_rate=1e30} \
        --gin.PolynomialDecay.warmup_steps=2 --gin.Checkpoint.{every_steps=1,keep=None}
    exits 1 "step 3: the loss is not finite" ./train --model_dir=run
    holds 'map(.step) == [1, 2]' run/metrics.jsonl
    has_checkpoints run "step-1 step-2"
    [[ ! -e run/export ]]

    ginc model.gin --gin.train.{num_steps=1,learning_rate=1e30} --gin.AdamW.weight_decay=1e30
    exits 1 "step 1: the tensor 'bert.embeddings.word_embeddings.weight' is not finite" ./train --model_dir=run --overwrite
    has_checkpoints run "*"
}

# Each of these was written by the release that brought its format, and stopped at step 2 of 4.
test_every_checkpoint_format_still_resumes() { # sanitized
    for stored in "$SOURCE"/tests/formats/checkpoint-*; do
        cp -r "$stored" old && cd old || return
        ginc run/config.gin
        exits 0 "resuming from the checkpoint of step 2" ./train
        paste <(jq '.loss // .eval_loss' unbroken.jsonl) <(jq '.loss // .eval_loss' run/metrics.jsonl) |
            awk 'NF == 2 && ($1 - $2) ^ 2 < 1e-11 { right++ } END { exit right != 6 || NR != 6 }'
        cd .. && rm -r old
    done
}
