/* T5X's three scripts, and the order in which their parts are settled. */
#include "dialects/t5x/lowering.h"

enum { EVALUATED_AT_ONCE = 32, USUAL_LOG_STEPS = 100 };

// clang-format off
#define MODEL {"model", TYPE_PART, NULL, "EncoderDecoderModel", .doc = "The model."}
#define EVALUATOR                                                                                  \
    {"inference_evaluator_cls", TYPE_FUNCTION, "@seqio.Evaluator", "Evaluator",                    \
     .on_resume = GINC_MAY_CHANGE, .doc = "What decodes and scores."}
#define SCRIPT_PARAMS                                                                              \
    MODEL,                                                                                         \
    {"dataset_cfg", TYPE_PART, NULL, "DatasetConfig", .doc = "The data."},                         \
    {"restore_checkpoint_cfg", TYPE_PART, NULL, "RestoreCheckpointConfig", .doc = "The weights."}, \
    {"output_dir", TYPE_STRING, NULL, .doc = "The folder for the results."},                       \
    NO_EFFECT("partitioner", NULL), NO_EFFECT("summarize_config_fn", "None"),                      \
    NO_EFFECT("use_orbax", "True"), REFUSED("fallback_init_rng", "None"),                          \
    REFUSED("train_state_initializer_cls", "None")
// clang-format on

const struct configurable t5x_train = {
    .name = "train",
    .module = "__main__",
    .other_module = "t5x.train",
    .type = TYPE_PART,
    .doc = "T5X's training.",
    .params = (const struct param[]){
        MODEL,
        {"model_dir", TYPE_STRING, NULL, .on_resume = GINC_MAY_CHANGE,
         .doc = "The run's folder. A run that is there is resumed."},
        {"train_dataset_cfg", TYPE_PART, NULL, "DatasetConfig", .doc = "The data to train on."},
        {"train_eval_dataset_cfg", TYPE_PART | TYPE_NONE, NULL, "DatasetConfig",
         .doc = "The data for the loss and the tokens' accuracy."},
        {"infer_eval_dataset_cfg", TYPE_PART | TYPE_NONE, NULL, "DatasetConfig",
         .doc = "The data to decode and score."},
        {"checkpoint_cfg", TYPE_PART, NULL, "CheckpointConfig", .doc = "Saving and restoring."},
        {"trainer_cls", TYPE_FUNCTION, NULL, "Trainer", .doc = "The rate and the microbatches."},
        {"total_steps", TYPE_INT, NULL, "[0, 16777216]", .on_resume = GINC_SETS_LENGTH,
         .doc = "The last step, counting those that were restored."},
        {"relative_steps", TYPE_INT | TYPE_NONE, "None", "[0, 16777216]",
         .on_resume = GINC_SETS_LENGTH,
         .doc = "Steps after the restored one, in place of `total_steps`."},
        {"eval_steps", TYPE_INT, NULL, "[0, 1e9]", .on_resume = GINC_MAY_CHANGE,
         .doc = "Batches of `train_eval_dataset_cfg`, which repeats if need be."},
        {"eval_period", TYPE_INT, NULL, "[0, inf)", .on_resume = GINC_MAY_CHANGE,
         .doc = "Steps between evaluations. The last step has one too, unless this is 0."},
        {"stats_period", TYPE_INT | TYPE_NONE, "None", "[1, inf)", .on_resume = GINC_MAY_CHANGE,
         .doc = "Steps between logs. None is the shorter of the other two periods."},
        {"run_eval_before_training", TYPE_BOOL, "False", .on_resume = GINC_MAY_CHANGE,
         .doc = "Also evaluate at the first step."},
        {"random_seed", TYPE_INT | TYPE_NONE, NULL,
         .doc = "For the first weights, dropout and spans. None is 0."},
        EVALUATOR,
        {"actions", TYPE_ANY, "None", .on_resume = GINC_MAY_CHANGE,
         .doc = "A dict of lists of `@trainer.TerminateOnNanAction()`."},
        NO_EFFECT("use_hardware_rng", "False"),
        NO_EFFECT("partitioner", NULL),
        NO_EFFECT("summarize_config_fn", "None"),
        NO_EFFECT("concurrent_metrics", "True"),
        NO_EFFECT("gc_period", "0"),
        NO_EFFECT("use_orbax", "True"),
        NO_EFFECT("verify_matching_vocabs_fn", "None"),
        REFUSED("get_dataset_fn", "None"),
        REFUSED("train_eval_get_dataset_fn", "None"),
        REFUSED("train_state_initializer_cls", "None"),
        {0}}};

const struct configurable t5x_evaluate = {
    .name = "evaluate",
    .module = "__main__",
    .other_module = "t5x.eval",
    .type = TYPE_PART,
    .doc = "T5X's evaluation, which decodes and scores a split.",
    .params = (const struct param[]){SCRIPT_PARAMS, EVALUATOR, {0}}};

const struct configurable t5x_infer = {
    .name = "infer",
    .module = "__main__",
    .other_module = "t5x.infer",
    .type = TYPE_PART,
    .doc = "T5X's inference, which writes a line for each example.",
    .params = (const struct param[]){
        SCRIPT_PARAMS,
        {"mode", TYPE_STRING, NULL, "predict|predict_with_aux|score", .doc = "What a line has."},
        {"shard_id", TYPE_INT, "0", "[0, 99999]",
         .doc = "It takes this example, and every `num_shards`-th after it."},
        {"num_shards", TYPE_INT, "1", "[1, 99999]", .doc = "How many programs share the split."},
        NO_EFFECT("checkpoint_period", "None"),
        {0}}};

const struct configurable t5x_trainer =
    T5X_ROW("t5x.trainer", "Trainer", "T5X's training step.",
            {"learning_rate_fn", TYPE_PART, NULL, "create_learning_rate_scheduler",
             .doc = "The learning rate."},
            {"num_microbatches", TYPE_INT | TYPE_NONE, NULL, "[0, 1e6]",
             .doc = "It must divide the batch. None and 0 mean one."},
            REFUSED("weight_metrics_computer", "None"), {0});

const struct configurable nan_action =
    T5X_ROW("t5x.trainer", "TerminateOnNanAction",
            "ginc stops at any loss that is not finite, also without this.",
            NO_EFFECT("task", NULL), NO_EFFECT("metric", "'loss'"), {0});

const struct configurable seqio_evaluator = T5X_ROW(
    "seqio", "Evaluator", "Decodes each task's split, and scores it.",
    {"num_examples", TYPE_INT | TYPE_NONE, "None", "[1, inf)", .on_resume = GINC_MAY_CHANGE,
     .doc = "The first so many of each task. None is all."},
    {"logger_cls", TYPE_FUNCTION | TYPE_LIST, "()", "PyLoggingLogger|TensorBoardLogger|JSONLogger",
     .on_resume = GINC_MAY_CHANGE, .doc = "Where the results go."},
    NO_EFFECT("use_memory_cache", "True"), {0});

const struct configurable json_logger = T5X_ROW(
    "seqio", "JSONLogger", "Writes metrics and predictions to `inference_eval/`.",
    {"write_n_results", TYPE_INT | TYPE_NONE, "None", "[0, inf)", .on_resume = GINC_MAY_CHANGE,
     .doc = "None writes all examples, and 0 only the metrics."},
    {0});

const struct configurable placement =
    T5X_ROW(NULL, "Placement", "Where a config of T5X's runs.",
            {"strategy", TYPE_STRATEGY, "'auto'", .on_resume = GINC_MAY_CHANGE,
             .doc = "As ginc's `train.strategy`."},
            {0});

static const struct configurable *choose_root(const struct config *config) {
    const struct configurable *const roots[] = {&t5x_train, &t5x_evaluate, &t5x_infer},
                                     *chosen = NULL;
    for (size_t i = 0; i < COUNT_OF(roots); i++) {
        const struct binding *model =
            config_find(config, "", 0, roots[i], find_param(roots[i], "model"));
        if (model && chosen) {
            diag_error_hint(config->diag, model->span, "give the run file of one",
                            "both %s and %s have a model", chosen->name, roots[i]->name);
            return NULL;
        }
        chosen = model ? roots[i] : chosen;
    }
    if (!chosen)
        diag_error_hint(
            config->diag, (struct span){0}, "add a run file, such as t5x/configs/runs/pretrain.gin",
            "this config has T5X's names, but binds no model to train, evaluate or infer");
    return chosen;
}

/* Null if the root lacks that parameter, or it is None. */
static struct object *part(const struct t5x *t5x, const char *name) {
    return find_param(t5x->root->configurable, name) ? arg_object(t5x->root, name) : NULL;
}

static struct object *trainer_of(const struct t5x *t5x) {
    return t5x->root->configurable == &t5x_train
               ? call_reference(t5x, arg(t5x->root, "trainer_cls"))
               : NULL;
}

static size_t count_microbatches(const struct t5x *t5x) {
    const struct object *trainer = trainer_of(t5x);
    return trainer && arg_size(trainer, "num_microbatches") ? arg_size(trainer, "num_microbatches")
                                                            : 1;
}

/* `settings` may be a scratch copy, while the config is being evaluated. */
static void read_evaluator(const struct t5x *t5x, struct ginc_t5x *settings) {
    if (t5x->root->configurable != &t5x_evaluate && !part(t5x, "infer_eval_dataset_cfg"))
        return;
    const struct object *evaluator = call_reference(t5x, arg(t5x->root, "inference_evaluator_cls"));
    value_list loggers =
        evaluator ? arg_items(t5x->arena, evaluator, "logger_cls") : (value_list){0};
    settings->decoded_examples = evaluator ? arg_size(evaluator, "num_examples") : 0;
    for (size_t i = 0; i < loggers.count; i++) {
        const struct object *logger = call_reference(t5x, loggers.items[i]);
        if (!logger || logger->configurable != &json_logger)
            continue;
        settings->writes_json = true;
        settings->written_examples = arg_is_none(logger, "write_n_results")
                                         ? INT64_MAX
                                         : arg_size(logger, "write_n_results");
    }
}

static bool holds_only_nan_actions(const struct value *value) {
    value = value_unraw(value);
    bool ok = value->kind != VALUE_REFERENCE &&
              (value->kind != VALUE_OBJECT || value->object->configurable == &nan_action);
    for (size_t i = 0; ok && value_is_container(value) && i < value->count; i++)
        ok = holds_only_nan_actions(value->items[i]);
    return ok;
}

struct object *evaluate_t5x(struct evaluator *evaluator, enum gpu_policy policy) {
    static const char *const data[] = {"train_dataset_cfg", "train_eval_dataset_cfg",
                                       "infer_eval_dataset_cfg", "dataset_cfg"};
    struct diag *diag = evaluator->config->diag;
    const struct configurable *root = choose_root(evaluator->config);
    const struct value *result = root ? evaluate_call(evaluator, "", root, (struct span){0}) : NULL;
    if (!result || diag->errors)
        return NULL;
    struct t5x t5x = {
        .evaluator = evaluator, .diag = diag, .arena = diag->arena, .root = result->object};
    if (root == &t5x_train && !holds_only_nan_actions(arg(t5x.root, "actions")))
        diag_error(diag, arg_span(t5x.root, "actions"),
                   "the only action that ginc supports is @trainer.TerminateOnNanAction()");
    for (size_t i = 0; i < COUNT_OF(data) && imply_tasks(&t5x, part(&t5x, data[i]));)
        i++;
    read_evaluator(&t5x, &(struct ginc_t5x){0});
    call_reference(&t5x, arg(part(&t5x, "model"), "decode_fn"));
    implied(&t5x, &predict_method);
    implied(&t5x, &path_map);
    size_t microbatches = count_microbatches(&t5x);
    struct object *place = implied(&t5x, &placement);
    if (diag->errors)
        return NULL;
    choose_target(evaluator, place, microbatches, policy);
    return t5x.root;
}

static void plan_periods(const struct t5x *t5x) {
    struct ginc_settings *settings = &t5x->experiment->settings;
    const struct object *root = t5x->root,
                        *saving = arg_object(part(t5x, "checkpoint_cfg"), "save");
    size_t evaluations = settings->eval_steps = arg_size(root, "eval_period");
    size_t saves = settings->checkpoint_steps = saving ? arg_size(saving, "period") : 0;
    size_t shorter = saves && (saves < evaluations || !evaluations) ? saves : evaluations;
    settings->kept_checkpoints = saving ? arg_size(saving, "keep") : 0;
    settings->t5x.saves_first = saving;
    settings->t5x.evaluates_first = arg_int(root, "run_eval_before_training");
    settings->max_eval_batches = arg_size(root, "eval_steps");
    settings->log_steps = settings->summary_steps = !arg_is_none(root, "stats_period")
                                                        ? arg_size(root, "stats_period")
                                                    : shorter ? shorter
                                                              : USUAL_LOG_STEPS;
}

static bool plan_batches(const struct t5x *t5x) {
    struct experiment *experiment = t5x->experiment;
    struct ginc_settings *settings = &experiment->settings;
    experiment->train_data = experiment->mixture.items[0];
    const struct ginc_task *task = experiment->train_data.settings.task;
    size_t most =
        task->input_length < task->target_length / 2 ? task->input_length : task->target_length / 2;
    settings->t5x.examples_per_row =
        settings->t5x.training.packs ? most : 1; /* a target has a token and its end */
    settings->batch_size = settings->t5x.training.rows;
    return settings->batch_size % settings->num_microbatches == 0 ||
           diag_error(t5x->diag, arg_span(trainer_of(t5x), "num_microbatches"),
                      "Trainer.num_microbatches does not divide the batch of %zu rows",
                      settings->batch_size);
}

static bool prepare_training(const struct t5x *t5x) {
    struct ginc_settings *settings = &t5x->experiment->settings;
    const struct object *root = t5x->root, *decoded = part(t5x, "infer_eval_dataset_cfg"),
                        *forced = part(t5x, "train_eval_dataset_cfg");
    plan_periods(t5x);
    settings->seed = (uint64_t)arg_int(root, "random_seed");
    if (!prepare_restore(t5x, arg_object(part(t5x, "checkpoint_cfg"), "restore")) ||
        !add_data(t5x, part(t5x, "train_dataset_cfg"), TO_TRAIN) || !plan_batches(t5x) ||
        (settings->eval_steps && decoded && !add_data(t5x, decoded, TO_DECODE)) ||
        (settings->eval_steps && settings->max_eval_batches && forced &&
         !add_data(t5x, forced, TO_FORCE)))
        return false;
    size_t first = settings->t5x.first_step;
    settings->has_num_steps = true;
    settings->num_steps = arg_is_none(root, "relative_steps")
                              ? arg_size(root, "total_steps")
                              : first + arg_size(root, "relative_steps");
    if (settings->num_steps < first)
        return diag_error_hint(t5x->diag, arg_span(root, "total_steps"),
                               "it counts the steps that are restored",
                               "total_steps is below the restored step, %zu", first);
    return prepare_optimizer(t5x, arg_object(trainer_of(t5x), "learning_rate_fn"));
}

static bool prepare_script(const struct t5x *t5x) {
    struct experiment *experiment = t5x->experiment;
    struct ginc_t5x *settings = &experiment->settings.t5x;
    enum data_use use = TO_EVALUATE;
    if (settings->root == GINC_T5X_INFER) {
        settings->infer_mode = arg_string(t5x->root, "mode");
        settings->shard_id = arg_size(t5x->root, "shard_id");
        settings->num_shards = arg_size(t5x->root, "num_shards");
        use = equal(settings->infer_mode, "score") ? TO_SCORE : TO_INFER;
        experiment->head.evaluates_penalties = false; /* a score is a plain log-probability */
        if (settings->shard_id >= settings->num_shards)
            return diag_error(t5x->diag, arg_span(t5x->root, "shard_id"),
                              "infer.shard_id must be below infer.num_shards");
    }
    return prepare_restore(t5x, part(t5x, "restore_checkpoint_cfg")) &&
           add_data(t5x, part(t5x, "dataset_cfg"), use) && prepare_optimizer(t5x, NULL);
}

static bool prepare_placement(const struct t5x *t5x) {
    struct experiment *experiment = t5x->experiment;
    const struct object *place = implied(t5x, &placement);
    struct object *strategy = arg_object(place, "strategy");
    experiment->spans.strategy = arg_span(place, "strategy");
    return HOOKS(target, strategy)->prepare(experiment, strategy) &&
           (!experiment->settings.sums_rank_means ||
            diag_error(t5x->diag, arg_span(strategy, "scale_loss"),
                       "T5X's loss is a sum, so scale_loss must be True"));
}

/* `predict` and `generate` take the first task that has inputs, or else fill in sentinels. */
static void choose_main_task(struct experiment *experiment) {
    const struct ginc_task *chosen = main_source(experiment)->settings.task;
    for (size_t i = 0; i < experiment->mixture.count && chosen->kind != &ginc_text_to_text; i++)
        chosen = experiment->mixture.items[i].settings.task;
    experiment->task = *chosen;
    experiment->task.text_metrics = 0;
}

struct experiment *prepare_t5x(struct evaluator *evaluator, struct object *root,
                               const char *data_dir) {
    struct diag *diag = evaluator->config->diag;
    struct experiment *experiment = NEW(diag->arena, struct experiment);
    struct t5x t5x = {.evaluator = evaluator,
                      .diag = diag,
                      .arena = diag->arena,
                      .root = root,
                      .experiment = experiment};
    bool trains = root->configurable == &t5x_train;
    const char *key = trains ? "model_dir" : "output_dir";
    size_t microbatches = count_microbatches(&t5x);
    *experiment = (struct experiment){
        .diag = diag,
        .arena = diag->arena,
        .data_dir = data_dir,
        .spans.model = arg_span(root, "model"),
        .settings = {.batch_size = 1,
                     .num_microbatches = microbatches,
                     .log_steps = 1,
                     .summary_steps = 1,
                     .eval_batch_size =
                         microbatches > EVALUATED_AT_ONCE ? microbatches : EVALUATED_AT_ONCE,
                     .t5x.root = trains                             ? GINC_T5X_TRAIN
                                 : root->configurable == &t5x_infer ? GINC_T5X_INFER
                                                                    : GINC_T5X_EVALUATE}};
    struct ginc_settings *settings = &experiment->settings;
    if (!*arg_string(root, key))
        diag_error(diag, arg_span(root, key), "%s is empty", key);
    settings->model_dir = map_path(&t5x, arg_string(root, key), arg_span(root, key));
    read_evaluator(&t5x, &settings->t5x);
    if (diag->errors || !prepare_placement(&t5x) || !prepare_model(&t5x) ||
        !(trains ? prepare_training : prepare_script)(&t5x))
        return NULL;
    size_t rows = settings->batch_size > settings->eval_batch_size ? settings->batch_size
                                                                   : settings->eval_batch_size;
    if (rows * (settings->max_length + settings->max_target_length) > INT32_MAX) {
        diag_error(diag, root->span, "a batch of %zu such rows is past the limit of 2^31 tokens",
                   rows);
        return NULL;
    }
    choose_main_task(experiment);
    experiment->record = record_config(evaluator, root);
    return experiment;
}
