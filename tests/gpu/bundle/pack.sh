# shellcheck shell=bash
# Run through tests/end_to_end/run.sh, for its data. Leaves gpu-bundle.tar.gz in the build folder.

# shellcheck source=tests/gpu/helpers.sh
source "$SOURCE/tests/gpu/helpers.sh"

# for_both NAME [ginc's arguments]: for a GPU, and for the emulator, which a dry run uses.
for_both() {
    ginc "${@:2}" --march="$MARCH" -o "programs/$1.gpu" &
    CUDACXX=$BUILD/tests/gpu/compile CC=$BUILD/tests/gpu/compile \
        ginc "${@:2}" --march="$MARCH" -o "programs/$1.emulated"
    wait $!
}

# add_check NAME DEVICE_BINDINGS [ginc's arguments]
add_check() {
    local -a device
    read -ra device <<<"$2"
    ginc "${@:3}" --no_cuda --march="$MARCH" -o "programs/$1.cpu"
    for_both "$1" "${@:3}" "${device[@]}"
}

# add_timing takes a row of workloads.tsv. It compiles that at full size, and at a dry run's.
add_timing() {
    local name=$1 model=$2 length=${6/short/128} task=TextClassification words=30522
    [[ $model == Bert ]] || task=CausalLM words=50257
    { printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' && seq -f 'w%g' 4 $((words - 1)); } >words.txt
    printf '%s\n' text,label w4,0 w5,1 >rows.csv # for its labels; run.py writes the real rows
    printf '%s\n' "train.model = @$model()" "train.task = @$task()" "train.tokenizer = @WordPiece()" \
        "WordPiece.vocab_file = 'words.txt'" "train.train_data = 'rows.csv'" "train.dtype = '$8'" \
        "$model".{num_layers="$3",hidden_size="$4",intermediate_size=$((4 * $4)),dropout="$7"} \
        "$model.max_positions = $((length > 512 ? length : 512))" "train.schedule = @Constant()" >timed.gin
    ginc timed.gin --gin.train.{batch_size="$5",max_length="$length",num_steps=120,log_steps=20} \
        --gin.OneDevice.device='@Gpu()' --march="$MARCH" -o "programs/timed_$name.gpu"
    ginc timed.gin --gin.train.{batch_size=2,max_length=16,num_steps=6,log_steps=1} --no_cuda \
        --gin."$model".{num_layers=1,hidden_size=48,intermediate_size=192} --march="$MARCH" \
        -o "programs/timed_$name.cpu"
    rm timed.gin words.txt rows.csv
}

# All but the C and C++ libraries, and CUDA's.
add_libraries() {
    ldd programs/* | awk '$2 == "=>" { print $3 }' | sort -u |
        grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cublas.*|nccl)\.so' | xargs cp -t lib
}

pack_bundle() {
    local one='--gin.OneDevice.device=@Gpu()' model workload
    MARCH=$([[ $(uname -m) == x86_64 ]] && echo x86-64-v3 || echo armv8-a)
    mkdir -p gpu-bundle/{programs,lib}
    cd gpu-bundle || return
    make_gpu_experiments
    for model in bert fnet gpt2 composed gated flash; do
        add_check $model "$one" $model.gin
    done
    add_check mirrored '--gin.train.strategy=mirrored --gin.Mirrored.num_gpus=2' gpt2.gin
    add_check float16 "$one" bert.gin --gin.{train.dtype=float16,train.learning_rate=0.3,AdamW.epsilon=1}
    add_check bfloat16 "$one" gpt2.gin --gin.{train.dtype=bfloat16,train.learning_rate=0.3,AdamW.epsilon=1}
    add_check tf32 "$one" bert.gin --gin.{train.dtype=tf32,train.learning_rate=0.3,AdamW.epsilon=1}
    cp "$SOURCE"/tests/gpu/bundle/{*.py,workloads.tsv} .
    while read -ra workload; do
        add_timing "${workload[@]}"
    done < <(tail -n +2 workloads.tsv)
    rm ./*.gin vocab.txt
    cp "$BUILD/tests/gpu/test_gpu_kernels" programs/kernels.gpu
    cp "$BUILD/tests/gpu/test_emulated_kernels" programs/kernels.emulated
    cp "$BUILD/tests/compare_weights" programs/
    add_libraries
    tar -C .. -czf "$BUILD/gpu-bundle.tar.gz" gpu-bundle
    du -h "$BUILD/gpu-bundle.tar.gz"
}
