"""Each loss, and its gradient, against Keras; and the metrics against scikit-learn and SciPy."""

import json
import os
import random

import pytest
import torch
from harness import load
from safetensors.torch import load_file
from scipy import stats
from sklearn import metrics
from test_pretrained import assert_gradients
from tiny_models import logits_of, save_model

os.environ["KERAS_BACKEND"] = "torch"
import keras  # noqa: E402

LOGITS, SMOOTH = {"from_logits": True}, {"from_logits": True, "label_smoothing": 0.2}
CASES = [
    ("one", "SparseCategoricalCrossentropy", LOGITS),
    ("one", "CategoricalCrossentropy", SMOOTH),
    ("one", "CategoricalFocalCrossentropy", SMOOTH | {"gamma": 1.5}),
    *(("one", name, {}) for name in ("CategoricalHinge", "KLDivergence", "Hinge")),
    ("many", "BinaryCrossentropy", SMOOTH),
    ("many", "BinaryFocalCrossentropy", LOGITS | {"apply_class_balancing": True}),
    ("many", "SquaredHinge", {}),
    ("numbers", "Huber", {"delta": 0.7}),
    *(("numbers", f"Mean{name}Error", {}) for name in ("Squared", "Absolute")),
    *(("numbers", f"Mean{name}Error", {}) for name in ("AbsolutePercentage", "SquaredLogarithmic")),
    *(("numbers", name, {}) for name in ("LogCosh", "Poisson", "CosineSimilarity")),
]


def use_targets(experiment, kind, count):
    """Returns them as a matrix with three columns."""
    experiment.use_rows(count, text_count=1)
    rng = random.Random(0)
    rows = torch.eye(3)[experiment.labels].tolist()
    if kind != "one":
        rows = [
            [rng.randint(0, 1) if kind == "many" else rng.randint(1, 9) / 4 for _ in row]
            for row in rows
        ]
    labels = {
        "one": experiment.labels,
        "many": [[i for i, bit in enumerate(row) if bit] for row in rows],
        "numbers": rows,
    }[kind]
    pairs = zip(experiment.texts[0], labels, strict=True)
    lines = [json.dumps({"text": text, "label": label}) + "\n" for text, label in pairs]
    (experiment.folder / "train.jsonl").write_text("".join(lines))
    experiment.bindings |= dict.fromkeys(["train.train_data", "train.eval_data"], "'train.jsonl'")
    experiment.bindings["train.task"] = (
        "'regression'" if kind == "numbers" else "'text-classification'"
    )
    return torch.tensor(rows, dtype=torch.float32)


def start(experiment, kind):
    problem = {"problem_type": "regression"} if kind == "numbers" else {}
    save_model("bert", experiment.folder / "source", num_labels=3, **problem)
    experiment.use_pretrained("source")
    model, tokenizer = load(experiment.folder / "source")
    return model, logits_of(model, tokenizer, *experiment.texts)


@pytest.mark.parametrize(("kind", "name", "options"), CASES)
def test_a_keras_loss(experiment, kind, name, options):
    targets = use_targets(experiment, kind, 7)
    model, outputs = start(experiment, kind)
    task = "Regression" if kind == "numbers" else "TextClassification"
    experiment.bindings[f"{task}.loss"] = repr(name)
    for key, value in options.items():
        if key != "from_logits":
            experiment.bindings[f"{task if key == 'label_smoothing' else name}.{key}"] = value
    outputs = {"KLDivergence": outputs.softmax(-1), "Poisson": outputs.exp()}.get(name, outputs)
    targets = targets.argmax(-1) if "Sparse" in name else targets
    loss = getattr(keras.losses, name)(**options)(targets, outputs)
    loss.backward()
    assert experiment.probe(1)[0]["loss"] == pytest.approx(loss.item(), rel=2e-5)
    assert load_file(experiment.folder / "gradients-0.safetensors")["classifier.bias"].any()
    assert_gradients(experiment, model, floor=1e-6 * max(1, loss.item()))


def test_class_weights_give_pytorch_s_weighted_mean_across_microbatches(experiment):
    use_targets(experiment, "one", 7)
    model, logits = start(experiment, "one")
    experiment.bindings["TextClassification.class_weights"] = {"0": 5, "2": 0.5}
    experiment.bindings["train.num_microbatches"] = 3
    weights = torch.tensor([5, 1, 0.5])
    loss = torch.nn.functional.cross_entropy(logits, torch.tensor(experiment.labels), weights)
    loss.backward()
    assert experiment.probe(1)[0]["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert_gradients(experiment, model)


def test_a_loss_that_does_not_fit_is_refused(experiment):
    said = experiment.ginc("--gin.TextClassification.loss=mse", status=1)
    assert "MeanSquaredError does not fit rows with one label" in said


@pytest.mark.parametrize("kind", ["one", "many", "numbers"])
def test_the_metrics(experiment, kind):
    targets = use_targets(experiment, kind, 60)
    experiment.bindings["train.learning_rate"] = 1e-3
    final = experiment.train()
    outputs = logits_of(*load(experiment.export), *experiment.texts).detach()
    predictions = experiment.program("predict", "train.jsonl")
    if kind == "numbers":
        values = torch.tensor([row["value"] for row in predictions])
        assert torch.allclose(values, outputs, atol=1e-5)
        for name, measure in {"pearson": stats.pearsonr, "spearman": stats.spearmanr}.items():
            each = [measure(x, y)[0] for x, y in zip(targets.T, values.T, strict=True)]
            assert final[f"eval_{name}"] == pytest.approx(sum(each) / 3, abs=1e-5)
        return
    actual, found = (
        (targets, outputs > 0) if kind == "many" else (targets.argmax(1), outputs.argmax(1))
    )
    assert final["eval_accuracy"] == pytest.approx(metrics.accuracy_score(actual, found))
    by_class = metrics.f1_score(actual, found, average=None)
    assert list(final["eval_class_f1"].values()) == pytest.approx(by_class.tolist())
    if kind == "many":
        assert final["eval_micro_f1"] == pytest.approx(
            metrics.f1_score(actual, found, average="micro")
        )
        assert predictions[0]["labels"] == [str(i) for i in range(3) if found[0, i]]
    else:
        assert final["eval_confusion"] == metrics.confusion_matrix(actual, found).tolist()
