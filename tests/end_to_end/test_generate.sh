# shellcheck shell=bash
# Making text with a decoder: its cache, its batches and its options.

make_writers() {
    make_experiment
    cut -d , -f 1 train.csv >text.txt
    { tail -n 11 text.txt && echo && head -n 9 text.txt | xargs; } >prompts.txt
    cat >model.gin <<'GIN'
train:
  model = @Gpt2()
  task = @CausalLM()
  train_data = 'text.txt'
  batch_size = 9
  max_length = 70
  num_steps = 20
  learning_rate = 0.01
Gpt2:
  num_layers = 2
  hidden_size = 36
  num_heads = 3
GIN
    cat >composed.gin <<'GIN'
train.model = @Serial()
Serial.layers = [@Embedding(), @Repeat(), @relative/Attention(), @RMSNorm()]
Embedding.hidden_size = 40
Repeat.layers = [@Residual()]
Repeat.times = 2
Repeat.share_weights = True
Residual.layers = [@RMSNorm(), @Attention(), @GatedFeedForward()]
Attention.causal = True
Attention.num_heads = 2
Attention.positions = @RotaryPositions()
relative/Attention.positions = @RelativePositions()
GIN
}

WAYS=(--seed=0 '--temperature=0.9 --seed=3' '--top_k=5 --top_p=0.9' --num_beams=3)

# write PROGRAM FOLDER OPTIONS: some texts outgrow the window, and the last prompt starts past it.
write() {
    # shellcheck disable=SC2086 # the options are several words
    "./$1" generate --model_dir="$2" --input=prompts.txt --max_new_tokens=30 $3 2>err
}

# A program without "decode", as the first release emitted them, runs its whole context each time.
test_the_cache_changes_no_token() {
    make_writers
    cat >without_cache <<'SH'
#!/usr/bin/env bash
sed 's/\.name = "decode"/.name = "unused"/' | $REAL_CC "$@"
SH
    chmod +x without_cache
    local way options real_cc=${CC:-cc}
    for options in --gin.train.seed=0 composed.gin 'composed.gin --gin.train.dtype=bfloat16'; do
        rm -rf run
        # shellcheck disable=SC2086 # likewise
        train_into run $options
        # shellcheck disable=SC2086
        REAL_CC=$real_cc CC=./without_cache ginc model.gin $options -o uncached
        for way in "${WAYS[@]}"; do
            same "$(write run.bin run "$way")" "$(write uncached run "$way")"
        done
        contains err '1 of 13 prompts cut to 70 tokens'
    done
    ./uncached generate a --model_dir=run --profile >out 2>err
    lacks err cached_attention
    ./run.bin generate a --model_dir=run --profile >out 2>err
    contains err cached_attention
}

test_a_text_does_not_depend_on_its_batch() { # sanitized
    make_writers
    sort -u prompts.txt -o prompts.txt
    train_into run
    local way prompt
    for way in "${WAYS[@]}"; do
        write run.bin run "$way --threads=3" | jq -j '.prompt, .text, "\n"' >together
        while IFS= read -r prompt; do
            # shellcheck disable=SC2086
            ./run.bin generate "$prompt" --model_dir=run --max_new_tokens=30 $way 2>err
        done <prompts.txt >alone
        # JSON cannot hold a broken character.
        same "$(LC_ALL=C tr -d '\200-\377' <together)" "$(LC_ALL=C tr -d '\200-\377' <alone)"
    done
    printf 'a\na\n' >prompts.txt
    write run.bin run --temperature=1 | holds '.[0].text != .[1].text'
}

test_a_decoder_writes_on_the_emulated_gpu() {
    needs_emulator
    make_writers
    sed -i 3q prompts.txt
    train_into run composed.gin
    emulated ginc model.gin composed.gin -o gpu '--gin.OneDevice.device=@Gpu()' '--gin.train.strategy=@OneDevice()' 2>err
    same "$(write gpu run '--num_beams=2 --max_new_tokens=8')" "$(write run.bin run '--num_beams=2 --max_new_tokens=8')"
}

test_options_that_cannot_hold_are_refused() { # sanitized
    make_writers
    train_into run --gin.train.num_steps=0
    exits 1 'cannot go with --temperature' ./run.bin generate a --model_dir=run --num_beams=2 --top_k=3
    exits 1 'memory for 9 beams' ./run.bin generate a --model_dir=run --num_beams=10
    exits 2 'a text or --input, not both' ./run.bin generate a --input=prompts.txt
    exits 2 '--num_beams goes only with generate' ./run.bin predict --num_beams=2
    exits 2 '--target goes only with eval FILE' ./run.bin eval text.txt --target=text.txt
}
