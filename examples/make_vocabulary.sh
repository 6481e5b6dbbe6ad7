#!/usr/bin/env bash
# Prints a WordPiece vocabulary for the text on standard input: special tokens, every character,
# common endings, and each word that the text repeats.
set -euo pipefail
export LC_ALL=C
printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' '[MASK]'
awk 'BEGIN { for (c = 33; c < 127; c++) if (c < 65 || c > 90) printf "%c\n", c }'
printf '##%s\n' {a..z} {0..9} ed er ing ly es al ion ment ness
tr '[:upper:]' '[:lower:]' | tr -cs '[:lower:]' '\n' | sort | uniq -c | awk '$1 > 1 && length($2) > 1 { print $2 }'
