# shellcheck shell=bash
# Dropout and clipping are on, and the runs are longer than an embedding row may wait for its update.

test_threads_do_not_change_the_weights() { # sanitized
    use_all_cores
    make_experiment
    train_into first --gin.train.{num_microbatches=3,batch_size=40,num_steps=40}
    for threads in 1 2 5; do
        ./first.bin --model_dir="run$threads" --threads="$threads" >/dev/null 2>&1
        same_weights first "run$threads"
    done
}

test_optimization_does_not_change_the_weights() {
    optimize
    make_experiment
    train_into fused --gin.train.num_microbatches=2
    train_into op_by_op --gin.train.num_microbatches=2 -O0
    same_weights fused op_by_op
}

test_the_instruction_set_does_not_change_the_weights() {
    optimize
    make_experiment
    train_into best
    train_into generic --march=generic
    same_weights best generic
    if grep -qw avx2 /proc/cpuinfo; then
        train_into avx2 --march=x86-64-v3
        same_weights best avx2
    fi
}

test_the_c_compiler_does_not_change_the_weights() {
    needs_plain_build
    needs gcc
    needs clang
    make_experiment
    CC=gcc train_into gcc
    CC=clang train_into clang
    contains clang/manifest.json Clang
    same_weights gcc clang
}

test_evaluation_does_not_change_the_weights_but_the_seed_does() {
    make_experiment
    train_into often --gin.Evaluation.every_steps=1 --gin.train.eval_batch_size=7
    train_into never --gin.train.eval_data=None
    same_weights often never
    same "$(./often.bin predict test.csv --model_dir=often)" "$(./never.bin predict test.csv --model_dir=never)"
    train_into other --gin.train.seed=1
    exits 1 "" same_weights often other
}

test_openblas_gives_its_own_bits_on_any_thread_count() { # sanitized
    use_all_cores
    make_experiment
    ginc model.gin --gin.Cpu.gemm=openblas --check >/dev/null || skip "built without OpenBLAS"
    train_into two --gin.Cpu.gemm=OpenBLAS
    ./two.bin --model_dir=one --threads=1 >/dev/null 2>&1
    same_weights one two
    contains two/manifest.json '"gemm_library": "OpenBLAS 0.'
}

# The same on every machine and from any build of ginc. A change to the arithmetic changes it.
test_a_known_run_has_a_known_fingerprint() {
    make_experiment
    train_into run
    same "$(sha256sum <run/export/model.safetensors | cut -c1-16)" c99d474545244d70
}

test_every_build_of_the_kernels_agrees() {
    "$BUILD/tests/kernel_fingerprints_generic" >wanted
    same "$(wc -l <wanted)" 22
    "$BUILD/tests/kernel_fingerprints_16_lanes" | diff wanted -
    for level in avx2:x86-64-v3 avx512vl:x86-64-v4 asimd:armv8-a; do
        if grep -qw "${level%:*}" /proc/cpuinfo; then
            "$BUILD/tests/kernel_fingerprints_${level#*:}" | diff wanted -
        fi
    done
}

test_the_neon_kernels_agree_under_emulation() {
    needs_plain_build
    needs aarch64-linux-gnu-gcc
    needs qemu-aarch64
    mapfile -t kernels < <(find "$SOURCE/runtime/kernels" -name '*.c' ! -name '*_openblas.c' ! -name '*_onednn.c')
    local built=$BUILD/aarch64/lib/ginc/libginc_kernels_armv8-a.a
    [[ ! -e $built ]] || kernels=("$built")
    aarch64-linux-gnu-gcc -O2 -Wall -Wextra -Wno-missing-field-initializers -Werror \
        -ffp-contract=off -static -I"$SOURCE"/runtime{,/include} \
        "$SOURCE/tests/unit/kernel_fingerprints.c" "${kernels[@]}" -lm -o neon
    diff <(qemu-aarch64 neon) <("$BUILD/tests/kernel_fingerprints_generic")
}
