# shellcheck shell=bash
# Embedders and rerankers. tests/parity compares their numbers with sentence-transformers'.

# A query and its document share one word. There are 40 such words, so documents come again.
make_search() {
    make_experiment
    jq -c -n 'range(90) | (. % 40 + 1) as $own | {anchor: ("unused\($own) film" + " story" * (. / 40 | floor)),
        positive: ("the " * ($own % 5 + 1) + "unused\($own)"), negative: "a long unused\(. % 29 + 41)"}' >triplets.jsonl
    jq -c 'del(.negative)' triplets.jsonl >pairs.jsonl
    cat >model.gin <<'GIN'
train:
  model = @ModernBert()
  task = @TextEmbedding()
  tokenizer = @WordPiece()
  train_data = 'triplets.jsonl'
  eval_data = 'pairs.jsonl'
  batch_size = 8
  num_microbatches = 2
  max_length = 16
  learning_rate = 3e-3
WordPiece.vocab_file = 'vocab.txt'
ModernBert:
  num_layers = 2
  hidden_size = 36
  num_heads = 3
  intermediate_size = 70
  local_attention = 4
  dropout = 0.1
GIN
}

# each_task COMMAND...: runs it on an embedder, and then on a reranker.
each_task() {
    "$@"
    find . -mindepth 1 -maxdepth 1 -type d -exec rm -r {} +
    printf '%s\n' 'train.task = @Reranking()' "train.eval_data = 'triplets.jsonl'" >>model.gin
    "$@"
}

keeps_its_bits() {
    train_into whole
    ./whole.bin --model_dir=parts --stop_after=5 --threads=3 >out 2>err
    ./whole.bin --model_dir=parts >parts.json 2>err
    same_weights whole parts
    ./whole.bin verify --model_dir=parts >out 2>err
    train_into slow -O0 --gin.train.recompute=True
    same_weights whole slow
    ginc whole/config.gin --emit=operative | cmp - whole/config.gin
    train_into adapted --gin.{train.adapter=@LoRA\(\),train.model=@Pretrained\(\),Pretrained.path=whole/export,train.tokenizer=None} 2>notes
    ./adapted.bin verify --model_dir=adapted >out 2>err
}

test_search_keeps_its_bits() { # sanitized
    make_search
    each_task keeps_its_bits
}

test_an_embedder_learns_to_find_documents() {
    make_search
    train_into before --gin.train.num_steps=0
    train_into after --gin.train.num_epochs=20 --gin.ModernBert.dropout=0
    holds '.[0].eval_ndcg_at_10 < 0.7 and .[1].eval_ndcg_at_10 > 0.95' before.json after.json
    holds '.[0] | .eval_documents == 40 and .eval_queries == 90' after.json
}

test_microbatches_change_only_the_rounding() {
    # shellcheck source=tests/gpu/helpers.sh
    source "$SOURCE/tests/gpu/helpers.sh"
    make_search
    printf '%s\n' train.{num_steps=14,log_steps=1,optimizer=@SGD\(\)} >>model.gin
    train_into one --gin.train.num_microbatches=1
    train_into four --gin.train.num_microbatches=4
    is_close one four
    ginc model.gin --emit=c >two.c
    ginc model.gin --emit=c --gin.train.num_microbatches=1 >one.c
    contains two.c '"embed"'
    lacks one.c '"embed"'
}

runs_on_ranks_and_in_the_jit() {
    train_into plain
    ginc model.gin -o ranks '--gin.train.strategy=@MultiWorker()'
    on 2 ranks two
    ginc model.gin -o sharded '--gin.train.strategy=@ParameterServer()'
    on 2 sharded halves
    ginc model.gin --jit -- --model_dir=jit >jit.json 2>err
    for run in two halves jit; do
        same_weights plain $run
        same "$(jq -c 'del(.fingerprint)' plain.json)" "$(jq -c 'del(.fingerprint)' $run.json)"
    done
}

test_search_on_two_ranks_and_in_the_jit() {
    needs_plain_build
    needs_mpi
    needs_llvm
    make_search
    each_task runs_on_ranks_and_in_the_jit
}

runs_on_a_tpu() {
    train_into cpu
    train_into tpu --gin.train.strategy=tpu --gin.Tpu.num_devices=2
    is_close cpu tpu
}

test_search_on_a_tpu() {
    needs_plugin
    # shellcheck source=tests/gpu/helpers.sh
    source "$SOURCE/tests/gpu/helpers.sh"
    make_search
    printf '%s\n' train.{num_steps=4,log_steps=2,optimizer=@SGD\(\)} >>model.gin
    each_task runs_on_a_tpu
}

runs_on_the_emulated_gpu() {
    train_into cpu
    emulated train_into gpu '--gin.OneDevice.device=@Gpu()'
    is_close cpu gpu
}

test_search_on_the_emulated_gpu() {
    needs_emulator
    # shellcheck source=tests/gpu/helpers.sh
    source "$SOURCE/tests/gpu/helpers.sh"
    make_search
    sed -i 7q pairs.jsonl triplets.jsonl
    printf '%s\n' train.{num_steps=2,log_steps=1,batch_size=4,optimizer=@SGD\(\)} >>model.gin
    local wide=(--gin.ModernBert.{hidden_size=32,num_heads=1})
    train_into wide "${wide[@]}"
    emulated train_into half "${wide[@]}" '--gin.OneDevice.device=@Gpu()' --gin.train.dtype=bfloat16
    holds 'map(.loss) | (.[0] / .[1] - 1 | fabs) < 0.05' wide.json half.json
    each_task runs_on_the_emulated_gpu
}

# With every text the same to the model, a batch's loss is the logarithm of its rows.
test_a_batch_holds_no_text_twice() { # sanitized
    make_search
    jq -c -n 'range(24) | {query: "q\(.)", document: "d\(. % 3)"}' >pairs.jsonl
    train_into run "--gin.train.train_data='pairs.jsonl'" --gin.train.{log_steps=1,num_epochs=1} --gin.ModernBert.dropout=0
    holds 'map(select(.loss) | .loss | exp | round) | unique == [3]' run/metrics.jsonl
    contains err 'epoch 1 leaves out 15 rows'
}

test_check_shows_the_pooling_and_the_loss() {
    make_search
    ginc model.gin --check >out
    contains out 'vectors:     36 wide, by mean pooling, not normalized'
    contains out 'loss:        MultipleNegativesRanking'
    jq -c '.score = (.anchor | length)' pairs.jsonl >scored.jsonl
    ginc model.gin --check --gin.train.train_data=scored.jsonl --gin.Matryoshka.sizes=[36,8] \
        --gin.TextEmbedding.{loss=@Matryoshka\(\),pooling=cls,normalize=True} >out
    contains out 'vectors:     36 wide, by cls pooling, normalized'
    contains out 'loss:        Matryoshka of CoSENT'
}

test_columns_go_by_name_and_else_by_order() { # sanitized
    make_search
    # reads MESSAGE JQ_FILTER
    reads() {
        jq -c "$2" triplets.jsonl >rows.jsonl
        ginc model.gin "--gin.train.train_data='rows.jsonl'" --check >out 2>err || true
        cat err >>out
        contains out "$1"
    }
    reads "text from 'query' paired with 'passage'" '{passage: .positive, id: 7, query: .anchor}'
    reads "text from 'x' paired with 'y'; negatives from 'z'" '{x: .anchor, y: .positive, z: .negative}'
    reads "negatives from 'negative_1', 'negative_2'" '{anchor, positive, negative_1: .negative, negative_2: "a"}'
    reads "the numbers in 'stars' may be scores" '{anchor, positive, stars: 3}'
    reads 'both scores and negatives' '.score = 1'
    reads 'cannot tell which two texts' '{anchor}'
    reads "negatives from 'neg1', 'hard_neg'" '{query: .anchor, pos: [.positive], neg1: .negative, hard_neg: "a"}'
    reads 'are classes' '{premise: .anchor, hypothesis: .positive, label: (input_line_number % 3)}'
    reads 'rows.jsonl:1: one of its two texts is empty' '.positive = ""'
    reads 'rows.jsonl:2: this row has 4 texts' '.negative = [.negative] + if input_line_number == 2 then ["a"] else [] end'
}

test_true_and_false_are_scores_of_one_and_zero() { # sanitized
    make_search
    jq -c '.label = (input_line_number % 2)' pairs.jsonl >numbers.jsonl
    jq -c '.label = (.label == 1)' numbers.jsonl >flags.jsonl
    for task in TextEmbedding Reranking; do
        for rows in numbers flags; do
            train_into "$task-$rows" "--gin.train.task=@$task()" \
                --gin.train.{train_data=$rows.jsonl,eval_data=None,num_steps=2}
        done
        same_weights "$task-numbers" "$task-flags"
    done
}

test_predict_warns_of_a_blank_line_that_may_be_a_cell() { # sanitized
    make_search
    ginc model.gin -o embedder --gin.train.num_steps=0 --run >out 2>err
    printf 'text\r\n\r\na\r\n\r\nb\r\n\r\n' >gaps.csv
    exits 0 'so later ones move up (write "" for an empty text): 2' ./embedder predict gaps.csv
    same "$(wc -l <out)" 2
    printf 'text\na\n""\nb\n\n' >quoted.csv
    printf 'id,text\n1,a\n\n,\n3,b\n' >wide.csv
    for file in quoted.csv wide.csv; do
        ./embedder predict $file >out 2>err
        same "$(wc -l <out)" 3
        lacks err warning
    done
}

test_what_cannot_work_is_refused() { # sanitized
    make_search
    # refuses MESSAGE GIN...
    refuses() {
        printf '%s\n' "${@:2}" >bad.gin
        exits 1 "$1" ginc model.gin bad.gin --check
    }
    refuses 'CoSENT takes rows of 2 texts, and these have 3' 'TextEmbedding.loss = @CoSENT()'
    refuses 'no scores, which the loss CoSENT needs' 'TextEmbedding.loss = @CoSENT()' "train.train_data = 'pairs.jsonl'"
    refuses "past the embeddings' width of 36" 'TextEmbedding.loss = @Matryoshka()' 'Matryoshka.sizes = [64]'
    refuses "has none named 'query'" "TextEmbedding.default_prompt = 'query'"
    refuses 'cannot be a head' 'train.task = @MultiTask()' "MultiTask.tasks = {'a': @TextEmbedding()}"
    refuses 'scale_loss must be True' 'train.strategy = @MultiWorker()' 'MultiWorker.scale_loss = False'
    ginc model.gin -o embedder --gin.train.num_steps=0 --run >out 2>err
    printf 'sentence1,sentence2\na,b\n' >two.csv
    exits 1 'choose one column with --text' ./embedder predict two.csv
    ./embedder predict two.csv --text=sentence2 2>err | cmp - <(./embedder predict <<<b 2>err)
    exits 2 "has none named 'query'" ./embedder predict --prompt=query
    exits 2 'holds embeddings alone' ./embedder predict pairs.jsonl --format=npy --keep=anchor
    refuses 'nothing to rank' 'train.task = @Reranking()' "train.train_data = 'pairs.jsonl'"
    refuses 'batch_size must be 2 or more' train.{batch_size,num_microbatches}=1 "train.train_data = 'pairs.jsonl'"
    jq -c '.score = 1' pairs.jsonl >alike.jsonl
    exits 1 'nothing to order' ginc model.gin --gin.train.{train_data=alike.jsonl,model_dir=alike} --run
    ginc model.gin -o reranker '--gin.train.task=@Reranking()'
    exits 2 'goes only with predict, for TextEmbedding' ./reranker predict pairs.jsonl --text=anchor
}
