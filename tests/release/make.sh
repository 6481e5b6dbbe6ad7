#!/usr/bin/env bash
# Usage: make.sh CHECKOUT. Records, in a folder named for its commit, what a release makes of the
# experiments in inputs/. In the checkout, './dev cuda && ./dev test' must have built the release.
set -euo pipefail
here=$(realpath "$(dirname "${BASH_SOURCE[0]}")")
# shellcheck source=/dev/null
source "$here/experiments.sh"

# It runs as a test does, in an empty folder, with the release's ginc on the PATH.
record_release() {
    local name folder
    cp "$here"/inputs/* .
    allow_ranks
    rm -rf "$FIXTURES"
    for name in bert fnet gpt2 composed lora mpi gpu; do
        folder=$FIXTURES/$name
        mkdir -p "$folder"
        ginc $name.gin --march=generic --emit=c | gzip -9n >"$folder/train.c.gz"
        with_compilers $name ginc $name.gin --march=generic
        run_program $name train --stop_after=5
        tar --sort=name --mtime=@0 --owner=0 --group=0 --numeric-owner -c run | gzip -9n >"$folder/stopped.tar.gz"
        rm -r run
        finish_run $name train >"$folder/expected.jsonl"
        cp run/config.gin "$folder"
        [[ $name != bert ]] || { cp -r run/export pretrained && cp -r pretrained "$FIXTURES"; }
        rm -r run
    done
}

if [[ ${BASH_SOURCE[0]} == "$0" ]]; then
    FIXTURES=$here/$(git -C "${1:?name a checkout of the release}" rev-parse --short=7 HEAD) \
        exec bash "$here/../end_to_end/run.sh" "$1/build" "$here/make.sh" record_release
fi
