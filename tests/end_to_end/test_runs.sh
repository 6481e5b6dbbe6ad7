# shellcheck shell=bash
# A run loses no file of the user's, and says nothing that is not so.

test_no_output_replaces_an_input() { # sanitized
    make_experiment
    tail -n +2 train.csv | jq -Rc 'split(",") | {text: .[0], label: .[1]}' >train.jsonl
    echo "train.seed = 1" >base.txt
    echo "include 'base.txt'" >>model.gin
    mkdir parts && cp train.csv parts/one.dat
    ln train.jsonl twin
    ln -s vocab.txt link
    sha256sum ./*.* parts/* >sums
    local output form
    for output in train.jsonl twin test.csv vocab.txt link base.txt model.gin; do
        for form in --verbose --emit=c --emit=config --run; do
            exits 1 "will not replace '$output'" ginc model.gin --gin.train.train_data=train.jsonl $form -o $output
        done
    done
    exits 1 "will not replace" ginc model.gin --gin.train.train_data='parts/*.dat' -o parts/one.dat
    cp train.csv try-0
    exits 1 "will not replace 'try-0'" ginc model.gin --gin.train.train_data=try-0 --sweep 'train.seed=[1]' -o try
    sha256sum --check --quiet sums

    echo old >listing.c
    ginc model.gin --emit=c -o listing.c
    contains listing.c ginc_main
}

test_an_export_spares_what_is_not_an_export() { # sanitized
    make_experiment
    train_into run --gin.train.num_steps=1
    mkdir mine && echo '{"my": "settings"}' >mine/config.json
    exits 1 "will not export over 'mine/config.json'" ./run.bin export mine --model_dir=run
    contains mine/config.json settings
}

test_a_bad_export_folder_is_refused_at_once_and_may_change() { # sanitized
    make_experiment
    touch file
    ginc model.gin --gin.train.{num_steps=6,export_dir=file/out}
    exits 1 "train.export_dir: cannot write in 'file/out'" ./train
    [[ ! -e runs/model ]]
    ginc model.gin --gin.train.{num_steps=6,export_dir=first}
    exits 0 "" ./train --stop_after=3
    ginc model.gin --gin.train.{num_steps=6,export_dir=second}
    exits 0 "" ./train
    ginc model.gin --gin.train.{num_steps=6,export_dir=third,sub_model_export_name=body}
    exits 0 "is finished" ./train
    [[ ! -e first && -e runs/model/body/model.safetensors ]]
    diff -r second runs/model/export
    diff -r third runs/model/export
}

test_export_writes_the_best_step_of_an_unfinished_run() {
    make_experiment
    # With the labels swapped, the more it learns, the worse it scores.
    sed -i 's/,pos$/,POS/; s/,neg$/,pos/; s/,POS$/,neg/' test.csv
    ginc model.gin --gin.train.num_steps=90 --gin.Evaluation.{every_steps=10,metric=eval_loss}
    exits 0 "" ./train --stop_after=80
    local best
    best=$(jq -s 'map(select(.eval_loss)) | min_by(.eval_loss).step' runs/model/metrics.jsonl)
    ((best < 80))
    exits 0 "of step $best" ./train export copy
    cmp copy/model.safetensors "runs/model/checkpoints/step-$best/model.safetensors"
}

test_model_dir_takes_an_export_and_no_typo() { # sanitized
    make_experiment
    train_into base --gin.train.num_steps=0
    sed -i '/^Bert:/,$d; /WordPiece/d; s/@Bert/@Pretrained/' model.gin
    train_into tuned --gin.Pretrained.path=base/export --gin.train.{adapter=@LoRA\(\),num_steps=9}
    exits 1 "there is no trained model in 'typo'" ./tuned.bin export copy --model_dir=typo
    exits 1 "there is no trained model in 'typo'" ./tuned.bin predict test.csv --model_dir=typo
    [[ ! -e copy ]]
    mv tuned/export moved
    exits 0 "" ./tuned.bin eval --model_dir=moved
    holds '(.[0].eval_loss - .[1].eval_loss | fabs) < 1e-5' out tuned.json
}

test_scores_say_which_step_they_are_from() { # sanitized
    make_experiment
    ginc model.gin --gin.train.{num_steps=20,log_steps=4} --gin.Evaluation.every_steps=5
    exits 0 "" ./train --stop_after=7
    holds '.[0] | [.step, .eval_step, .loss_step] == [7, 5, 4]' out
    same "$(jq .eval_loss out)" "$(jq 'select(.step == 5).eval_loss' runs/model/metrics.jsonl)"
    exits 0 "" ./train --stop_after=9
    holds '.[0] | [.step, .eval_step, .loss_step] == [9, 5, 8]' out
    exits 0 "" ./train
    holds '.[0] | .step == 20 and .eval_loss and .eval_step == null and .loss_step == null' out
}

test_closed_streams_do_not_end_up_in_a_file() {
    make_experiment
    ginc model.gin --gin.train.{num_steps=3,log_steps=1} <&- >&- 2>&-
    ./train <&- >&- 2>&-
    holds 'map(select(.loss).step) == [1, 2, 3]' runs/model/metrics.jsonl
    ! grep -rq "the fingerprint of" runs || fail "a message is in a file"
}

test_saving_does_not_list_the_checkpoints_each_time() {
    needs_plain_build
    needs strace
    make_experiment
    local steps
    for steps in 4 24; do
        ginc model.gin --gin.train.num_steps=$steps --gin.Checkpoint.{every_steps=1,keep=1000}
        strace -f -y -e trace=getdents64 -o calls ./train --model_dir=run$steps >out 2>err
        grep -c '/checkpoints>' calls >listings$steps || true
    done
    cmp listings4 listings24
    ./train --model_dir=stopped --stop_after=2 >out 2>err
    strace -f -y -e trace=getdents64 -o calls ./train --model_dir=stopped >out 2>err
    contains calls '/checkpoints>' # a run that resumes has to list them
}

test_a_run_locks_a_regular_file() { # sanitized
    make_experiment
    ginc model.gin --gin.train.num_steps=1
    mkdir run
    exits 1 "another process is training" flock run/.ginc.lock ./train --model_dir=run
    exits 0 "" ./train --model_dir=run
    [[ ! -e run/.ginc.lock ]]
}

test_an_option_of_another_command_is_refused() { # sanitized
    make_experiment
    ginc model.gin
    local option
    for option in --{max_new_tokens=3,temperature=1,top_p=0.5,seed=1,offsets,top_k=3,keep=id,format=csv,watch,from=1}; do
        exits 2 "only with" ./train "$option"
    done
    for option in --{max_new_tokens=3,temperature=1,top_p=0.5,seed=1,offsets,watch,overwrite,stop_after=1}; do
        exits 2 "only with" ./train predict test.csv "$option"
    done
}

test_a_sweep_runs_and_ends_with_a_table() { # sanitized
    make_experiment
    echo "train.num_steps = 2" >>model.gin
    exits 0 "run 2 of 2" ginc model.gin --sweep 'train.learning_rate=[0.5, 0.25]' --run
    same "$(awk '{ print $1, $2 }' out)" $'run train.learning_rate\nruns/model/0 0.5\nruns/model/1 0.25'
    contains out "$(jq -r .fingerprint runs/model/1/results.json)"
    same "$(cat out)" "$(ginc --results runs/model/*)"
    [[ ! -e train-0 ]]
    exits 2 "its own folder" ginc model.gin --sweep 'train.seed=[1]' --run -- --model_dir=here

    # A run that fails does not stop the next.
    exits 1 "not finite" ginc model.gin --gin.train.{model_dir=wild,num_steps=9} --sweep 'train.learning_rate=[1e30, 0.1]' --run
    contains out "$(jq -r .fingerprint wild/1/results.json)"
}

test_a_second_sweep_meets_the_first_when_compiling() {
    make_experiment
    echo "train.num_steps = 1" >>model.gin
    ginc model.gin --sweep 'train.seed=[1, 2, 3]' >index
    ./train-0 >out 2>err
    exits 1 "'train-2' is left from a longer sweep" ginc model.gin --sweep 'train.seed=[1, 2]'
    cp train-0 before
    exits 1 "'runs/model/0' holds a run of another sweep" ginc model.gin --sweep 'train.seed=[4, 5, 6]'
    cmp train-0 before
    exits 0 "" ginc model.gin --sweep 'train.seed=[1, 2, 3, 4]'
}

test_the_libraries_are_named_by_the_system_s_own_packages() {
    mkdir bin
    cat >bin/apt-cache <<'SHIM'
#!/bin/sh
printf '%s\n' libutf8proc-dev '  Depends: libutf8proc3' libssl-dev '  Depends: libssl3t64' \
    libpcre2-dev '  Depends: libc6-dev' '  Depends: libpcre2-8-0' '  Depends: libpcre2-16-0'
SHIM
    chmod +x bin/apt-cache
    same "$(PATH=$PWD/bin:$PATH "$SOURCE/tools/list_libraries.sh" | grep -v -- -dev | xargs)" \
        "libutf8proc3 libssl3t64 libpcre2-8-0"
}

test_a_lora_checkpoint_is_refused_where_it_would_mean_another_model() { # sanitized
    make_experiment
    train_into base --gin.train.num_steps=0
    sed -i '/^Bert:/,$d; /WordPiece/d; s/@Bert/@Pretrained/' model.gin
    printf '%s\n' "Pretrained.path = 'base/export'" "train.num_steps = 9" >>model.gin
    ginc model.gin --gin.train.adapter='@LoRA()'
    exits 0 "" ./train --stop_after=2
    exits 0 "" ./train eval
    exits 1 "would drop" ginc model.gin --check --gin.Pretrained.path=runs/model/checkpoints/step-2
    exits 1 "adapters that differ" ginc model.gin --run -- eval
    exits 1 "adapters that differ" ginc model.gin --gin.train.adapter='@LoRA()' --gin.LoRA.alpha=64 --run -- export copy
    [[ ! -e copy ]]
}

test_no_output_replaces_a_script_a_checkpoint_or_another_run() { # sanitized
    make_experiment
    echo 'print(1)' >train.py
    exits 1 "will not replace 'train.py'" ginc model.gin -o train.py
    contains train.py 'print(1)'
    train_into first --gin.train.num_steps=2
    exits 0 "" ./first.bin --model_dir=second
    exits 1 "will not export over the checkpoint" ./first.bin export first/checkpoints/step-2 --model_dir=first
    exits 1 "the result of another run" ./first.bin export second/export --model_dir=first
    exits 0 "" ./first.bin export first/export --model_dir=first
    exits 2 "commands of the compiled program" ginc model.gin predict test.csv
}
