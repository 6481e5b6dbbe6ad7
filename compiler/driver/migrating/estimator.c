/* The flags and settings of TF Estimator and SACAR. */
#include "driver/migrating/migrating.h"

static const struct migration rows[] = {
    {.names = {"--model_dir", "--run_name"},
     .form = "`train.model_dir = 'runs/first'` or `./train --model_dir=runs/first`",
     .note = "SACAR joins the two; give the whole path. A run that is there is resumed, in place "
             "of any warm start."},
    {.names = {"max_steps", "--steps_per_epoch", "--num_epochs"},
     .form = "`train.num_steps = 1000`",
     .note = "The total, as in Estimator. For SACAR, multiply its two flags: `train.num_epochs` "
             "counts passes over the data."},
    {.names = {"max_steps"},
     .when = "`None`",
     .form = "`train.num_epochs = None`, `train.schedule = @Constant()`",
     .note = "The run goes on until it is stopped."},
    {.names = {"save_checkpoints_steps"}, .form = "`Checkpoint.every_steps = 100`"},
    {.names = {"save_checkpoints_secs"},
     .form = "Not supported",
     .note = "A run saves by steps, and on SIGTERM."},
    {.names = {"keep_checkpoint_max"},
     .form = "`Checkpoint.keep = 5`",
     .note = "0 or None keeps all."},
    {.names = {"save_summary_steps"}, .form = "`train.summary_steps = 10`"},
    {.names = {"log_step_count_steps"},
     .form = "`train.log_steps = 10`",
     .note = "Speed is in tokens a second."},
    {.names = {"throttle_secs", "--eval_throttle"},
     .form = "`Evaluation.throttle_secs = 600`",
     .note = "The default is 0. It cannot go with `Evaluation.metric`."},
    {.names = {"start_delay_secs", "--eval_delay"},
     .form = "`Evaluation.start_delay_secs = 120`",
     .note = "The default is 0. Unlike Estimator's, it acts in a single process too."},
    {.names = {"steps"},
     .when = "of `EvalSpec`",
     .form = "`Evaluation.max_batches = 100`",
     .note = "The default is all of the data."},
    {.names = {"name"},
     .when = "of `EvalSpec`",
     .form = "`train.eval_data = {'validation': 'test.csv'}`",
     .note = "The name is a prefix of the metrics, not a folder."},
    {.topic = "The evaluator task",
     .form = "`./train eval --watch`",
     .note = "It evaluates each checkpoint as it appears."},
    {.names = {"warm_start_from", "--warm_start_model", "--pretrained"},
     .form = "`train.init_checkpoint = 'runs/bert'`",
     .note = "The optimizer and the step start afresh."},
    {.names = {"vars_to_warm_start"},
     .form = "`train.init_checkpoint = @WarmStart()`, `WarmStart.path = 'runs/bert'`, "
             "`WarmStart.include = 'embeddings'`",
     .note = "A pattern may match anywhere in a name."},
    {.names = {"init_from_checkpoint", "var_name_to_prev_var_name"},
     .form = "`train.init_checkpoint = @WarmStart()`, `WarmStart.path = 'runs/bert'`, "
             "`WarmStart.assignment_map = {'encoder/layer/1/': 'encoder/layer/0/'}`",
     .note = "The checkpoint's prefix is the key. Weights outside the map are loaded too, unless "
             "`WarmStart.include` leaves them out."},
    {.names = {"mode"},
     .when = "`pretrain`",
     .form = "`train.task = @MaskedLM()`, `MaskedLM.sentence_task = 'next_sentence'`",
     .note = "Masks are drawn afresh, and the loss is the mean over masked tokens. SACAR's ReLU "
             "and sigmoid on the logits are left out."},
    {.names = {"mode", "--modules"},
     .when = "`train`",
     .form = "`train.task = @TokenClassification()`, `train.train_data = 'train.conll'`",
     .note = "This finds concept boundaries. The attribute and relation heads, and training "
             "several heads at once, are not supported."},
    {.names = {"--class_weighting"},
     .form = "`TextClassification.class_weights = [1, 2]`",
     .note = "Weights for tags are not supported."},
    {.names = {"--transformer_type", "--base_transformer_num_stacks"},
     .when = "`transformer`",
     .form = "`include 'encoder.gin'`, `Repeat.times = 6`",
     .note = "`encoder.gin` is listed after this table."},
    {.names = {"--transformer_type"},
     .when = "`universal`",
     .form = "`include 'encoder.gin'`, `Repeat.share_weights = True`",
     .note = "Each round runs the same weights. No signal tells the rounds apart."},
    {.names = {"--transformer_type", "--act_loss_param"},
     .when = "`adaptive`",
     .form = "Not supported",
     .note = "ginc has no adaptive computation time. Use a fixed number of rounds."},
    {.names = {"--use_convolution"},
     .form = "Not supported",
     .note = "ginc's feed-forward layers have no convolution."},
    {.names = {"--embedding_size", "--base_transformer_num_heads"},
     .form = "`include 'encoder.gin'`, `Embedding.hidden_size = 256`, `Attention.num_heads = 8`"},
    {.names = {"--word2id", "--vocab_size"},
     .form = "`train.tokenizer = @WordPiece()`, `WordPiece.vocab_file = 'vocab.txt'`",
     .note = "List the words, with `[PAD]`, `[UNK]`, `[CLS]`, `[SEP]` and `[MASK]`. The size comes "
             "from the file."},
    {.names = {"--max_doc_len"}, .form = "`include 'encoder.gin'`, `train.max_length = 519`"},
    {.names = {"--batch_size"}, .form = "`train.batch_size = 4`"},
    {.names = {"--learning_rate"},
     .form = "`train.learning_rate = 1e-4`, `train.optimizer = 'adam'`, `train.schedule = "
             "@CosineDecay()`",
     .note = "This is the nearest schedule. SACAR's falls faster: it multiplies the cosine by a "
             "linear decay."},
    {.names = {"--train_filename", "--val_filename"},
     .form = "`train.train_data = 'train.csv'`, `train.eval_data = 'test.csv'`",
     .note = "SACAR's TFRecords are not read, since their features are not BERT's. Give the text."},
};

const struct migration_guide estimator_guide = {
    .trainer = "TF Estimator and SACAR",
    .introduction =
        "SACAR is a model for clinical reports, trained with Estimator. One encoder feeds three "
        "heads, which find concepts, their attributes and the relations between them.\n"
        "\n"
        "A resumed run goes on from its place in the data. Unlike Estimator, ginc can evaluate "
        "between checkpoints.",
    .rows = rows,
    .row_count = COUNT_OF(rows),
    .appendix = "This encoder has the pre-norm block and the sizes of SACAR's default one:\n"
                "\n"
                "```gin\n"
                "# encoder.gin\n"
                "train.model = @Serial()\n"
                "Serial.layers = [@Embedding(), @SinusoidalPositions(), @Repeat(), @LayerNorm()]\n"
                "Embedding.hidden_size = 256\n"
                "Repeat.layers = [@attend/Residual(), @feed/Residual()]\n"
                "Repeat.times = 6\n"
                "attend/Residual.layers = [@LayerNorm(), @Attention(), @Dropout()]\n"
                "feed/Residual.layers = [@LayerNorm(), @FeedForward(), @Dropout()]\n"
                "Attention.num_heads = 8\n"
                "FeedForward.intermediate_size = 512\n"
                "FeedForward.activation = 'relu'\n"
                "```",
};
