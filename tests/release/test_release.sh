# shellcheck shell=bash
# What a release left in its users' hands must keep working: its emitted C, the config.gin of its
# runs, and its stopped runs. make.sh recorded them, each with what the release itself went on to give.

# shellcheck source=/dev/null
source "$SOURCE/tests/release/experiments.sh"

# gives_the_record EXPERIMENT PROGRAM: later versions may print more fields, but no fewer. Fingerprints
# are exact. Metrics pass through the system's libm, as do all of an emulated GPU's numbers.
gives_the_record() {
    local tolerance=1e-6 pinned=.
    [[ $1 != gpu ]] || tolerance=1e-4 pinned='del(.fingerprint, .export)'
    finish_run "$1" "$2" >found.jsonl
    same "$(wc -l <found.jsonl)" "$(wc -l <expected.jsonl)"
    jq -nc --slurpfile found found.jsonl --slurpfile expected expected.jsonl "
        \$expected | map($pinned) | paths(type | IN(\"array\", \"object\") | not) as \$path
        | {\$path, expected: getpath(\$path), found: (\$found | getpath(\$path))}
        | select(if [.expected, .found] | all(type == \"number\")
            then (.found - .expected | fabs) > $tolerance * (1 + (.expected | fabs))
            else .found != .expected end)" >"$2.differences"
    is_empty "$2.differences"
    rm -r run
}

# Compiles config.gin as `today`, and the release's C as `released`, by the commands that ginc shows.
build_both() {
    exits 0 "" ginc config.gin --march=generic --verbose
    mv train today
    gunzip train.c.gz
    sed '0,/this builds the same program/d' err | sh -e
    mv train released
}

still_works() {
    local fixtures program
    for fixtures in "$SOURCE"/tests/release/*/"$1"; do
        mkdir here && cd here || return
        cp -r "$SOURCE"/tests/release/inputs/* "$fixtures"/* "$fixtures/../pretrained" .
        with_compilers "$1" build_both
        for program in released today; do
            gives_the_record "$1" $program
            tar -xf stopped.tar.gz
            gives_the_record "$1" $program
            contains said "resuming from the checkpoint of step 5"
        done
        cd .. && rm -r here
    done
}

test_bert_still_works() { # sanitized
    use_all_cores
    still_works bert
}

test_fnet_still_works() { # sanitized
    still_works fnet
}

test_gpt2_still_works() { # sanitized
    still_works gpt2
}

test_a_composed_model_still_works() { # sanitized
    still_works composed
}

test_lora_still_works() { # sanitized
    still_works lora
}

test_mpi_still_works() { # sanitized
    needs_mpi
    still_works mpi
}

test_a_gpu_program_still_works() {
    needs_emulator
    still_works gpu
}
