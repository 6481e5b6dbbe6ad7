"""Models composed in gin, against Bert and against the same models written in PyTorch."""

import re

import pytest
import torch
from harness import ROOT, RUNS_ALL, WORDS, assert_close
from mixing import attend
from random_models import RandomModel
from safetensors.torch import save_file
from torch.nn import functional
from transformers import LlamaConfig, LlamaForCausalLM


def compose(experiment, text):
    (experiment.folder / "layers.gin").write_text(text)
    experiment.use_model("Serial")
    del experiment.bindings["train.model"]
    experiment.includes = ["layers.gin"]
    weights = experiment.start_from_rough_weights()
    return {name: weight.double().requires_grad_() for name, weight in weights.items()}


def assert_gradients(experiment, weights):
    for name, found in experiment.gradients().items():
        assert_close(found, weights[name].grad, name)


BERT_NAMES = {
    r"embeddings.word_embeddings": "embedding",
    r"embeddings.token_type_embeddings": "embedding.types",
    r"embeddings.position_embeddings": "learned_positions",
    r"embeddings.LayerNorm": "layer_norm",
    r"encoder.layer.(\d).attention.self": r"repeat.\1.residual.attention",
    r"encoder.layer.(\d).attention.output.dense": r"repeat.\1.residual.attention.output",
    r"encoder.layer.(\d).attention.output.LayerNorm": r"repeat.\1.layer_norm",
    r"encoder.layer.(\d).intermediate.dense": r"repeat.\1.residual_1.feed_forward.up",
    r"encoder.layer.(\d).output.dense": r"repeat.\1.residual_1.feed_forward.down",
    r"encoder.layer.(\d).output.LayerNorm": r"repeat.\1.layer_norm_1",
    r"pooler.dense": "dense",
}


def composed_name(name):
    for old, new in BERT_NAMES.items():
        name = re.sub(f"^bert.{old}", f"encoder.{new}", name)
    return name


def test_bert_written_out_of_layers_is_bert_to_the_bit(experiment):
    experiment.use_rows(7, text_count=2)
    weights = experiment.start_from_rough_weights()
    [wanted], gradients = experiment.probe(1), experiment.gradients()
    sizes = "Repeat.times = 3\nEmbedding.hidden_size = 72\nAttention.num_heads = 3\n"
    sizes += "FeedForward.intermediate_size = 100\nLearnedPositions.max_positions = 90\n"
    sizes += "Dropout.rate = 0\nAttention.dropout = 0\n"
    compose(experiment, "include 'ginc/layers/bert.gin'\n" + sizes)
    renamed = {composed_name(name): weight for name, weight in weights.items()}
    save_file(renamed, experiment.export / "model.safetensors")
    assert experiment.probe(1) == [wanted]
    found = experiment.gradients()
    assert found.keys() == renamed.keys()
    for name, gradient in gradients.items():
        assert torch.equal(found[composed_name(name)], gradient), name


LLAMA_NAMES = {
    r"model.embed_tokens": "encoder.embedding",
    r"model.norm": "encoder.rms_norm",
    r"model.layers": "encoder.repeat",
    r"input_layernorm": "residual.rms_norm",
    r"post_attention_layernorm": "residual_1.rms_norm",
    r"mlp.(\w+)_proj": r"residual_1.gated_feed_forward.\1",
} | {
    f"self_attn.{role[0]}_proj": f"residual.attention.{role}"
    for role in ("query", "key", "value", "output")
}


def test_the_rotary_example_is_transformers_llama(experiment):
    (experiment.folder / "train.txt").write_text("\n".join([" ".join(WORDS)] * 3))
    experiment.bindings |= {"train.task": "@CausalLM()", "train.train_data": "'train.txt'"}
    experiment.bindings["train.eval_data"] = None
    weights = compose(experiment, f"include '{ROOT}/examples/fortunes/rotary_sayings.gin'")
    sizes = {"hidden_size": 128, "intermediate_size": 352, "num_attention_heads": 4}
    model = LlamaForCausalLM(
        LlamaConfig(vocab_size=95, num_hidden_layers=2, tie_word_embeddings=True, **sizes)
    )
    theirs = {}
    for name, _ in model.named_parameters():
        ours = name
        for old, new in LLAMA_NAMES.items():
            ours = re.sub(old, new, ours)
        theirs[name] = weights[ours]
    [step] = experiment.probe(1)
    losses, lasts = [], []
    for example in step["examples"]:
        output = torch.func.functional_call(model, theirs, torch.tensor([example["ids"]]))
        logits = output.logits[0] + weights["lm_head.bias"]
        losses += [-logits[place].log_softmax(-1)[label] for place, label in example["scored"]]
        lasts.append(logits[-1])
    (sum(losses) / len(losses)).backward()
    assert_close(torch.tensor(step["logits"]), torch.cat(lasts), "logits")
    assert_gradients(experiment, weights)


EVERYTHING_ELSE = """
train.model = @Serial()
Serial.layers = [@Embedding(), @SinusoidalPositions(), @Repeat(), @wide/Parallel(), @Pooling(),
                 @Activation(), @Dense()]
Embedding.hidden_size = 21
Embedding.scale = 3
Repeat.layers = [@Residual(), @LayerNorm(), @gate/Parallel()]
Repeat.times = 3
Repeat.share_weights = True
Residual.layers = @Attention()
Attention.num_heads = 3
gate/Parallel.layers = [@same/Serial(), @gate/Dense()]
gate/Parallel.merge = 'multiply'
gate/Dense.activation = 'sigmoid'
same/Serial.layers = []
wide/Parallel.layers = [@narrow/Dense(), @sum/Parallel()]
wide/Parallel.merge = 'concat'
narrow/Dense.units = 5
narrow/Dense.use_bias = False
sum/Parallel.layers = [@FeedForward(), %MIXER]
FeedForward.activation = 'relu'
Activation.activation = 'gelu_tanh'
"""


@pytest.mark.parametrize(("kind", "pads"), [("mean", False), ("mean", True), ("last", True)])
def test_every_other_layer(experiment, kind, pads):
    experiment.bindings |= {"MIXER": "@Fourier()" if pads else "@same/Serial()"}
    experiment.bindings |= {"Pooling.kind": repr(kind), "train.num_microbatches": 2}
    weights = compose(experiment, EVERYTHING_ELSE)
    assert not any(".0." in name for name in weights)

    def dense(path, x):
        return functional.linear(x, weights[f"{path}.weight"], weights.get(f"{path}.bias"))

    def forward(ids):
        real, columns = sum(token != 0 for token in ids), torch.arange(21)
        angles = torch.arange(len(ids))[:, None] / 1e4 ** (columns.double() // 2 * 2 / 21)
        x = 3 * weights["encoder.embedding.weight"][ids]
        x = x + torch.where(columns % 2 == 0, angles.sin(), angles.cos())
        path = "encoder.repeat.residual.attention."
        gain, shift = (weights[f"encoder.repeat.layer_norm.{k}"] for k in ("weight", "bias"))
        for _ in range(3):
            x = x + dense(path + "output", attend(x, lambda n, x: dense(path + n, x), 3, real))
            x = functional.layer_norm(x, [21], gain, shift)
            x = x * dense("encoder.repeat.parallel.dense", x).sigmoid()
        path = "encoder.parallel.parallel.feed_forward."
        total = dense(path + "down", dense(path + "up", x).relu())
        total = total + (torch.fft.fft2(x).real if pads else x)
        x = torch.cat([dense("encoder.parallel.dense", x), total], 1)[:real]
        x = functional.gelu(x.mean(0) if kind == "mean" else x[-1], approximate="tanh")
        return dense("classifier", dense("encoder.dense", x))

    [step] = experiment.probe(1)
    assert all(len(example["ids"]) == 80 for example in step["examples"]) == pads
    logits = torch.stack([forward(example["ids"]) for example in step["examples"]])
    functional.cross_entropy(logits, torch.tensor(experiment.labels[:7])).backward()
    assert_close(torch.tensor(step["logits"]), logits.flatten(), "logits")
    assert_gradients(experiment, weights)


@pytest.mark.parametrize("seed", range(100 if RUNS_ALL else 6))
def test_random_compositions(experiment, seed):
    task = ["TextClassification", "MaskedLM", "CausalLM"][seed % 3]
    model = RandomModel(seed, pools=seed % 3 == 0, causal=task == "CausalLM")
    experiment.bindings |= {"train.task": f"@{task}()", "train.max_length": 12}
    experiment.bindings["train.num_microbatches"] = 1 + seed % 2
    model.weights = weights = compose(experiment, model.text)
    [step] = experiment.probe(1)
    losses = []
    for example, label in zip(step["examples"], experiment.labels, strict=False):
        x = model.encode(example["ids"])
        if task == "TextClassification":
            losses.append(-model.dense("classifier", x)[0].log_softmax(-1)[label])
        else:
            logits = x @ weights["encoder.embedding.weight"].T + weights["lm_head.bias"]
            losses += [-logits[at].log_softmax(-1)[token] for at, token in example["scored"]]
    (sum(losses) / len(losses)).backward()
    gradients = experiment.gradients()
    largest = max(
        weights[name].grad.abs().max() for name in gradients if not name.startswith("hermite")
    )
    for name, found in gradients.items():
        if name.startswith("hermite") or ".random_mixing" in name:
            assert not found.any()
        else:
            assert_close(found, weights[name].grad, name, floor=1e-5 * largest)
