# shellcheck shell=bash
# Cpu.gemm = 'bfloat16' and 'onednn'. tests/parity compares their gradients with PyTorch's.

use_gemm() {
    printf '%s\n' "train.dtype = 'bfloat16'" "Cpu.gemm = '$1'" >>model.gin
}

needs_onednn() {
    ginc model.gin --gin.{Cpu.gemm=onednn,train.dtype=bfloat16} --check >/dev/null || skip "built without oneDNN"
}

test_bfloat16_learns_and_has_a_known_fingerprint() { # sanitized
    use_all_cores
    make_experiment
    use_gemm bfloat16
    train_into run --gin.train.num_steps=120
    holds '.[0].eval_accuracy == 1' run.json
    same "$(sha256sum <run/export/model.safetensors | cut -c1-16)" bee4a6c305580948
}

test_bfloat16_gives_the_same_bits_however_it_runs() {
    optimize
    make_experiment
    use_gemm bfloat16
    printf '%s\n' "train.num_steps = 8" "train.num_microbatches = 2" >>model.gin
    train_into plain
    local options
    for options in -O0 --march=generic --gin.train.recompute=True; do
        rm -rf other
        train_into other $options
        same_weights plain other
    done
    ./plain.bin --model_dir=parts --stop_after=3 --threads=3 >out 2>err
    ./plain.bin --model_dir=parts >parts.json 2>err
    same_weights plain parts
    exits 0 "" ./plain.bin verify --model_dir=parts
    ginc model.gin --gin.Cpu.gemm=ginc -o rounded
    exits 1 "the run had Cpu.gemm = 'bfloat16', and this program has 'ginc'" ./rounded verify --model_dir=parts
    ./rounded --model_dir=moved --stop_after=3 >out 2>err
    exits 0 "the run had Cpu.gemm = 'ginc'" ./plain.bin --model_dir=moved
    needs_llvm
    ginc model.gin --jit -- --model_dir=jit >jit.json 2>err
    same_weights plain jit
    needs_mpi
    allow_ranks
    ginc model.gin --gin.train.strategy=multi_worker_mirrored -o ranked
    on 2 ./ranked ranks
    same_weights plain ranks
}

test_onednn_learns_and_gives_its_own_bits_on_any_thread_count() {
    use_all_cores
    make_experiment
    needs_onednn
    use_gemm onednn
    echo "train.num_steps = 120" >>model.gin
    train_into two
    holds '.[0].eval_accuracy == 1' two.json
    ./two.bin --model_dir=one --threads=1 >one.json 2>err
    same_weights one two
    holds '.[0].gemm_library | test("^oneDNN [23]([.][0-9]+){2}, cpu_isa_.")' two/manifest.json
    exits 1 "oneDNN has no static library" ginc model.gin --static
    needs_llvm
    ginc model.gin --jit -- --model_dir=jit >jit.json 2>err
    same_weights two jit
}

# Each part of a model must take 16-bit tensors, or be given floats.
test_every_example_stays_near_float32() {
    prepare_examples
    local example count=0 short=(--gin.train.{num_steps=2,batch_size=4,optimizer=sgd,learning_rate=0.05,eval_data=None})
    apart() {
        "$BUILD/tests/compare_weights" {wide,"$1"}/export/model.safetensors
    }
    for example in "${EXAMPLES[@]}"; do
        ! grep -q 'runs/' "$example" || continue # it starts from another's run
        runs_all || ((count++ % 4 == 0)) || continue
        rm -rf start wide narrow
        exits 0 "" ginc "$example" "${short[@]}" --gin.train.num_steps=0 --run -- --model_dir=start
        exits 0 "" ginc "$example" "${short[@]}" --run -- --model_dir=wide
        exits 0 "" ginc "$example" "${short[@]}" --gin.{train.dtype,Cpu.gemm}=bfloat16 --run -- --model_dir=narrow
        holds '.[0] > 0 and .[0] < 0.05 * .[1]' <(apart narrow && apart start)
    done
}

test_activations_take_less_memory() {
    printf '%s\n' "train.model = @Bert()" "train.task = @TextClassification()" "train.batch_size = 256" \
        "TextClassification.labels = ['no', 'yes']" "Bert.hidden_size = 256" "Bert.num_heads = 4" >model.gin
    planned() {
        ginc model.gin --check | awk '$1 == "memory:" { print int($2) }'
    }
    local wide
    wide=$(planned)
    use_gemm bfloat16
    (($(planned) * 4 < wide * 3)) || fail "$(planned) MiB, and $wide in float32"
}

test_another_type_is_refused() {
    make_experiment
    exits 1 "set train.dtype = 'bfloat16'" ginc model.gin --gin.Cpu.gemm=bfloat16
    exits 1 "multiplies in bfloat16" ginc model.gin --gin.{Cpu.gemm=bfloat16,train.dtype=float16}
}

test_check_names_what_is_faster_on_this_cpu() {
    make_experiment
    ginc model.gin --check >float32
    use_gemm bfloat16
    ginc model.gin --check >bfloat16
    if grep -qw amx_bf16 /proc/cpuinfo; then
        contains float32 "faster here: Cpu.gemm = 'onednn', with train.dtype = 'bfloat16'"
    elif grep -qw avx512_bf16 /proc/cpuinfo && grep -q AuthenticAMD /proc/cpuinfo; then
        contains float32 "faster here: Cpu.gemm = 'bfloat16', with train.dtype = 'bfloat16'"
        lacks bfloat16 "faster here"
    else
        lacks float32 "faster here"
        contains bfloat16 "faster here: float32"
    fi
}
