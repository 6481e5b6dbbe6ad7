# shellcheck shell=bash
# FNet, composed models and optimizers. tests/parity checks their numbers.

make_fnet() {
    make_experiment
    sed -i 's/Bert/FNet/; s/hidden_size = 36/hidden_size = 42/' model.gin
    echo "train.num_steps = 12" >>model.gin
}

make_composed() {
    make_experiment
    sed -i '/^Bert:/,$d; /model = /d' model.gin
    cat >>model.gin <<'GIN'
train.model = @Serial()
Serial.layers = [@Embedding(), @SinusoidalPositions(), @Repeat(), @Pooling()]
Embedding.hidden_size = 36
Embedding.scale = 6
Repeat.layers = [@Residual(), @RMSNorm()]
Repeat.times = 2
Residual.layers = [@Attention(), @GatedFeedForward(), @Dropout()]
Attention.num_heads = 3
Attention.positions = @RotaryPositions()
Pooling.kind = 'mean'
GIN
}

# has_one_result [ginc's options]: fused and optimized on two threads of this CPU, and op by op in
# plain C on one.
has_one_result() {
    rm -rf fused plain
    CC="" OMP_NUM_THREADS=2 train_into fused --gin.train.num_microbatches=2 "$@"
    OMP_NUM_THREADS=1 train_into plain --gin.train.num_microbatches=2 -O0 --march=generic "$@"
    same_weights fused plain
}

test_mixers_keep_the_same_bits() {
    make_fnet
    has_one_result --gin.FNet.num_attention_layers=1
    has_one_result --gin.FNet.mixing=linear
    has_one_result '--gin.FNet.mixing=@FractionalFourier()' --gin.FractionalFourier.{order=0.8,trainable=True}
}

test_layers_keep_the_same_bits() {
    make_composed
    has_one_result --gin.Repeat.share_weights=True
    holds '.[0].eval_accuracy > 0.9' fused.json
}

# Fused, an embedding's rows take their updates late. Op by op, they take them at once.
test_optimizers_keep_the_same_bits() {
    needs_plain_build
    make_experiment
    for setting in SGD.momentum=0.9 Adagrad.epsilon=1e-6 Adadelta.rho=0.8 RMSprop.centered=True \
        Adam.amsgrad=True Adamax.beta_1=0.5 Nadam.beta_1=0.8 Ftrl.beta=0.1 Lamb.beta_1=0.8; do
        has_one_result --gin.train.{optimizer="${setting%%.*}",num_steps=36,batch_size=2,eval_data=None} --gin.Bert.num_layers=1 \
            "--gin.$setting" "--gin.${setting%%.*}.weight_decay=0.1" --gin.PolynomialDecay.warmup_steps=3
    done
}

test_an_update_is_one_pass_or_two_for_lamb() { # sanitized
    make_experiment
    local name passes
    for name in SGD Adagrad Adadelta RMSprop Adam AdamW Adamax Nadam Ftrl Lamb; do
        ginc model.gin --gin.train.optimizer=$name --gin.$name.weight_decay=0.1 --emit=c >train.c
        # A pass is a call whose formula gives something of the weight's shape.
        passes=$(sed -n '/---- .*layer.1.intermediate.dense.weight.update/,/---- .*bias/p' train.c |
            grep -c '/\* .*\[70, 36\] = ')
        same "$name $passes" "$name $([[ $name == Lamb ]] && echo 2 || echo 1)"
    done
}

# Checking the past rates must touch neither a weight of one element nor Nadam's running product.
test_lengthening_changes_no_state() {
    make_experiment
    sed -i 's/neg$/0.5/; s/pos$/2/' train.csv test.csv
    printf '%s\n' "train.task = 'regression'" "train.optimizer = 'nadam'" "train.schedule = @Constant()" >>model.gin
    train_into run --gin.train.num_steps=3
    train_into whole --gin.train.num_steps=6
    exits 0 "resuming" ./whole.bin --model_dir=run
    same_weights whole run
}

test_attention_layouts_have_the_count_asked_for() { # sanitized
    make_fnet
    local layout
    for layout in "top 4 5 6" "bottom 0 1 2" "middle 2 3 4" "mixed 0 2 4"; do
        ginc model.gin --gin.FNet.{num_layers=7,num_attention_layers=3,attention_layout="${layout%% *}"} --emit=graph >graph
        same "$(sed -n 's/.* layer_\(.\).attention.context .*/\1/p' graph | sort -u | xargs)" "${layout#* }"
    done
    exits 1 "more than its 2 layers" ginc model.gin --gin.FNet.num_attention_layers=3
    exits 1 "does not take Attention.causal" ginc model.gin --gin.FNet.mixing=attention --gin.Attention.causal=True
    exits 1 "does not divide" ginc model.gin --gin.FNet.{num_attention_layers=1,num_heads=5}
    exits 0 "" ginc model.gin --gin.FNet.num_heads=5 --check
}

test_a_warm_start_tells_of_another_mixer_or_length() {
    make_fnet
    train_into first '--gin.FNet.mixing=@FractionalFourier()' --gin.FractionalFourier.order=0.5
    exits 0 "another mixing" ginc model.gin --gin.train.{init_checkpoint=first,max_length=20}
    contains err "another padded_length"
    exits 1 "this is another model" ./train eval --model_dir=first
    exits 1 "will not export over" ginc model.gin --gin.train.{init_checkpoint=first,export_dir=first/export} --run
}

test_a_composed_model_starts_again_from_its_export() { # sanitized
    make_composed
    train_into first
    ginc model.gin --emit=operative | cmp - first/export/config.gin
    echo "include 'first/export/config.gin'" >again.gin
    ginc again.gin --gin.train.init_checkpoint=first/export
    same "$(./train predict test.csv)" "$(./first.bin predict test.csv --model_dir=first)"
    exits 0 "another encoder.repeat.residual.attention.num_heads" \
        ginc again.gin --gin.train.init_checkpoint=first --gin.Attention.num_heads=2 --check
    exits 0 "" ginc again.gin --gin.train.{init_checkpoint=first,adapter=@LoRA\(\),num_steps=2} --run
    exits 1 "include its config.gin" ginc model.gin '--gin.train.model=@Pretrained()' --gin.Pretrained.path=first/export
    cp again.gin config.gin
    exits 1 "will not export over the config.gin" ./first.bin export . --model_dir=first
}

# faulty PLACE MESSAGE LINE...: with the lines added to the config, as more.gin.
faulty() {
    printf '%s\n' "${@:3}" >more.gin
    exits 1 "$2" ginc model.gin more.gin --check
    same "$(grep -o '^[a-z.]*:[0-9:]* error' err | xargs)" "$1: error"
}

test_a_faulty_composition_points_to_its_line() { # sanitized
    make_composed
    faulty more.gin:1:19 "cannot add what these layers give, [tokens, 9], to what they take, [tokens, 36]" \
        "Residual.layers = [@Dense()]" "Dense.units = 9"
    faulty more.gin:2:19 "cannot add [tokens, 36] and [examples, 36]" \
        "Residual.layers = @Parallel()" "Parallel.layers = [@Dense(), @Pooling()]"
    faulty more.gin:1:44 "Attention needs a row for each token" "Serial.layers = [@Embedding(), @Pooling(), @Attention()]"
    faulty more.gin:1:17 "turn [tokens, 36] into [tokens, 9]" \
        "Repeat.layers = @Dense()" "Dense.units = 9" "Repeat.share_weights = True"
    faulty more.gin:1:18 "starts with @Embedding(), not with Dense" "Serial.layers = [@Dense()]"
    faulty more.gin:1:17 "this one is empty" "Serial.layers = []"
    faulty more.gin:1:17 "only the model's first layer" "Repeat.layers = @again/Embedding()"
    faulty more.gin:1:23 "does not divide the width, 36" "Attention.num_heads = 5"
    faulty model.gin:18:23 "heads of an even size, not 9" "Attention.num_heads = 4"
    faulty more.gin:1:18 "Attention.positions" "Repeat.layers = [@RotaryPositions()]"
    faulty more.gin:1:16 "limit of 4096 layers" "Repeat.times = 5000"
    faulty model.gin:16:20 "Attention.causal = True" "train.task = @CausalLM()"
    faulty model.gin:11:67 "the model cannot pool them" "train.task = @CausalLM()" "Attention.causal = True"
    faulty model.gin:12:25 "Embedding.tie_output = False" "train.task = @CausalLM()" \
        "Serial.layers = [@Embedding(), @Dense()]" "Dense.units = 9"
    faulty more.gin:1:35 "matches no weight" "AdamW.exclude_from_weight_decay = 'LayerNorm'"
}

test_the_sweep_of_mixers_prints_its_table() {
    needs_plain_build
    make_experiment
    echo '[MASK]' >>vocab.txt
    exits 0 "" "$SOURCE/examples/mixers/sweep.sh" train.csv vocab.txt train.csv test.csv \
        --gin.train.{num_steps=2,log_steps=1,batch_size=2} --gin.FNet.hidden_size=8
    lacks err warning
    same "$(grep -cE '^\| \w+( \| [0-9.]+){4} \|$' out)" 8
}

test_the_guide_to_extending_quotes_the_source() {
    find "$SOURCE/compiler" -name '*.c' -exec cat {} + >source
    awk '/^```/ { is_code = /^```c$/; next } is_code' "$SOURCE/docs/extending.md" >quoted
    (($(wc -l <quoted) > 20))
    ! grep -vxFf source quoted || fail "those lines are not in the source"
}
