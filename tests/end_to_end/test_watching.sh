# shellcheck shell=bash

test_timed_evaluation_changes_no_weight() {
    make_experiment
    train_into plain
    train_into throttled --gin.Evaluation.{every_steps=5,throttle_secs=1000}
    train_into delayed --gin.Evaluation.start_delay_secs=1000
    train_into often --gin.Evaluation.throttle_secs=1e-9
    for run in 'throttled:[5, 57]' 'delayed:[57]' 'often:[range(1; 58)]'; do
        holds "map(select(.eval_loss) | .step) == ${run#*:}" "${run%%:*}/metrics.jsonl"
        same_weights plain "${run%%:*}"
    done
}

test_a_separate_evaluator_follows_the_run() { # sanitized
    make_experiment
    ginc model.gin --gin.Checkpoint.every_steps=19
    timeout 200 ./train eval --watch --threads=1 >watched.json 2>watch.err &
    exits 0 "" ./train --stop_after=38
    exits 0 "" ./train
    wait $!
    for log in watched.json runs/model/eval/metrics.jsonl; do
        diff <(jq -c 'del(.time)' $log) <(jq -c 'select(.eval_loss) | del(.time)' runs/model/metrics.jsonl)
    done
    exits 0 "" ./train eval --watch
    is_empty out
    ./train eval train.csv --watch 2>err | holds 'map([.step, .eval_examples]) == [[19, 150], [38, 150], [57, 150]]'
    exits 2 "--watch goes only with eval" ./train --watch
}

test_the_profile_counts_the_work_and_changes_nothing() { # sanitized
    needs dot
    make_experiment
    train_into plain
    exits 0 "GFLOP/s" ./plain.bin --model_dir=run --profile
    same_weights plain run
    contains run/profile/ops.txt layer_0.attention.query gradient_norm attention_grad
    dot -Tsvg run/profile/graph.dot | grep -c layer_1.ffn >/dev/null
    # shellcheck disable=SC2016
    holds '.[0].traceEvents | . as $all | all(range(1; length); $all[.].ts >= $all[. - 1].ts + $all[. - 1].dur - 1e-6)' run/profile/trace.json

    # One step on all the rows, whose tokens the program counts by itself.
    ginc model.gin --gin.train.{debug=True,batch_size=150,num_steps=1}
    exits 0 "runs/model/profile" ./train
    tokens=$(sed -n 's/train.csv: 150 rows, \([0-9]*\) tokens.*/\1/p' err)
    holds ".[0].traceEvents | map(select(.cat == \"gradient\" and .name == \"layer_0.attention.query\") | .args.flops) == [2 * $tokens * 36 * 36]" \
        runs/model/profile/trace.json
    exits 0 "forward" ./train eval --profile
}

test_a_terminal_gets_a_bar_a_curve_and_a_table() { # sanitized
    needs script
    make_experiment
    ginc model.gin
    TERM=xterm script -qec ./train screen </dev/null >/dev/null
    contains screen "==] step 57/57  loss " "tokens/s  0:00:00 left" "loss, from step 1 to 57" "a row for each true label"
    same "$(grep '^ *[0-9.e-]* |' screen | tr -cd '*' | wc -c)" 57
    grep -qE '^  eval_examples +40' screen
}
