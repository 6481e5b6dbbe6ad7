#!/usr/bin/env bash
# Usage: sweep.sh TEXT VOCABULARY TRAIN TEST [ginc's options]
# Pre-trains a small FNet with each mixer on TEXT, fine-tunes it on TRAIN, and prints a table of the
# accuracy on TEST and the time of each step. It works in the current folder, and needs ginc and jq.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
text=$1 vocabulary=$2 train=$3 test=$4
shift 4

step_ms() {
    jq -s 'map(select(.loss)) | (.[-1].time - .[0].time) / (.[-1].step - .[0].step) * 1e4 | round / 10' "$1/metrics.jsonl"
}

# try NAME [the bindings that choose the mixer]
try() {
    local name=$1 accuracy
    shift
    ginc "$here/pretrain.gin" --gin.train.train_data="$text" --gin.WordPiece.vocab_file="$vocabulary" \
        --gin.train.model_dir="runs/$name/pretrain" "$@" --run >/dev/null
    accuracy=$(ginc "$here/then_classify.gin" --gin.train.{train_data="$train",eval_data="$test"} \
        --gin.train.{init_checkpoint="runs/$name/pretrain",model_dir="runs/$name/classify"} "$@" --run |
        jq .eval_accuracy)
    LC_ALL=C printf '| %s | %.2f | %.1f | %.3f | %.1f |\n' "$name" \
        "$(jq -s '.[-1].loss' "runs/$name/pretrain/metrics.jsonl")" "$(step_ms "runs/$name/pretrain")" \
        "$accuracy" "$(step_ms "runs/$name/classify")"
}

echo "| Mixer | Pre-training loss | ms a step | Accuracy | ms a step |"
echo "|---|--:|--:|--:|--:|"
for mixer in Attention Fourier LinearMixing RandomMixing; do
    try $mixer "--gin.FNet.mixing=@$mixer()" "$@"
done
try Hybrid --gin.FNet.num_attention_layers=2 "$@"
try FractionalFourier '--gin.FNet.mixing=@FractionalFourier()' --gin.FractionalFourier.order=0.9 "$@"
try LearnedOrder '--gin.FNet.mixing=@FractionalFourier()' --gin.FractionalFourier.{order=0.9,trainable=True} "$@"
try None --gin.FNet.mixing=None "$@"
