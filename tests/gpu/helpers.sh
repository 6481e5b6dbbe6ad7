# shellcheck shell=bash disable=SC2034 # the tests read the variables
# What the tests of GPU programs share.

needs_cuda() {
    needs_emulator
    make_gpu_experiments
}

# long_rows.csv joins up to 25 rows of train.csv, so that its batches fall in many buckets.
make_gpu_experiments() {
    make_experiment
    cp "$SOURCE"/tests/gpu/experiments/*.gin .
    make_rows 600 3 | awk -F , 'NR == 1 { print; next } { text = text $1 " " }
        ++joined > rows * 7 % 25 { print text "," $2; text = ""; joined = 0; rows++ }' >long_rows.csv
}

ON_ONE=(--gin.OneDevice.device=@Gpu\(\))
ON_TWO=(--gin.train.strategy=mirrored --gin.Mirrored.num_gpus=2)

difference() {
    "$BUILD/tests/compare_weights" "$1/export/model.safetensors" "$2/export/model.safetensors"
}

# is_close A B [TOLERANCE]: the weights, and every logged figure.
is_close() {
    holds ".[0] <= ${3:-1e-4}" <<<"$(difference "$1" "$2")" &&
        holds "map(del(.time) | [.. | numbers]) | (length / 2) as \$n | [.[:\$n], .[\$n:]]
            | map(flatten) | transpose
            | all((.[0] - .[1] | fabs) <= ${3:-1e-4} * (1 + (.[0] | fabs)))" \
            "$1/metrics.jsonl" "$2/metrics.jsonl"
}

real_nvcc() {
    sed -n 's/#define GINC_NVCC "\(.*\)"/\1/p' "$BUILD/compiler/support/build_config.h"
}
