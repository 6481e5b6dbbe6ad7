# shellcheck shell=bash
# tests/parity/test_gin.py compares gin's meaning with gin-config's. These need no Python.

# evaluates_to FILTER JSON [ginc's options]: with standard input as a further gin file.
evaluates_to() {
    local filter=$1 wanted=$2
    shift 2
    cat >more.gin
    same "$(ginc model.gin more.gin --emit=json "$@" | jq -c "$filter")" "$wanted"
}

rejects() {
    local message=$1
    shift
    cat >more.gin
    exits 1 "$message" ginc model.gin more.gin --emit=json "$@"
}

test_scopes_inherit_by_prefix_and_references_replace_them() { # sanitized
    make_experiment
    evaluates_to '[.seed, .log_steps, .batch_size]' '[21,11,301]' <<'GIN'
train.seed = @a/b/sum_fn()
train.log_steps = @b/a/sum_fn()
train.batch_size = @c/t5x.gin_utils.sum_fn()
sum_fn.var1 = 1
sum_fn.var2 = 10
a/ginc.sum_fn.var2 = 20
c/gin_utils.sum_fn.var2 = @product_fn()
c/product_fn:
  var1 = 3
  var2 = 100
GIN
}

test_macros_bind_late_and_flags_come_last() { # sanitized
    make_experiment
    evaluates_to '[.seed, .model_dir]' '[3,"out/b"]' --gin_param 'N = 2' --gin.N=3 --gin_bindings='NAME = "a b"' <<'GIN'
train.seed = %N
N = 1
NAME = %gin.REQUIRED
MODEL_DIR = @sum_fn()
sum_fn.var1 = 'out/'
sum_fn.var2 = @string_split_fn()
string_split_fn:
  text = %NAME
  separator = None
  index = -1
GIN
}

test_a_flag_is_a_string_where_a_string_is_wanted() { # sanitized
    make_experiment
    evaluates_to '[.model_dir, .eval_data, .train_data.text, .train_data.label, .task.labels]' \
        '["2024",null,["a","b"],0,["x y","1e"]]' --gin.MODEL_DIR=2024 --gin.train.eval_data=None \
        --gin.Dataset.text="['a', 'b']" --gin.Dataset.label=0 --gin.A='x y' --gin.B=1e \
        <<<'TextClassification.labels = [%A, %B]'
    evaluates_to .model_dir '"007/x"' --gin.sum_fn.var1=007 --gin.sum_fn.var2=/x <<<'MODEL_DIR = @sum_fn()'
    evaluates_to '[.task["@"], .optimizer["@"]]' '["TextClassification","AdamW"]' \
        --gin.train.task=text-classification --gin.train.optimizer=ADAMW </dev/null
    rejects "used both as" --gin.N=5 <<<$'train.seed = %N\ntrain.model_dir = %N'
}

test_includes_are_searched_in_order() { # sanitized
    make_experiment
    mkdir first second sub
    echo "include 'seed.gin'" >sub/main.gin
    echo "train.seed = 1" >seed.gin
    echo "train.seed = 2" >first/seed.gin
    echo "train.seed = 3" >second/seed.gin
    echo "train.seed = 4" >sub/seed.gin
    local seed=0 file
    for file in {.,first,second,sub}/seed.gin; do
        evaluates_to .seed $((++seed)) --gin_file=sub/main.gin --gin_search_paths=first,second </dev/null
        rm "$file"
    done
    evaluates_to .model.hidden_size 1024 <<<"include 'ginc/models/bert_large.gin'"
    rejects "did you mean 'ginc/models/bert_base.gin'?" <<<"include 'ginc/models/bert-base.gin'"
}

test_dynamic_registration_holds_for_one_file() { # sanitized
    make_experiment
    local header=$'from __gin__ import dynamic_registration\nimport __main__ as main\nfrom t5x import gin_utils\n'
    evaluates_to .seed 3 <<<"$header"$'main.train.seed = @gin_utils.sum_fn()\ngin_utils.sum_fn:\n  var1 = 1\n  var2 = 2'
    ginc model.gin more.gin --emit=operative >operative.gin
    contains operative.gin "import ginc" "main.train.model = @ginc.Bert()" "gin_utils.sum_fn.var1 = 1"
    ginc operative.gin --emit=operative | cmp - operative.gin
    rejects "must start with a module that this file imports" <<<"${header}train.seed = 1"
    rejects "must come before" <<<$'import ginc\nfrom __gin__ import dynamic_registration'
}

test_skip_unknown_drops_only_what_is_unknown() { # sanitized
    make_experiment
    rejects "unknown module 'seqio'" <<<"import seqio"
    evaluates_to .seed 0 --skip_unknown <<<$'import seqio\nseqio.Task.name = @other()'
    rejects "no configurable is named 'Vit'" --skip_unknown <<<"train.model = @Vit()"
    rejects "has no parameter 'depth'" --skip_unknown <<<"Bert.depth = 1"
}

test_mistakes_get_hints_several_at_a_time() { # sanitized
    make_experiment
    rejects "add '()' to call it: @Bert()" <<'GIN'
train.model = @Bert
train.tokenizer = 'WordPiece'
train.num_steps = 1e3
train.learning_rate = '3e-4'
train.optimizer = 'adamax2'
train.schedule = @AdamW()
GIN
    contains err "did you mean @WordPiece(), without quotes?" "without a point or an exponent" \
        "remove the quotes" "choose from @SGD(), @Adagrad()" "must be a schedule, not an optimizer"
    rejects "write 'Bert' for text, @Bert() for a configurable" <<<$'train.model = Bert\nA = [1 2]\nB = true'
    contains err "more.gin:2:8: error: expected ']' or ','" "True, False and None"
    rejects "did you mean '%RATE'?" <<<$'RATE = 1\ntrain.learning_rate = %RAET'
    rejects "did you mean 'train.learning_rate'?" <<<"AdamW.learning_rate = 1"
    rejects "more.gin:1:5: note: the value comes from here" <<<$'N = -1\ntrain.batch_size = %N'
    rejects "a scope cannot hold a '.'" <<<"train.model = @a.b/Bert()"
    rejects "with --gin.STEPS=VALUE" <<<"STEPS = %gin.REQUIRED"
    rejects "TextClassification.labels is required" <<<"TextClassification.labels = ['a', %REQUIRED]"
    exits 1 "train.model is required" ginc --gin.train.task=text_classification
}

test_cycles_are_shown_as_chains() { # sanitized
    make_experiment
    rejects "%A -> @s/sum_fn() -> %B -> %A" <<<$'train.seed = %A\nA = @s/sum_fn()\nsum_fn.var1 = 1\nsum_fn.var2 = %B\nB = %A'
    echo "include './more.gin'" >back.gin
    rejects "cycle: more.gin -> back.gin -> ./more.gin" <<<"include 'back.gin'"
}

test_an_unused_binding_warns_but_an_unused_flag_fails() { # sanitized
    make_experiment
    printf 'test/Dataset.shuffle = False\nbatch_size = 4\n' >more.gin
    exits 0 "more.gin:1:1: warning: test/Dataset.shuffle has no effect" ginc model.gin more.gin --check
    contains err "did you mean 'train.batch_size'?"
    exits 1 "error: RATE has no effect" ginc model.gin --check --gin.RATE=1
}

test_the_operative_config_says_what_was_inferred_and_where_the_rest_was_set() { # sanitized
    make_experiment
    ginc model.gin --gin.train.seed=5 --emit=operative --provenance | tr '\n' '|' >flat
    contains flat "# Set in model.gin:5:|train.train_data = @train/Dataset()|" \
        "|train/Dataset.path = 'train.csv'|" "# Inferred:|TextClassification.labels = ['neg', 'pos']|" \
        "# Set on the command line:|train.seed = 5|" "|train.strategy = @OneDevice()|"
    printf 'text,label\na,10\nb,9\nc,-1\n' >numbers.csv
    ginc model.gin --gin.train.{train_data=numbers.csv,eval_data=None} --emit=operative >out
    contains out "labels = ['-1', '9', '10']"
}
