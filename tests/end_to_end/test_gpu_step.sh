# shellcheck shell=bash
# What a GPU's step costs, and when its work is queued.

# shellcheck source=tests/gpu/helpers.sh
source "$SOURCE/tests/gpu/helpers.sh"

# figure LABEL [ginc's arguments]: the first number on that line of --check.
figure() {
    ginc "${@:2}" --check | sed -n "s/^ *$1: *\([0-9.]*\).*/\1/p"
}

# Prints the launches and the graphs of GPU 0 in the second step of ./train.
count_second_step() {
    local steps
    for steps in 1 2; do
        rm -f trace
        EMULATED_TRACE=trace ./train --overwrite --stop_after=$steps >out 2>err || fail "$(cat err)"
        awk '$1 == 0 && $2 ~ /graph|launch/ { n += $3; graphs += $2 == "graph" } END { print n, graphs }' trace
    done | xargs | awk '{ print $3 - $1, $4 - $2 }'
}

test_check_counts_the_launches_that_the_emulator_sees() {
    needs_cuda
    echo '[MASK]' >>vocab.txt
    local case graphs options
    for case in 1:bert.gin 2:flash.gin 1:composed.gin 1:fnet.gin "2:gated.gin --gin.train.dtype=bf16" \
        "1:bert.gin --gin.train.task=@MaskedLM() --gin.train.dtype=bf16"; do
        graphs=${case%%:*}
        read -ra options <<<"${case#*:} --gin.train.num_microbatches=$graphs ${ON_ONE[*]}"
        emulated ginc "${options[@]}" 2>/dev/null
        same "$case: $(count_second_step)" "$case: $(figure launches "${options[@]}") $graphs"
    done
    options=(gpt2.gin "${ON_TWO[@]}" --gin.train.num_microbatches=2)
    emulated ginc "${options[@]}" 2>/dev/null
    same "$(count_second_step | cut -d ' ' -f 1)" "$(figure launches "${options[@]}")"
}

# Outside products and attention, a layer's bytes for each token and unit of width are, for BERT:
#     two norms    2 (2 + 4 read, 4 + 4 + 2 written)     their gradients    2 (4 + 4 read, 4 + 2 written)
#     GELU         4 (2 + 2)                             its gradient       4 (2 + 2 + 2)
#     the sums for the bias of q, k and v     3 (2)
# which is 106, and the rest is partial sums. GPT-2's norms write 4 fewer, and their gradients read 4
# more. An update reads a gradient twice, reads and writes a weight and two moments, and writes a copy.
test_base_models_keep_to_their_budgets() {
    needs_cuda
    awk 'BEGIN { print "text,label"; for (row = 0; row < 8; row++) { for (i = 0; i < 600; i++) printf "the "; print "," row % 2 } }' >full.csv
    local case model task rows length words
    for case in Bert:TextClassification:32:128:30522 Bert:TextClassification:32:13:30522 Gpt2:CausalLM:16:512:50257; do
        IFS=: read -r model task rows length words <<<"$case"
        printf '%s\n' "train.model = @$model()" "train.task = @$task()" "train.tokenizer = @WordPiece()" \
            "WordPiece.vocab_file = 'vocab.txt'" "train.train_data = 'full.csv'" "$model.vocab_size = $words" \
            "train.dtype = 'bfloat16'" train.{batch_size="$rows",max_length="$length"} "OneDevice.device = @Gpu()" >model.gin
        ginc model.gin --check >summary
        contains summary "in 1 CUDA graph"
        holds '.[0] > 12 * 22 and .[0] <= 400' <<<"$(figure launches model.gin)"
        holds '.[0] >= 33 and .[0] <= 34' <<<"$(sed -n 's/.* or \(.*\) bytes for each trained.*/\1/p' summary)"
        holds "(.[1] - .[0]) * 1048576 / 12 / (768 * $rows * $(sed -n 's/.* rows of \(.*\) tokens$/\1/p' summary)) | . >= 106 and . <= 120" \
            <<<"$(figure 'the rest' model.gin && figure 'the rest' model.gin --gin."$model".num_layers=24)"
    done
}

test_a_few_launches_update_all_weights() {
    needs_cuda
    local optimizer layers
    for optimizer in AdamW Lamb; do
        for layers in 2 8; do
            ginc bert.gin --emit=c "${ON_ONE[@]}" --gin.{train.optimizer="@$optimizer()",train.dtype=bf16,Bert.num_layers=$layers} 2>/dev/null >emitted.c
            sed -n '/^\/\* ==== update/,/^\/\* ==== init/p' emitted.c | grep -c batch_size
        done >counts
        holds '.[0] == .[1] and .[0] < 25' counts
    done
    sed -n '/^\/\* ==== forward/,/^\/\* ==== update/p' emitted.c >passes
    contains passes query_key_value.weight.bfloat16
    exits 1 "" grep -E 'bfloat16\([a-zA-Z_.]*(weight|bias)\)' passes
}

test_gradients_cross_during_the_backward_pass() {
    needs_cuda
    emulated ginc bert.gin "${ON_TWO[@]}" --gin.train.{num_steps=1,eval_data=None} 2>/dev/null
    EMULATED_TRACE=trace ./train >out 2>err
    awk '$1 == 0 && $2 ~ /graph|sum|wait/ { print $2 }' trace | uniq | xargs >order
    contains order "graph sum graph sum graph sum graph sum"
    holds ".[0] * 4 == $(ginc bert.gin --emit=c "${ON_TWO[@]}" | sed -n 's/.*\.gradient_bytes = \([0-9]*\).*/\1/p')" \
        <<<"$(awk '$1 == 0 && $2 == "sum" { floats += $3 } END { print floats }' trace)"
}

test_steps_go_on_while_a_checkpoint_is_written() {
    needs_cuda
    { cat bert.gin && printf '%s\n' train.{log_steps=1,num_steps=6,eval_data=None} Checkpoint.{every_steps=2,keep=2}; } >model.gin
    emulated train_into plain "${ON_ONE[@]}" 2>/dev/null
    HELD_UNTIL=$(grep -o '"step": *4' plain/metrics.jsonl) LD_PRELOAD=$BUILD/tests/gpu/libhold_rename.so \
        exits 0 "" ./plain.bin --model_dir=held
    same_weights plain held
    same "$(cd held/checkpoints && echo *)" "step-4 step-6"
    ./plain.bin --model_dir=stopped --stop_after=4 >out 2>err
    cmp {stopped,held}/checkpoints/step-4/optimizer.safetensors
    exits 0 "confirmed" ./plain.bin verify --model_dir=held
    needs strace
    exits 1 "step 2: " strace -f -qq -o calls -e trace=mkdir -e inject=mkdir:error=ENOSPC \
        -P full/checkpoints/step-2.partial ./plain.bin --model_dir=full
    contains err "No space left"
}

# plant FILE OLD NEW [SOURCE]: trains with one fault in a file of the GPU's runtime. A header's fault
# needs the SOURCE that includes it.
plant() {
    local folder=devices/cuda text changed=${1##*/}
    [[ -z ${4:-} ]] || changed=$folder/$1
    rm -rf planted
    mkdir -p planted/$folder/kernels
    cp "$SOURCE/runtime/$folder/${4:-$1}" planted
    text=$(<"$SOURCE/runtime/$folder/$1")
    contains "$SOURCE/runtime/$folder/$1" "$2"
    echo "${text/"$2"/"$3"}" >"planted/$changed"
    "$BUILD/tests/gpu/compile" -D_GNU_SOURCE -I"$SOURCE/runtime"{,/include} -c -o faulty.o "planted/$(basename "${4:-$1}")"
    EMULATED_OBJECTS=faulty.o emulated ginc model.gin -o faulty "${ON_ONE[@]}"
    ./faulty --model_dir=gpu --overwrite >/dev/null 2>err
}

test_planted_faults_in_flash_attention_are_caught() {
    needs_cuda
    cp flash.gin model.gin
    train_into cpu
    plant kernels/fragments.cuh 'a(i % 2, 2 * k + i / 2, 0)' 'a(i / 2, 2 * k + i % 2, 0)' kernels/flash_attention.cu
    exits 1 "false" is_close cpu gpu 1e-4
    exits 134 "" plant kernels/flash_attention.cu 'wait_for_copies();' ''
    contains err "a thread must wait for its copies"
}

test_planted_faults_in_the_step_are_caught() {
    needs_cuda
    cp gpt2.gin model.gin
    train_into cpu
    plant graphs.c 'a->part.slot == b->part.slot' true # the gradient's address goes stale
    exits 1 "false" is_close cpu gpu
    plant transfers.c '? 0xFF : 0,' '? 0xFF : 0x3F,'
    exits 1 "false" is_close cpu gpu
    exits 134 "" plant product.c '(int64_t)view.stride)' '(int64_t)view.rows)'
    contains err "a leading dimension must be"
}

# For sm_80 and sm_90: the runtime's heaviest kernels, and the loops of two base models.
test_no_hot_kernel_spills_its_registers() {
    needs_cuda
    local kernel model
    for kernel in flash_attention word_scores; do
        "$(real_nvcc)" -std=c++17 -O2 -Xptxas=-v -gencode={arch=compute_80\,code=sm_80,arch=compute_90\,code=sm_90} \
            -I"$SOURCE/runtime"{,/include} -c "$SOURCE/runtime/devices/cuda/kernels/$kernel.cu"
    done 2>report
    for model in bert:Bert gpt2:Gpt2; do
        NVCC_APPEND_FLAGS=-Xptxas=-v ginc "${model%:*}.gin" "${ON_ONE[@]}" --gin.train.dtype=bfloat16 \
            --gin."${model#*:}".{hidden_size=768,num_heads=12,intermediate_size=3072}
    done 2>>report
    contains report grad_by_keys score_words gelu
    holds 'length > 100 and max <= 16' <<<"$(grep -oE '[0-9]+ bytes (spill|stack)' report | cut -d ' ' -f 1)"
}
