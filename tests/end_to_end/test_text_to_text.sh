# shellcheck shell=bash
# Encoder-decoders with everything else that ginc has, and their data. tests/parity has their numbers.

# The target is the text's words backwards.
make_pairs() {
    make_rows "$1" "$2" | awk -F '[ ,]' 'NR == 1 { print "source\ttarget"; next }
        { text = $1; back = $1; for (i = 2; i < NF && i < 5; i++) { text = text " " $i; back = $i " " back }
          print text "\t" back }'
}

make_translation() {
    make_experiment
    make_pairs 400 1 >train.tsv
    make_pairs 21 2 >test.tsv
    cat >model.gin <<'GIN'
train:
  model = @T5()
  task = @TextToText()
  tokenizer = @WordPiece()
  train_data = 'train.tsv'
  eval_data = 'test.tsv'
  batch_size = 8
  num_microbatches = 4
  max_length = 16
  num_steps = 12
  optimizer = @Adafactor()
  learning_rate = 0.05
WordPiece.vocab_file = 'vocab.txt'
Adafactor.min_dim_size_to_factor = 30
TextToText:
  max_target_length = 19
  label_smoothing = 0.1
  z_loss = 1e-4
T5:
  num_layers = 2
  hidden_size = 36
  num_heads = 3
  head_dim = 10
  intermediate_size = 70
GIN
    cat >composed.gin <<'GIN'
train.model = @EncoderDecoder()
EncoderDecoder.encoder = @enc/Serial()
EncoderDecoder.decoder = @dec/Serial()
Embedding.hidden_size = 32
Attention.num_heads = 2
CrossAttention.num_heads = 4
enc/Serial.layers = [@Embedding(), @LearnedPositions(), @LayerNorm(), @self/Residual(), @ffn/Residual(), @LayerNorm()]
enc/Attention.positions = @RelativePositions()
dec/Serial.layers = [@Embedding(), @LearnedPositions(), @LayerNorm(), @Repeat(), @LayerNorm()]
dec/Attention.causal = True
Repeat.layers = [@back/Residual(), @cross/Residual(), @ffn/Residual()]
Repeat.times = 2
Repeat.share_weights = True
self/Residual.layers = [@enc/Attention()]
back/Residual.layers = [@dec/Attention()]
cross/Residual.layers = [@CrossAttention()]
ffn/Residual.layers = [@FeedForward()]
GIN
}

# same_run FOLDER OTHER: the weights, and the metrics that come from decoding too.
same_run() {
    same_weights "$1" "$2"
    same "$(jq -c 'with_entries(select(.key | startswith("eval_")))' "$1.json")" \
        "$(jq -c 'with_entries(select(.key | startswith("eval_")))' "$2.json")"
}

test_t5_and_a_composed_model_learn_to_reverse() {
    make_translation
    optimize
    local long=(--gin.train.{num_steps=1000,batch_size=16,num_microbatches=1} --gin.Evaluation.{metric=bleu,every_steps=500})
    train_into t5 "${long[@]}" --gin.T5.dropout=0 --gin.train.learning_rate=0.03
    train_into composed composed.gin "${long[@]}" --gin.train.{optimizer=adamw,learning_rate=3e-3}
    for run in t5 composed; do
        holds '.[0] | .eval_exact_match > 0.6 and .eval_bleu > 60 and .eval_rouge1 > 90' $run.json
    done
    same "$(./t5.bin generate --model_dir=t5 'the long story')" 'story long the'
    same "$(echo 'great film' | ./composed.bin predict --model_dir=composed | jq -r .text)" 'film great'
}

test_t5_keeps_its_bits() { # sanitized
    make_translation
    train_into plain --gin.TextToText.num_beams=2
    for option in -O0 --gin.train.recompute=True --gin.train.eval_batch_size=5; do
        train_into other --gin.TextToText.num_beams=2 $option
        same_weights plain other
        same "$(jq -c '[.eval_bleu, .eval_rougeL]' other.json)" "$(jq -c '[.eval_bleu, .eval_rougeL]' plain.json)"
        rm -r other
    done
    ./plain.bin --model_dir=parts --stop_after=5 --threads=3 >/dev/null 2>&1
    ./plain.bin --model_dir=parts --threads=2 >parts.json 2>err
    same_run plain parts
    ./plain.bin verify --model_dir=parts >out 2>err
}

test_an_untied_embedding_is_updated_lazily_with_the_same_bits() {
    make_translation
    train_into lazy --gin.train.{optimizer=lion,learning_rate=1e-3}
    train_into dense --gin.train.{optimizer=lion,learning_rate=1e-3} -O0
    same_run lazy dense
    ginc model.gin --gin.train.optimizer=lion --emit=c >model.c
    contains model.c ginc_map_rows
}

test_t5_in_16_bits_and_in_the_jit() {
    needs_plain_build
    needs_llvm
    make_translation
    train_into plain --gin.train.dtype=bfloat16
    ginc model.gin --gin.train.dtype=bfloat16 --jit -- --model_dir=jit >jit.json 2>err
    same_run plain jit
}

test_t5_on_several_ranks() {
    needs_mpi
    make_translation
    train_into plain
    for strategy in MultiWorker ParameterServer; do
        ginc model.gin -o ranks "--gin.train.strategy=@$strategy()"
        on 2 ranks $strategy --stop_after=5
        on 4 ranks $strategy
        same_run plain $strategy
    done
}

test_t5_and_its_decoding_on_the_emulated_gpu() {
    needs_emulator
    make_translation
    local tolerance options
    for dtype in float32 bfloat16; do
        tolerance=$([[ $dtype == float32 ]] && echo 1e-4 || echo 0.02)
        options=(--gin.train.{dtype=$dtype,num_steps=3,num_microbatches=2,eval_batch_size=4,learning_rate=0.01}
            --gin.T5.{num_layers=1,hidden_size=32,num_heads=2,head_dim=32,intermediate_size=40}
            --gin.TextToText.{num_beams=2,max_target_length=6} --gin.Evaluation.max_batches=1)
        train_into cpu-$dtype "${options[@]}"
        emulated train_into gpu-$dtype "${options[@]}" '--gin.train.strategy=@Mirrored()' --gin.Mirrored.num_gpus=2
        holds "(.[0].eval_loss / .[1].eval_loss - 1 | fabs) < $tolerance" {cpu,gpu}-$dtype.json
    done
    head -n 7 test.tsv >few.tsv
    same "$(./gpu-float32.bin predict few.tsv --model_dir=gpu-float32)" \
        "$(./cpu-float32.bin predict few.tsv --model_dir=cpu-float32)"
}

test_span_corruption_pretrains_for_text_to_text() { # sanitized
    make_translation
    cut -f 1 train.tsv >text.txt
    sed '/^TextToText/,+3d' model.gin >shorter.gin
    ginc shorter.gin -o pretrain --gin.train.{task=@SpanCorruption\(\),train_data=text.txt,eval_data=text.txt} 2>err
    contains err "the sentinels reuse the tokenizer's last ordinary ids, from 86 down"
    ./pretrain --model_dir=pretrained >pretrained.json 2>err
    holds '.[0] | .eval_perplexity < 40 and has("eval_bleu") == false' pretrained.json
    printf 'the %s was great\n' unused70 '<extra_id_0>' | ./pretrain predict --model_dir=pretrained >out
    holds '.[0].text == .[1].text and (.[0].text | startswith("<extra_id_0>"))' out
    train_into tuned --gin.train.init_checkpoint=pretrained 2>err
    train_into adapted --gin.train.{init_checkpoint=pretrained,adapter=@LoRA\(\)} 2>err
    exits 0 'will hardly move' ginc model.gin --gin.train.{init_checkpoint=pretrained,adapter=@LoRA\(\)} --check
    ./adapted.bin eval --model_dir=adapted >again.json 2>err
    holds '(.[0].eval_loss / .[1].eval_loss - 1 | fabs) < 1e-5' adapted.json again.json
}

test_two_files_of_lines_read_as_a_table_does() { # sanitized
    make_translation
    local template="--gin.Dataset.text='reverse: {source}'"
    train_into table "$template"
    for set in train test; do
        tail -n +2 $set.tsv | cut -f 1 | gzip >$set.en.gz
        { tail -n +2 $set.tsv | cut -f 2 && echo; } | sed 's/$/\r/' | iconv -t UTF-16 >$set.de
    done
    train_into lines "$template" --gin.train.{train_data=train.en.gz,eval_data=test.en.gz} \
        --gin.train/Dataset.target_path=train.de --gin.eval/Dataset.target_path=test.de
    same_run table lines
    ./lines.bin eval test.en.gz --target=test.de --model_dir=lines >again.json 2>err
    same "$(jq .eval_loss again.json)" "$(jq .eval_loss lines.json)"
    exits 1 'name a file of them in --target' ./lines.bin eval test.en.gz --model_dir=lines
    same "$(./lines.bin tokenize test.en.gz)" "$(./table.bin tokenize test.tsv)"
    same "$(echo 'a film' | ./table.bin tokenize)" "$(echo 'reverse: a film' | ./table.bin tokenize)"
    ginc lines/config.gin --check >out
}

test_the_columns_of_a_text_and_its_target_are_found() { # sanitized
    make_translation
    # read_as FILE TEXT: how --check says that it reads it.
    read_as() {
        ginc model.gin --gin.train.{train_data="$1",eval_data=None} --check "${@:3}" >out
        contains out "$2"
    }
    printf 'id,highlights,article\n1,short,a long story\n' >news.csv
    read_as news.csv "text from 'article'; target from 'highlights'"
    tail -n +2 test.tsv >bare.tsv
    read_as bare.tsv 'text from column 0; target from column 1' --gin.Dataset.header=False
    printf '{"translation": {"de": "ein %s", "en": "a film"}}\n' Film Streifen >wmt.jsonl
    read_as wmt.jsonl "target from 'translation.de'" --gin.Dataset.{text=translation.en,target=translation.de}
    printf '{"de": "ein Film", "en": "a film"}\n' >two.jsonl
    exits 1 'cannot tell which column is the text' ginc model.gin --gin.train.train_data=two.jsonl
}

test_bad_pairs_and_models_are_named() { # sanitized
    make_translation
    printf 'a\nb\nc\n' >three.txt
    printf 'a\nb\n' >two.txt
    printf 'a\n \nc\n' >gap.txt
    # refuses_lines MESSAGE TEXTS TARGETS
    refuses_lines() {
        exits 1 "$1" ginc model.gin --check --gin.train.train_data="$2" --gin.train/Dataset.target_path="$3"
    }
    refuses_lines "'three.txt' has 3 lines, but its targets in 'two.txt' have 2" three.txt two.txt
    refuses_lines "'two.txt' has 2 lines, but its targets in 'three.txt' have 3" two.txt three.txt
    refuses_lines "three.txt:2: its target, the same line of 'gap.txt', is empty" three.txt gap.txt
    refuses_lines 'names 1 files, but Dataset.target_path names 3' two.txt '[tg]*.txt'
    refuses_lines 'goes with plain text' train.tsv two.txt
    printf 'source,target\na,b\n,c\n' >gap.csv
    for files in gap.csv 'gap.txt --gin.train/Dataset.target_path=three.txt'; do
        # shellcheck disable=SC2086 # one or two words
        ginc model.gin --check "--gin.Dataset.text='say: {source}'" --gin.train.train_data=$files >out 2>&1
        contains out 'the text is empty in 1 row'
    done
    printf 'source,target\na,b\nc,\n' >empty.csv
    exits 1 'empty.csv:3: its target is empty' ginc model.gin --gin.train.train_data=empty.csv
    ginc model.gin --gin.train.train_data=empty.csv --gin.Dataset.bad_rows=skip --check >out
    contains out 'skipped 1 malformed row'
    exits 1 'name a file of them in Dataset.target_path' ginc model.gin --gin.train.train_data=two.txt
    exits 1 'Dataset.label does not go with TextToText' ginc model.gin --gin.Dataset.label=target
    exits 1 'needs an encoder-decoder, but this model is only a decoder' ginc model.gin '--gin.train.model=@Gpt2()'
    exits 1 'is only an encoder' ginc model.gin '--gin.train.model=@Bert()'
    exits 1 'takes TextToText or SpanCorruption, not CausalLM' ginc model.gin '--gin.train.task=@CausalLM()'
    exits 1 'must not see those that follow' ginc model.gin composed.gin --gin.dec/Attention.causal=False
    exits 1 'has no CrossAttention' ginc model.gin composed.gin '--gin.cross/Residual.layers=[]'
    exits 1 'goes only in EncoderDecoder.decoder' ginc model.gin composed.gin '--gin.self/Residual.layers=[@CrossAttention()]'
    exits 1 'whose width is 32' ginc model.gin composed.gin --gin.dec/Embedding.hidden_size=8
    exits 1 "past the decoder's table of 18" ginc model.gin composed.gin --gin.LearnedPositions.max_positions=18
}

test_rouge_is_left_out_for_letters_that_it_cannot_see() { # sanitized
    make_translation
    printf 'source\ttarget\nthe film\tфильм 2\n' >russian.tsv
    train_into run --gin.train.num_steps=0
    exits 0 'ROUGE is left out' ./run.bin eval russian.tsv --model_dir=run
    holds '.[0] | has("eval_bleu") and (has("eval_rougeL") | not)' out
}

test_the_manual_composes_an_encoder_and_a_decoder() { # sanitized
    make_translation
    sed -n '/^train.model = @EncoderDecoder/,/causal/p' "$SOURCE/docs/models.md" >manual.gin
    sed -i '/^T5:/,$d' model.gin
    exits 0 "" ginc model.gin manual.gin --check
    lacks err warning
}
