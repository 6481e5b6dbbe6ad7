# shellcheck shell=bash
# What make.sh records of a release and what the tests then do again, so that the two cannot differ.

# with_compilers EXPERIMENT COMMAND...: a GPU's program is built for the emulator.
with_compilers() {
    if [[ $1 == gpu ]]; then emulated "${@:2}"; else "${@:2}"; fi
}

# run_program EXPERIMENT PROGRAM [its options]
run_program() {
    local launcher=()
    [[ $1 != mpi ]] || launcher=(timeout 120 mpirun -n 2)
    exits 0 "" "${launcher[@]}" "./$2" "${@:3}"
}

# finish_run EXPERIMENT PROGRAM: trains into run/, and prints the log, the results and the model's
# answers as JSON lines. The run's own messages are left in `said`.
finish_run() {
    local -A rows=([bert]=pairs.csv [fnet]=prompts.txt [gpt2]=prompts.txt [composed]=scores.csv
        [lora]=squad.json [mpi]=tags.conll [gpu]=texts.csv)
    run_program "$1" "$2"
    mv err said
    jq -c 'del(.time)' run/metrics.jsonl
    cat out
    sha256sum <run/export/model.safetensors | jq -Rc '{export: .[:16]}'
    "./$2" eval
    "./$2" predict "${rows[$1]}"
    [[ $1 != gpt2 ]] || "./$2" generate 'the film' --max_new_tokens=6 --top_k=5 | jq -Rsc '{generated: .}'
}
