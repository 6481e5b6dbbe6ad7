"""The updates of each optimizer, and each schedule, against PyTorch, Keras and optax.

The oracles are given ginc's own gradients, so that any difference is the optimizer's.
"""

import os
import re

import pytest
import torch
import transformers as hf
from harness import RUNS_ALL, assert_close, json_lines
from safetensors.torch import load_file

os.environ["KERAS_BACKEND"] = "torch"
import keras  # noqa: E402
import optax  # noqa: E402

STEPS, WARMUP, CLIP = 50 if RUNS_ALL else 16, 4, 2.0
EXEMPT = "position_embeddings|wpe"
DECAY = {"weight_decay": 0.3}


def decays(name, weight):
    return name == "classifier.bias" or (weight.ndim == 2 and not re.search(EXEMPT, name))


def check_updates(experiment, name, settings, peak, oracle, model="Bert"):
    """`oracle` takes the weights, and each step's rate and gradients. It returns the weights."""
    experiment.use_model(model, num_layers=1, hidden_size=20, num_heads=2, max_positions=80)
    experiment.bindings |= {f"{name}.{key}": repr(value) for key, value in settings.items()}
    experiment.bindings |= {
        "train.optimizer": repr(name.lower()),
        "train.batch_size": 2,
        "train.num_steps": STEPS,
        "train.learning_rate": peak,
        "train.max_grad_norm": CLIP,
        "PolynomialDecay.warmup_steps": WARMUP,
        f"{name}.exclude_from_weight_decay": repr(EXEMPT),
        f"{name}.include_in_weight_decay": "'classifier.bias'" if model == "Bert" else None,
    }
    start = experiment.start_from_rough_weights()
    experiment.probe(STEPS)
    steps = []
    for step in range(STEPS):
        gradients = experiment.gradients(step)
        norm = torch.cat([g.flatten() for g in gradients.values()]).double().norm()
        rate = peak * min(step / WARMUP, (STEPS - step) / (STEPS - WARMUP))
        steps.append((rate, {k: g * min(1, CLIP / norm.item()) for k, g in gradients.items()}))
    [words] = [key for key in start if re.search("word_embeddings|wte", key)]
    touches = sum(gradients[words].abs().sum(1) > 0 for _, gradients in steps)
    assert touches.min() == 0 and 0 < touches.median() < STEPS

    found = load_file(experiment.folder / "after/model.safetensors")
    for key, wanted in oracle({k: w.clone() for k, w in start.items()}, steps).items():
        # A weight is far larger than its change, so the change is the sharper test.
        assert_close(found[key] - start[key], wanted - start[key], f"{key} ", floor=1e-6)


@pytest.mark.parametrize(
    ("name", "peak", "settings"),
    [
        ("SGD", 0.1, {}),
        ("SGD", 0.05, {"momentum": 0.9, "nesterov": True} | DECAY),
        ("Adagrad", 0.02, {}),
        ("Adagrad", 0.05, {"initial_accumulator_value": 0.1, "epsilon": 0.1} | DECAY),
        ("Adadelta", 1.0, DECAY),
        ("RMSprop", 0.002, {}),
        (
            "RMSprop",
            0.002,
            {"rho": 0.8, "momentum": 0.5, "centered": True, "epsilon": 1e-3} | DECAY,
        ),
        ("Adam", 0.01, {"amsgrad": True, "beta_2": 0.8} | DECAY),
        ("AdamW", 0.01, {"beta_1": 0.5} | DECAY),
        ("Adamax", 0.01, {"beta_2": 0.9} | DECAY),
        ("Nadam", 0.01, {}),
        ("Nadam", 0.01, {"momentum_decay": 1.0} | DECAY),
    ],
)
def test_as_in_pytorch(experiment, name, peak, settings):
    def oracle(weights, steps):
        renamed = {"epsilon": "eps", "rho": "alpha" if name == "RMSprop" else "rho"}
        options = {renamed.get(key, key): value for key, value in settings.items()}
        if "dam" in name:
            options["betas"] = (options.pop("beta_1", 0.9), options.pop("beta_2", 0.999))
        weights = {key: weight.double() for key, weight in weights.items()}
        groups = [
            {"params": [w]} | ({} if decays(key, w) else {"weight_decay": 0})
            for key, w in weights.items()
        ]
        optimizer = getattr(torch.optim, name.replace("Nadam", "NAdam"))(groups, **options)
        for rate, gradients in steps:
            for group, key in zip(optimizer.param_groups, weights, strict=True):
                group["lr"], weights[key].grad = rate, gradients[key].double()
            optimizer.step()
        return weights

    check_updates(experiment, name, settings, peak, oracle)


PENALTIES = {f"{kind}_regularization_strength": 0.02 for kind in ("l1", "l2", "l2_shrinkage")}


@pytest.mark.parametrize(
    "settings", [{}, PENALTIES | DECAY | {"beta": 0.1, "learning_rate_power": -0.3}]
)
def test_ftrl_as_in_keras(experiment, settings):
    def oracle(weights, steps):
        variables = {key: keras.Variable(weight) for key, weight in weights.items()}
        optimizer = keras.optimizers.Ftrl(**settings)
        optimizer.exclude_from_weight_decay(
            [variables[key] for key, weight in weights.items() if not decays(key, weight)]
        )
        for rate, gradients in steps[1:]:  # Keras would divide by the first rate, which is 0
            optimizer.learning_rate = rate
            optimizer.apply([gradients[key] for key in variables], list(variables.values()))
        return {key: variable.value.detach() for key, variable in variables.items()}

    check_updates(experiment, "Ftrl", settings, 0.3, oracle)


@pytest.mark.parametrize(("model", "unscaled"), [("Gpt2", None), ("Bert", "LayerNorm")])
def test_lamb_as_in_optax(experiment, model, unscaled):
    """GPT-2 joins queries, keys and values in one tensor, which has one norm."""

    def oracle(weights, steps):
        rates = torch.tensor([rate for rate, _ in steps]).numpy()
        for key, weight in weights.items():
            rule = optax.adamw if unscaled and unscaled in key else optax.lamb
            optimizer = rule(1.0, eps=1e-6, weight_decay=0.3 * decays(key, weight))
            value, state = weight.numpy(), optimizer.init(weight.numpy())
            for rate, (_, gradients) in zip(rates, steps, strict=True):
                change, state = optimizer.update(gradients[key].numpy(), state, value)
                value = value + rate * change.__array__()
            weights[key] = torch.tensor(value)
        return weights

    settings = DECAY | {"exclude_from_layer_adaptation": unscaled}
    check_updates(experiment, "Lamb", settings, 0.02, oracle, model)


def test_lion_as_in_optax(experiment):
    def oracle(weights, steps):
        for key, weight in weights.items():
            optimizer = optax.lion(1.0, b1=0.8, b2=0.95, weight_decay=0.3 * decays(key, weight))
            value, state = weight.numpy(), optimizer.init(weight.numpy())
            for rate, gradients in steps:
                change, state = optimizer.update(gradients[key].numpy(), state, value)
                value = value + rate * change.__array__()
            weights[key] = torch.tensor(value)
        return weights

    check_updates(experiment, "Lion", DECAY | {"beta_1": 0.8, "beta_2": 0.95}, 0.01, oracle)


@pytest.mark.parametrize(
    "settings",
    [
        {"min_dim_size_to_factor": 0},
        {"min_dim_size_to_factor": 20, "beta_1": 0.7, "decay_rate": 0.5, "clipping_threshold": 1.2},
        {"factored": False, "multiply_by_parameter_scale": False, "clipping_threshold": None},
    ],
)
def test_adafactor_as_in_optax(experiment, settings):
    def oracle(weights, steps):
        rates = torch.tensor([rate for rate, _ in steps]).numpy()
        options = {key.replace("beta_1", "momentum"): value for key, value in settings.items()}
        optimizer = optax.adafactor(lambda count: rates[count], **options)
        for key, weight in weights.items():
            value, state = weight.numpy(), optimizer.init(weight.numpy())
            for rate, gradients in steps:
                change, state = optimizer.update(gradients[key].numpy(), state, value)
                value = value * (1 - rate * 0.3 * decays(key, weight)) + change.__array__()
            weights[key] = torch.tensor(value)
        return weights

    check_updates(experiment, "Adafactor", DECAY | settings, 0.03, oracle)


def test_inverse_sqrt_has_the_known_rates_of_t5x(experiment):
    experiment.use_model("Bert", num_layers=1, hidden_size=4, num_heads=1)
    experiment.bindings |= {"train.schedule": "@InverseSqrt()", "InverseSqrt.warmup_steps": 1000}
    experiment.bindings |= {"InverseSqrt.min_lr": 1e-8, "train.learning_rate": 0.5 / 1000**0.5}
    experiment.bindings |= {"train.num_steps": 4001, "train.batch_size": 1}
    experiment.train()
    lines = json_lines((experiment.folder / "run/metrics.jsonl").read_text())
    rates = [lines[step]["learning_rate"] for step in (0, 500, 1000, 4000)]
    assert rates == pytest.approx([1e-8, 0.00790569, 0.01581139, 0.00790569], rel=1e-6)


@pytest.mark.parametrize(
    ("name", "settings", "theirs", "options"),
    [
        ("CosineDecay", {"warmup_steps": 3}, "cosine", None),
        ("CosineDecay", {"warmup_steps": 0, "end_lr": 0.1}, "cosine_with_min_lr", {"min_lr": 0.1}),
        ("InverseSqrt", {"warmup_steps": 3}, "inverse_sqrt", None),
        ("InverseSqrt", {"warmup_steps": 0}, "inverse_sqrt", None),
        ("InverseSqrt", {"warmup_steps": 5, "timescale": 2}, "inverse_sqrt", {"timescale": 2}),
        ("Constant", {"warmup_steps": 3}, "constant_with_warmup", None),
    ],
)
def test_schedules_as_in_transformers(experiment, name, settings, theirs, options):
    experiment.use_model("Bert", num_layers=1, hidden_size=4, num_heads=1)
    experiment.bindings |= {f"{name}.{key}": value for key, value in settings.items()}
    experiment.bindings |= {"train.schedule": f"@{name}()", "train.optimizer": "'sgd'"}
    experiment.bindings |= {"train.num_steps": 20, "train.learning_rate": 0.5}
    experiment.train()
    optimizer = torch.optim.SGD([torch.zeros(1)], lr=0.5)
    schedule = hf.get_scheduler(theirs, optimizer, settings["warmup_steps"], 20, options)
    lines = json_lines((experiment.folder / "run/metrics.jsonl").read_text())
    wanted = [0.5 * schedule.lr_lambdas[0](step) for step in range(20)]
    assert [line["learning_rate"] for line in lines] == pytest.approx(wanted, rel=2e-6)
