# shellcheck shell=bash

# refused MESSAGE [ginc's options]: an earlier program must be left as it was.
refused() {
    local message=$1
    shift
    echo old >train
    exits 1 "$message" ginc model.gin "$@"
    same "$(cat train) $(echo train*)" "old train train.csv"
}

# refused_line MESSAGE LINE: with the line added to the config, as line 1 of more.gin.
refused_line() {
    printf '%s\n' "$2" >more.gin
    refused "$1" more.gin
}

test_an_error_shows_the_place_a_hint_and_the_includes() { # sanitized
    make_experiment
    mkdir base
    echo "train.learnig_rate = 3e-4" >base/optimizer.gin
    printf "\ninclude 'optimizer.gin'\n" >base/bert.gin
    refused_line "" "include 'base/bert.gin'"
    diff err - <<'TEXT'
base/optimizer.gin:1:7: error: train has no parameter 'learnig_rate'
    1 | train.learnig_rate = 3e-4
      |       ^~~~~~~~~~~~ did you mean 'learning_rate'?
  included from base/bert.gin:2:1
  included from more.gin:1:1
TEXT
}

test_mistakes_in_a_config_are_refused() { # sanitized
    make_experiment
    refused "cannot find the gin file 'absent.gin'" absent.gin
    refused_line "more.gin:1:1: error: no configurable is named 'Bret'" "Bret.num_layers = 2"
    refused_line "more.gin:1:20: error: train.batch_size must be an integer, not '8'" "train.batch_size = '8'"
    refused_line "Bert.dropout must be in [0, 0.999], not 1.5" "Bert.dropout = 1.5"
    refused_line "more.gin:1:18: error: Bert.num_heads, 5, does not divide Bert.hidden_size, 36" "Bert.num_heads = 5"
    refused_line "more.gin:1:20: error: train.max_length, 600, is past the model's table of 512" "train.max_length = 600"
    refused_line "50 rows, fewer than the tokenizer's 87" "Bert.vocab_size = 50"
    refused_line "more than the 8 examples" "train.num_microbatches = 9"
    refused_line "this run never ends" "train.num_epochs = None"
    refused_line "cannot read 'absent.txt'" "WordPiece.vocab_file = 'absent.txt'"
    refused_line "the vocabulary lacks the token [PAD]" "WordPiece.vocab_file = 'test.csv'"
    refused_line "the label '1' is listed twice" "TextClassification.labels = [1, '1']"
    CC=false refused "the C compiler 'false' failed"
    CC=no-such-compiler refused "cannot run 'no-such-compiler'"
    exits 1 "will not replace 'model.gin'" ginc model.gin -o model.gin
}

test_bad_data_is_refused_when_compiling() { # sanitized
    make_experiment
    printf 'text,label\na,x\nb,y\n' >other.csv
    refused "model.gin:6:15: error: test.csv:2: the label" --gin.train.train_data=other.csv
    refused "cannot read 'absent.csv': No such file" --gin.train.train_data=absent.csv
    refused "cannot read 'absent.csv': No such file" --gin.train.eval_data=absent.csv
    echo "one,two,three" >>train.csv
    refused "model.gin:5:16: error: train.csv:152: expected 2 comma-separated fields, found 3"
    printf 'text,label\na,x\nb,x\n' >train.csv
    refused "train.csv: every row has the label 'x'"
    printf 'text,label\na,pos\nb,neg\nc,Pos.\n' >train.csv
    refused "the labels 'Pos.' and 'pos' look like one class"
    : >train.csv
    refused "train.csv: the file is empty"
}

test_data_that_went_bad_after_compiling_leaves_no_run() { # sanitized
    make_experiment
    ginc model.gin
    exits 1 "there is no trained model in 'runs/model'" ./train predict
    echo "so so,neutral" >>train.csv
    exits 1 "train.csv:152: the label 'neutral' is not one of the model's 2" ./train
    printf 'text,label\na,pos\n' >train.csv
    exits 1 "every row has the label 'pos'" ./train
    rm train.csv
    exits 1 "cannot read 'train.csv'" ./train
    [[ ! -e runs ]]
}

test_a_damaged_export_is_refused() { # sanitized
    make_experiment
    train_into run --gin.train.num_steps=0
    truncate -s -4 run/export/model.safetensors
    exits 1 "model.safetensors: the file is cut short, within 'classifier.bias'" ./run.bin eval --model_dir=run
}

test_a_wrong_command_line_exits_with_2() { # sanitized
    make_experiment
    exits 2 "no gin file was given" ginc
    exits 2 "did you mean '--check'?" ginc model.gin --chek
    exits 2 "--gin.train.seed=VALUE" ginc model.gin --gin.train.seed 1
    exits 2 "did you mean '--gin.train.seed=1'?" ginc model.gin --train.seed=1
    exits 2 "--march=pentium is not among" ginc model.gin --march=pentium
    exits 2 "--check cannot go with --emit" ginc model.gin --emit=c --check
    ginc model.gin
    exits 2 "unknown command 'fit'" ./train fit
    exits 2 "--threads needs a number" ./train --threads=0
    exits 2 "compile again" ./train --gin.train.seed=1
}

test_each_limit_gives_its_error_in_little_memory() {
    needs_plain_build
    make_experiment
    { echo "M0 = 'x'"; for i in {1..60}; do echo "M$i = [%M$((i - 1)), %M$((i - 1))]"; done; } >lists.gin
    { echo "M0 = 'x'"; for i in {1..60}; do
        printf 'M%d = @s%d/sum_fn()\ns%d/sum_fn:\n  var1 = %%M%d\n  var2 = %%M%d\n' "$i" "$i" "$i" $((i - 1)) $((i - 1))
    done; } >strings.gin
    { echo "M0 = 1"; for i in {1..5000}; do echo "M$i = %M$((i - 1))"; done; } >chain.gin
    for i in {1..250}; do echo "include 'deep$((i + 1)).gin'" >"deep$i.gin"; done
    for i in {1..60}; do printf "include 'wide%d.gin'\n" $((i + 1)){,} >"wide$i.gin"; done
    : >wide61.gin
    { printf 'A = '; printf '[%.0s' {1..100000}; } >brackets.gin
    { printf 'text,label\n"'; head -c 70M /dev/zero | tr '\0' x; } >huge.csv

    ulimit -v 600000
    refused "the limit of 64 MiB" lists.gin --gin.TextClassification.labels=%M60
    refused "the limit of 64 MiB" strings.gin --gin.train.model_dir=%M60
    refused "the limit of 1000 levels" chain.gin --gin.train.seed=%M5000
    refused "includes nest deeper than the limit of 200 levels" deep1.gin
    refused "the limit of 10 million evaluation steps" wide1.gin
    refused "brackets nest deeper than the limit of 200 levels" brackets.gin
    refused "the limit of 16 MiB" /dev/zero
    refused "the limit of 4096 layers" --gin.Bert.num_layers=4097
    refused "huge.csv:2: this record is larger than the limit of 64 MiB" --gin.train.train_data=huge.csv
    ginc model.gin --gin.Bert.hidden_size=900000
    exits 1 "is past the limit of this machine or container" ./train
}

test_strings_from_a_config_stay_text() { # sanitized
    make_experiment
    # shellcheck disable=SC2016,SC1003
    local nasty='"*/ ??/ %n $(touch hit) `touch hit` /* ${name} \' folder='a*/ b??/ $(touch hit)'
    mkdir -p "$folder"
    printf 'text\tlabel\nthe film\t%s\na story\tb\n' "$nasty" >"$folder/it's.tsv"
    echo "$nasty" >>vocab.txt
    cat >"$folder/more.gin" <<'GIN'
Bert.num_heads = 3 # */ #error ??/
train.model_dir = 'run\n"*/ ??/ %n $(touch hit) \\'
train.eval_data = None
GIN
    local options=(model.gin "$folder/more.gin" --gin.train.train_data="$folder/it's.tsv")
    ginc "${options[@]}" --emit=c |
        cc -std=c11 -Wall -Wextra -Wno-missing-field-initializers -Werror -fopenmp-simd \
            -I"$BUILD/include" -fsyntax-only -x c -
    ginc "${options[@]}" -O0 -o "$folder/train"
    "$folder/train" >/dev/null
    same "$(echo film | "$folder/train" predict | jq -r '.scores | keys[0]')" "$nasty"
    # shellcheck disable=SC2016
    ginc "${options[@]}" --emit=operative | cmp - $'run\n''"*/ ??/ %n $(touch hit) \/config.gin'
    [[ ! -e hit ]]
    printf 'A = 1 \033[2J\n' >escape.gin
    exits 1 "U+001B" ginc escape.gin
    lacks err $'\033'
}
