#!/usr/bin/env bash
# Usage: list_libraries.sh [apt's options]. Prints the packages of the libraries that ginc needs. Each
# library's own has a version in its name, which changes between releases, so its -dev package gives it.
set -euo pipefail
headers=(libjansson-dev libutf8proc-dev libssl-dev zlib1g-dev libpcre2-dev)
printf '%s\n' "${headers[@]}"
apt-cache "$@" -q=0 depends --important "${headers[@]}" |
    awk '$1 == "Depends:" && $2 ~ /^(libjansson|libutf8proc|libssl|zlib1g|libpcre2-8)/ { print $2 }'
