#!/usr/bin/env bash
# Usage: prepare.sh FOLDER. Makes train.tsv, test.tsv and vocab.txt there from Debian's `fortunes`
# package. Each saying is labelled with the name of the file that it comes from.
set -euo pipefail
export LC_ALL=C
mkdir -p "$1"
cd "$1"

printf 'text\tlabel\n' | tee test.tsv >train.tsv
for topic in computers food law politics science sports startrek; do
    tr -cd '\11\12\40-\176' <"/usr/share/games/fortunes/$topic" |
        awk -v topic="$topic" '
            $0 != "%" { text = text " " $0; next }
            {
                gsub(/[ \t]+/, " ", text)
                if (text ~ /[a-z]/)
                    print substr(text, 2) "\t" topic >>(++count % 8 ? "train.tsv" : "test.tsv")
                text = ""
            }'
done

# Special tokens, every character, common endings, and each word that the training text repeats.
{
    printf '%s\n' '[PAD]' '[UNK]' '[CLS]' '[SEP]' '[MASK]'
    awk 'BEGIN { for (c = 33; c < 127; c++) if (c < 65 || c > 90) printf "%c\n", c }'
    printf '##%s\n' {a..z} {0..9} ed er ing ly es al ion ment ness
    cut -f1 train.tsv | tr '[:upper:]' '[:lower:]' | tr -cs '[:lower:]' '\n' | sort | uniq -c |
        awk '$1 > 1 && length($2) > 1 { print $2 }'
} >vocab.txt
