# shellcheck shell=bash
# Ways to trade time, memory and cores. None may change a result. tests/bench has the times.

planned_mib() {
    ginc model.gin --check --gin.train.batch_size=512 "$@" | awk '$1 == "memory:" { print $2 }'
}

# recomputes [ginc's options]
recomputes() {
    local kept again
    rm -rf kept again
    train_into kept --gin.train.{num_steps=4,eval_data=None} "$@"
    train_into again --gin.train.{num_steps=4,eval_data=None,recompute=True} "$@"
    same_weights kept again
    kept=$(planned_mib "$@")
    again=$(planned_mib "$@" --gin.train.recompute=True)
    holds '.[0] < 0.8 * .[1]' <<<"$again $kept"
}

test_recomputing_keeps_the_bits_and_saves_memory() {
    use_all_cores
    make_experiment
    echo "Bert.num_layers = 6" >>model.gin
    recomputes --gin.train.num_microbatches=2
    recomputes --gin.train.freeze='embeddings|layer.0'
}

test_other_models_recompute_too() {
    make_experiment
    echo "Bert.num_layers = 6" >>model.gin
    sed -i 's/Bert/FNet/' model.gin
    recomputes --gin.FNet.num_attention_layers=1
    sed -i 's/FNet/Gpt2/; /tokenizer\|WordPiece/d' model.gin
    recomputes --gin.train.task=causal-lm
    sed -i '/^Gpt2/,$d; /model = /d' model.gin
    echo "include 'ginc/layers/bert.gin'" >>model.gin
    recomputes --gin.Repeat.{times=6,share_weights=True} --gin.Embedding.hidden_size=24 \
        --gin.Attention.num_heads=2
}

test_recomputing_works_inside_a_residual_and_with_fractional_mixing() {
    make_experiment
    echo "Bert.num_layers = 6" >>model.gin
    sed -i 's/Bert/FNet/' model.gin
    recomputes --gin.FNet.mixing='@FractionalFourier()'
    recomputes --gin.FNet.mixing='@FractionalFourier()' --gin.FractionalFourier.{order=0.7,trainable=True}
    sed -i '/^FNet/,$d; /model = /d' model.gin
    printf '%s\n' "include 'ginc/layers/bert.gin'" "all/Residual.layers = [@Repeat()]" \
        "Serial.layers = [@Embedding(), @all/Residual(), @Pooling(), @Dense()]" >>model.gin
    recomputes --gin.Embedding.hidden_size=24 --gin.Attention.num_heads=2
}

test_a_run_may_start_to_recompute_half_way() { # sanitized
    make_experiment
    train_into whole --gin.train.num_steps=6
    ./whole.bin --model_dir=halves --stop_after=3 >/dev/null 2>&1
    train_into halves --gin.train.{num_steps=6,recompute=True}
    contains err "resuming from the checkpoint of step 3"
    same_weights whole halves
}

# Threads that share a core fall far apart, so a call that started too early would show.
test_threads_follow_the_affinity_mask_and_may_crowd_one_core() {
    needs taskset
    use_all_cores
    make_experiment
    train_into free --gin.train.{batch_size=40,num_steps=20,eval_data=None}
    local core
    core=$(awk '$1 == "Cpus_allowed_list:" { print $2 + 0 }' /proc/self/status)
    exits 0 "on 1 threads" taskset --cpu-list "$core" ./free.bin --model_dir=pinned
    exits 0 "on 9 threads" taskset --cpu-list "$core" ./free.bin --model_dir=crowded --threads=9
    same_weights free pinned
    same_weights free crowded
}

# Most of the vocabulary is never read. Adamax's state leaves zero even so; the others' does not.
test_idle_embedding_rows_get_the_bits_of_the_dense_update() {
    make_experiment
    printf '%s\n' "Bert.num_layers = 1" "train.num_steps = 36" "train.eval_data = None" >>model.gin
    for optimizer in AdamW Adamax Nadam; do
        ginc model.gin --gin.train.optimizer=$optimizer --emit=c >train.c
        contains train.c idle_update
        train_into "lazy_$optimizer" --gin.train.optimizer=$optimizer
        train_into "dense_$optimizer" --gin.train.optimizer=$optimizer -O0
        same_weights {lazy,dense}_$optimizer
    done
}
