# shellcheck shell=bash
# Run through tests/end_to_end/run.sh, for its data. Leaves gpu-bundle.tar.gz in the build folder.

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

# add_timing NAME MODEL TASK WORDS ROWS LENGTH, at full size and at that of a dry run.
add_timing() {
    { printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' && seq -f 'w%g' $(($4 - 4)); } >words.txt
    printf '%s\n' "train.model = @$2()" "train.task = @$3()" "train.tokenizer = @WordPiece()" \
        "WordPiece.vocab_file = 'words.txt'" "train.train_data = '$1.csv'" "$2.max_positions = $6" \
        "train.dtype = 'bfloat16'" "train.schedule = @Constant()" >timed.gin
    awk -v words="$4" -v size="$6" 'BEGIN {
        print "text,label"
        for (row = 0; row < 256; row++) {
            for (i = 0; i < size; i++) printf "w%d ", 1 + int(rand() * (words - 4))
            print "," row % 2
        }
    }' >"$1.csv"
    ginc timed.gin --gin.train.{batch_size="$5",max_length="$6",num_steps=120,log_steps=20} \
        --gin.OneDevice.device='@Gpu()' --march="$MARCH" -o "programs/$1.gpu"
    ginc timed.gin --gin.train.{batch_size=2,max_length=16,num_steps=6,log_steps=1} --no_cuda \
        --gin."$2".{num_layers=1,hidden_size=32,num_heads=2} --march="$MARCH" -o "programs/$1.cpu"
    rm timed.gin words.txt
}

# All but the C and C++ libraries, and CUDA's.
add_libraries() {
    ldd programs/* | awk '$2 == "=>" { print $3 }' | sort -u |
        grep -vE '/lib(c|m|dl|rt|pthread|stdc\+\+|gcc_s|cublas.*|nccl)\.so' | xargs cp -t lib
}

pack_bundle() {
    local one='--gin.OneDevice.device=@Gpu()' model
    MARCH=$([[ $(uname -m) == x86_64 ]] && echo x86-64-v3 || echo armv8-a)
    mkdir -p gpu-bundle/{programs,lib}
    cd gpu-bundle || return
    make_experiment
    cp "$SOURCE"/tests/gpu/experiments/*.gin .
    for model in bert fnet gpt2 composed; do
        add_check $model "$one" $model.gin
    done
    add_check mirrored '--gin.train.strategy=mirrored --gin.Mirrored.num_gpus=2' gpt2.gin
    add_check float16 "$one" bert.gin --gin.{train.dtype=float16,train.learning_rate=0.3,AdamW.epsilon=1}
    add_check bfloat16 "$one" gpt2.gin --gin.{train.dtype=bfloat16,train.learning_rate=0.3,AdamW.epsilon=1}
    add_timing bert_base Bert TextClassification 30522 32 128
    add_timing gpt2_small Gpt2 CausalLM 50257 8 1024
    rm ./*.gin vocab.txt
    cp "$BUILD/tests/gpu/test_gpu_kernels" programs/kernels.gpu
    cp "$BUILD/tests/gpu/test_emulated_kernels" programs/kernels.emulated
    cp "$BUILD/tests/compare_weights" programs/
    cp "$SOURCE/tests/gpu/bundle/run.py" .
    add_libraries
    tar -C .. -czf "$BUILD/gpu-bundle.tar.gz" gpu-bundle
    du -h "$BUILD/gpu-bundle.tar.gz"
}
