#!/usr/bin/env bash
# Usage: prepare.sh FOLDER. Makes the examples' data and vocab.txt there from Debian's `fortunes`
# package. Each saying is labelled with the name of the file that it comes from.
set -euo pipefail
export LC_ALL=C
here=$(dirname "$(realpath "$0")")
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

# Labels that follow from the text by rule, for the examples of the other tasks.
for part in train test; do
    cut -f1 $part.tsv | tail -n +2 >$part.txt
    awk 'BEGIN { print "text\tscore" } { print $0 "\t" log(NF) }' $part.txt >$part-length.tsv
    # A saying's author follows a dash at its end.
    grep -E -- ' -- [A-Z][A-Za-z. ]+$' $part.txt | tr -d '\\"' >authored
    awk '{
        for (dash = NF; $dash != "--"; dash--) continue
        for (i = 1; i <= NF; i++) print $i "\t" (i <= dash ? "O" : i == dash + 1 ? "B-author" : "I-author")
        print ""
    }' authored >$part-authors.conll
    awk -F ' -- ' '{
        printf "{\"question\": \"Who said it?\", \"context\": \"%s\", ", $0
        printf "\"answers\": [{\"text\": \"%s\", \"answer_start\": %d}]}\n", $NF, length($0) - length($NF)
    }' authored >$part-questions.jsonl
    rm authored
done

cut -f1 train.tsv | "$here/../make_vocabulary.sh" >vocab.txt
