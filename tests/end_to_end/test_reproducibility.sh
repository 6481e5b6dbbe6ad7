# shellcheck shell=bash
# Three models, 1,000 steps each, with dropout and clipping. Every way of building one must end with
# the fingerprint below. It changes only with the arithmetic, and published runs then stop verifying.
declare -A KNOWN=([bert]=f1d26c39893fc1b5 [fnet]=1f481eae54561851 [gpt2]=8840d6c386585e76)

# No size is a multiple of a vector's. The clipping is tight enough to act on most steps.
make_models() {
    optimize
    make_experiment
    sed -i '/^Bert:/,$d; /model = /d' model.gin
    printf 'train.%s\n' 'num_steps = 1000' 'batch_size = 3' 'max_length = 10' 'eval_data = None' \
        'max_grad_norm = 0.05' >>model.gin
    local name
    for name in Bert FNet Gpt2; do
        printf '%s\n' "include 'model.gin'" "train.model = @$name()" "$name.num_layers = 2" \
            "$name.hidden_size = 18" "$name.num_heads = 2" "$name.intermediate_size = 21" \
            "$name.max_positions = 10" "$name.dropout = 0.1" >"${name,,}.gin"
    done
    echo "train.task = @CausalLM()" >>gpt2.gin
}

ends_as_known() {
    same "$1 $(sha256sum <"runs/$1/export/model.safetensors" | cut -c1-16)" "$1 ${KNOWN[$1]}"
    same "$(jq -r .fingerprint out)" "${KNOWN[$1]}"
}

# all_agree COMMAND...: ginc and its options, with --run or --jit. Each test gets one core.
all_agree() {
    local model
    for model in bert fnet gpt2; do
        exits 0 "" "$@" $model.gin -- --overwrite --threads=1
        ends_as_known $model
    done
}

# agrees_slowly MODEL PROGRAM...: a slow build takes only the first and last 50 steps of a run that a
# fast one made, except with --all.
agrees_slowly() {
    local model=$1
    shift
    if runs_all; then
        exits 0 "" "$@" --threads=1
    else
        exits 0 "" ginc "$model.gin" --gin.Checkpoint.{every_steps=50,keep=20} --run -- --threads=1
        exits 0 "step 50: confirmed" "$@" verify --to=50 --threads=1
        exits 0 "step 1000: confirmed the export" "$@" verify --from=950 --threads=1
    fi
    ends_as_known "$model"
}

test_three_runs_have_known_fingerprints() {
    make_models
    all_agree ginc --run
    needs_plain_build
    for change in Bert.dropout=0 train.max_grad_norm=None; do
        exits 0 "" ginc bert.gin "--gin.$change" --run -- --overwrite --threads=1
        lacks out "${KNOWN[bert]}"
    done
}

test_clang_agrees() {
    needs_plain_build
    needs clang
    make_models
    CC=clang all_agree ginc --run
    contains runs/gpt2/manifest.json Clang
}

test_op_by_op_agrees() {
    needs_plain_build
    make_models
    all_agree ginc --run -O0
}

# The best level is the default, and so has been run.
test_each_lower_instruction_set_agrees() {
    needs_plain_build
    make_models
    all_agree ginc --run --march=generic
    if grep -qw avx512vl /proc/cpuinfo; then
        all_agree ginc --run --march=x86-64-v3
    fi
}

# AVX-512's width, in plain C, in place of the generic kernels.
test_sixteen_lanes_agree() {
    needs_plain_build
    make_models
    mkdir wide
    cp -r "$BUILD"/{ginc,lib,include} wide
    cp "$BUILD/tests/libginc_kernels_16_lanes.a" wide/lib/ginc/libginc_kernels_generic.a
    for model in bert fnet gpt2; do
        wide/ginc $model.gin --march=generic
        agrees_slowly $model ./train
    done
}

test_llvm_14_agrees() {
    needs_plain_build
    needs_llvm 14
    make_models
    all_agree ginc --jit
    contains runs/gpt2/manifest.json "JIT, libLLVM-14"
}

test_llvm_19_agrees() {
    needs_plain_build
    needs_llvm 19
    make_models
    all_agree ginc --jit
    contains runs/gpt2/manifest.json "JIT, libLLVM.so.19"
}

# ginc itself, its runtime and the program are all Arm code.
test_arm_agrees_under_emulation() {
    needs_plain_build
    needs qemu-aarch64
    [[ -x $BUILD/aarch64/ginc ]] || skip "there is no build for Arm; ./dev test makes one"
    make_models
    local root model
    root=$(sed -n 's/^GINC_ARM_ROOT:.*=//p' "$BUILD/aarch64/CMakeCache.txt")
    ln -s "$root/usr/lib/aarch64-linux-gnu" arm
    local emulated=(qemu-aarch64 -L /usr/aarch64-linux-gnu -E LD_LIBRARY_PATH=arm)
    for model in bert fnet gpt2; do
        CC="aarch64-linux-gnu-gcc -Larm" "${emulated[@]}" "$BUILD/aarch64/ginc" $model.gin
        exits 0 "" "${emulated[@]}" ./train --help
        contains out "for armv8-a"
        agrees_slowly $model "${emulated[@]}" ./train
    done
}
