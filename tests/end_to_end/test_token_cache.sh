# shellcheck shell=bash

test_a_large_corpus_is_cached_by_its_content() {
    needs_plain_build
    make_experiment
    export XDG_CACHE_HOME=$PWD/cache
    echo '[MASK]' >>vocab.txt
    make_rows 300000 3 | tail -n +2 >large.txt
    ginc model.gin --gin.train.{task=masked_lm,train_data=large.txt,eval_data=None,num_steps=3}
    ./train --model_dir=one --threads=1 >/dev/null 2>&1 &
    ./train --model_dir=three --threads=3 >/dev/null 2>&1
    wait $!
    exits 0 "large.txt: 300000 rows" ./train --model_dir=cached
    lacks err tokenising
    same_weights one three
    same_weights one cached
    truncate -s 1000 cache/ginc/examples/*
    exits 0 tokenising ./train --model_dir=mended
    same_weights one mended
    echo "one more" >>large.txt
    exits 0 "large.txt: 300001 rows" ./train --model_dir=changed
}

# Just over the size from which a file is cached. Long rows are cut, so the entry is small.
make_large_experiment() {
    make_experiment
    export XDG_CACHE_HOME=$PWD/cache
    awk 'BEGIN { for (long = "the plot "; length(long) < 2 ^ 19;) long = long long }
        NR == 1 { print } NR > 1 && NR <= 17 { sub(/,/, " " long ","); print }' train.csv >large.csv
    printf '%s\n' "train.train_data = 'large.csv'" "train.eval_data = None" "train.num_steps = 2" >>model.gin
}

flip_bit() {
    local byte
    byte=$(od -An -tu1 -j $(($2 / 8)) -N 1 "$1")
    printf '%b' "\\$(printf %03o $((byte ^ (1 << $2 % 8))))" | dd of="$1" bs=1 seek=$(($2 / 8)) conv=notrunc status=none
}

test_no_flipped_bit_changes_the_weights() {
    make_large_experiment
    train_into sound
    local entry=(cache/ginc/examples/*) bits bit stride=1201
    cp "${entry[0]}" sound.entry
    bits=$((8 * $(wc -c <sound.entry)))
    # Each bit costs a reading of the large file, which the sanitizers make slow.
    ! runs_all || stride=$((${GINC_SANITIZE:-0} ? 311 : 31))
    for bit in $(seq 0 $stride $bits) $((bits - 33)) $((bits - 1)); do
        flip_bit "${entry[0]}" $((bit % bits))
        exits 0 "are damaged, and will be made again" ./sound.bin --model_dir=mended --overwrite
        same_weights sound mended
        cmp "${entry[0]}" sound.entry
    done
}

test_data_that_changes_while_it_is_read_is_not_cached() { # sanitized
    make_large_experiment
    train_into sound
    local entry=(cache/ginc/examples/*) lock
    mv "${entry[0]}" sound.entry
    cp large.csv whole.csv
    # The program has hashed the file by the time that it waits for the entry's lock.
    exec {lock}>"${entry[0]}.lock"
    flock "$lock"
    ./sound.bin --model_dir=cut >out 2>said {lock}>&- &
    until grep -qs "waiting for another process" said; do sleep 0.05; done
    head -5 whole.csv >large.csv
    exec {lock}>&-
    ! wait $! || fail "it trained on the wrong rows"
    contains said "'large.csv' changed while it was being read"
    [[ -z $(ls cache/ginc/examples) ]]

    cp whole.csv large.csv
    exits 0 "large.csv: 16 rows" ./sound.bin --model_dir=again
    same_weights sound again
}

test_check_and_the_program_share_one_entry() {
    make_large_experiment
    exits 0 tokenising ginc model.gin --check
    exits 0 "" ginc model.gin --run
    lacks err tokenising
    same "$(find cache/ginc/examples -type f | wc -l)" 1
}

test_the_least_recently_used_entries_go_first() {
    make_large_experiment
    local length
    for length in 14 15 14; do
        exits 0 "" ginc model.gin --check --gin.train.max_length=$length
    done
    GINC_CACHE_GB=$(($(cat cache/ginc/examples/* | wc -c) + 500))e-9 \
        exits 0 tokenising ginc model.gin --check --gin.train.max_length=16
    exits 0 "" ginc model.gin --check --gin.train.max_length=14
    lacks err tokenising
    exits 0 tokenising ginc model.gin --check --gin.train.max_length=15
    GINC_CACHE_GB=lots exits 1 "GINC_CACHE_GB must be a number" ginc model.gin --check
}

test_the_cache_needs_no_unnamed_file() {
    needs_plain_build
    needs strace
    make_large_experiment
    ginc model.gin
    strace -f -e trace=%file -o calls ./train >out 2>err
    grep -qE 'rename.*/ginc/examples/[0-9a-f]{64}"' calls
    lacks calls O_TMPFILE
}
