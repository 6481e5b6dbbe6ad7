/* The flags and settings of Keras. */
#include "driver/migrating/migrating.h"

static const struct migration rows[] = {
    {.names = {"SGD"},
     .form = "`train.optimizer = @SGD()`, `train.learning_rate = 0.01`",
     .note = "With momentum, the two differ once the rate changes: ginc applies it outside the "
             "running sum."},
    {.names = {"Adagrad"},
     .form = "`train.optimizer = @Adagrad()`, `Adagrad.initial_accumulator_value = 0.1`, "
             "`Adagrad.epsilon = 1e-7`",
     .note = "Epsilon is outside the root, as in Keras's legacy class."},
    {.names = {"Adadelta"},
     .form = "`train.optimizer = @Adadelta()`, `Adadelta.rho = 0.95`, `Adadelta.epsilon = 1e-7`",
     .note = "The rule is the same."},
    {.names = {"RMSprop"},
     .form = "`train.optimizer = @RMSprop()`, `RMSprop.rho = 0.9`, `RMSprop.epsilon = 1e-7`",
     .note = "Epsilon is outside the root, and the rate is outside the momentum."},
    {.names = {"Adam"},
     .form = "`train.optimizer = @Adam()`, `Adam.epsilon = 1e-7`",
     .note = "Keras adds epsilon before the bias correction, so at the first step its epsilon "
             "counts 32 times as much."},
    {.names = {"AdamW"},
     .form = "`AdamW.epsilon = 1e-7`, `AdamW.weight_decay = 0.004`, `AdamW.include_in_weight_decay "
             "= '.'`",
     .note = "Keras decays every weight. Epsilon is as for `Adam`."},
    {.names = {"Adamax"},
     .form = "`train.optimizer = @Adamax()`, `Adamax.epsilon = 1e-7`",
     .note = "Epsilon is added before the maximum is taken, not after."},
    {.names = {"Nadam"},
     .form = "`train.optimizer = @Nadam()`, `Nadam.epsilon = 1e-7`, `Nadam.momentum_decay = 1`",
     .note = "For the legacy class, leave the decay at 0.004."},
    {.names = {"Ftrl"},
     .form = "`train.optimizer = @Ftrl()`",
     .note = "The rule and the defaults are Keras's."},
    {.names = {"amsgrad"}, .form = "`AdamW.amsgrad = True`", .note = "`Adam` has it too."},
    {.names = {"nesterov", "momentum"},
     .form = "`train.optimizer = @SGD()`, `SGD.momentum = 0.9`, `SGD.nesterov = True`",
     .note = "`RMSprop` has a momentum too."},
    {.names = {"centered"}, .form = "`train.optimizer = @RMSprop()`, `RMSprop.centered = True`"},
    {.names = {"global_clipnorm"},
     .form = "`train.max_grad_norm = 1.0`",
     .note = "Keras's default is None."},
    {.names = {"clipnorm", "clipvalue"},
     .form = "Not supported",
     .note = "Only the global norm can be clipped."},
    {.names = {"SparseCategoricalCrossentropy", "CategoricalCrossentropy", "label_smoothing"},
     .form = "`TextClassification.loss = @CategoricalCrossentropy()`, "
             "`TextClassification.label_smoothing = 0.1`",
     .note = "The two are one loss here."},
    {.names = {"CategoricalFocalCrossentropy", "CategoricalHinge", "Hinge", "SquaredHinge"},
     .form = "`TextClassification.loss = @CategoricalHinge()`",
     .note = "Each has the same name in ginc."},
    {.names = {"KLDivergence"},
     .form = "`TextClassification.loss = @KLDivergence()`",
     .note = "ginc applies the softmax first."},
    {.names = {"BinaryCrossentropy", "BinaryFocalCrossentropy"},
     .form = "`TextClassification.multi_label = True`, `TextClassification.loss = "
             "@BinaryFocalCrossentropy()`"},
    {.names = {"MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError",
               "MeanSquaredLogarithmicError", "Huber", "LogCosh", "Poisson", "CosineSimilarity"},
     .form = "`train.task = @Regression()`, `train.train_data = 'scores.csv'`, `Regression.loss = "
             "@Huber()`",
     .note = "Each has the same name in ginc. With `Poisson`, the model's output is the rate's "
             "logarithm."},
    {.names = {"from_logits"},
     .form = "Not needed",
     .note = "Losses for classes always take logits."},
};

const struct migration_guide keras_guide = {
    .trainer = "Keras",
    .introduction = "ginc has Keras's parameter names, with PyTorch's rules and defaults. These "
                    "forms set Keras's defaults. The rate is always `train.learning_rate`, and no "
                    "optimizer has a default of its own for it.",
    .rows = rows,
    .row_count = COUNT_OF(rows),
};
