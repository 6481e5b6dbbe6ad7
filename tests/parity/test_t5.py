"""T5 and its relatives, against transformers."""

import random

import pytest
import torch
import transformers as hf
from harness import RUNS_ALL, WORDS, assert_close, edit_json, load
from safetensors.torch import load_file, save_file
from tiny_t5 import loss_of, save_t5, use_pairs
from transformers.models.t5.modeling_t5 import T5Attention

SEQ2SEQ = hf.AutoModelForSeq2SeqLM


def tokenized(tokenizer, pairs, max_target_length):
    return [
        {
            "ids": tokenizer(text, truncation=True, max_length=150).input_ids,
            "labels": tokenizer(target, truncation=True, max_length=max_target_length).input_ids,
        }
        for text, target in pairs
    ]


def check_logits(model, example):
    found = torch.tensor(example["logits"]).view(-1, model.config.vocab_size)
    start = model.config.decoder_start_token_id
    read = torch.tensor([[start, *found.argmax(1).tolist()[:-1]]])
    wanted = model(torch.tensor([example["ids"]]), decoder_input_ids=read).logits[0]
    assert_close(found, wanted, "logits")


def check_training(experiment, model, steps):
    """Each step's loss, gradients and logits, and then the weights. Returns the examples."""
    experiment.bindings |= {"train.num_steps": steps, "train.schedule": "@Constant()"}
    experiment.bindings |= {"train.learning_rate": 0.001, "AdamW.epsilon": 1e-4}
    groups = [{"params": [w], "weight_decay": 0.01 * (w.ndim == 2)} for w in model.parameters()]
    optimizer = torch.optim.AdamW(groups, lr=0.001, eps=1e-4)
    lines = experiment.probe(steps)
    for step, line in enumerate(lines):
        optimizer.zero_grad()
        loss = loss_of(model, line["examples"])
        loss.backward()
        assert line["loss"] == pytest.approx(loss.item(), rel=1e-4)
        found = experiment.gradients(step)
        assert found.keys() == dict(model.named_parameters()).keys()
        for name, weight in model.named_parameters():
            assert_close(found[name], weight.grad, name)
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimizer.step()
        for example in line["examples"]:
            if example["logits"]:
                check_logits(model, example)
    exported, _ = load(experiment.folder / "after", SEQ2SEQ)
    for name, weight in exported.named_parameters():
        assert_close(weight, model.get_parameter(name), name)
    examples = [example for line in lines for example in line["examples"]]
    assert_close(loss_of(exported, examples[:3]), loss_of(model, examples[:3]), "the export's loss")
    return examples


@pytest.mark.parametrize(("kind", "steps"), [("1.0", 10), ("1.1", 10), ("mt5", 3), ("byt5", 3)])
def test_training(experiment, source, kind, steps):
    model = save_t5(kind, source)
    pairs = use_pairs(experiment)
    examples = check_training(experiment, model, steps)
    assert all(example["logits"] for example in examples)
    for folder in (source, experiment.folder / "after"):
        tokenizer = hf.AutoTokenizer.from_pretrained(folder)
        for example, wanted in zip(examples, tokenized(tokenizer, pairs, 140), strict=False):
            assert example | wanted == example


@pytest.mark.parametrize("seed", range(24 if RUNS_ALL else 4))
def test_random_settings(experiment, source, seed):
    rng = random.Random(seed)
    buckets = rng.choice([4, 7, 8, 20, 32, 64])
    settings = {
        "relative_attention_num_buckets": buckets,
        "relative_attention_max_distance": rng.choice(
            [buckets // 2 + 1, buckets, 2 * buckets, 500]
        ),
        "layer_norm_epsilon": rng.choice([1e-6, 0.1]),
        "feed_forward_proj": rng.choice(["relu", "gelu", "gated-gelu", "gated-silu", "gated-relu"]),
        "tie_word_embeddings": rng.random() < 0.5,
        "decoder_start_token_id": rng.choice([0, 5]),
    }
    later = {"scale_decoder_outputs": rng.random() < 0.5, "dense_act_fn": "tanh"}
    settings |= dict(rng.sample(sorted(later.items()), rng.randrange(3)))
    model = save_t5(rng.choice(["1.0", "1.1", "mt5"]), source, **settings)
    use_pairs(experiment)
    check_training(experiment, model, 1)


@pytest.mark.parametrize("kind", ["1.0", "mt5", "byt5"])
def test_special_tokens_in_text(experiment, source, kind):
    save_t5(kind, source)
    use_pairs(experiment)
    experiment.compile()
    texts = ["w1 <extra_id_0> w2<extra_id_11>w3", "  w4 <pad> é  ｗ5 <unk> x", "<extra_id_200>"]
    found = experiment.program("tokenize", stdin="\n".join(texts))
    assert found == hf.AutoTokenizer.from_pretrained(source)(texts).input_ids


def test_the_embedding_under_another_name(experiment, source):
    model = save_t5("1.1", source)
    weights = load_file(source / "model.safetensors")
    weights["decoder.embed_tokens.weight"] = weights.pop("shared.weight")
    save_file(weights, source / "model.safetensors", {"format": "pt"})
    use_pairs(experiment)
    check_training(experiment, model, 1)


@pytest.mark.parametrize("version", ["1.0", "1.1"])
def test_a_fresh_model_loads_and_starts_as_t5_does(experiment, version):
    pairs = use_pairs(experiment)
    sizes = {"hidden_size": 64, "num_heads": 8, "head_dim": 4, "intermediate_size": 200}
    experiment.use_model("T5", version=repr(version), num_layers=1, num_decoder_layers=2, **sizes)
    experiment.bindings |= {"train.num_steps": 0, "train.eval_data": "'train.jsonl'"}
    found = experiment.train()
    model, tokenizer = load(experiment.export, SEQ2SEQ)
    examples = tokenized(tokenizer, pairs, 140)
    assert found["eval_loss"] == pytest.approx(loss_of(model, examples).item(), rel=1e-5)
    assert (model.lm_head.weight is model.shared.weight) == (version == "1.0")
    theirs = SEQ2SEQ.from_config(model.config)
    for name, weight in model.named_parameters():
        wanted = 1 / 8 if name == "lm_head.weight" else theirs.get_parameter(name).std().item()
        assert weight.std().item() == pytest.approx(wanted, rel=0.2), name


def composed_logits(weights, ids, read):
    """Of the model in test_a_composed_model."""

    def dense(name, x):
        return torch.nn.functional.linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

    def attend(name, x, memory, heads, bias=None):
        q, k, v = (
            dense(f"{name}.{part}", y).view(len(y), heads, -1).transpose(0, 1)
            for part, y in [("query", x), ("key", memory), ("value", memory)]
        )
        mixed = torch.nn.functional.scaled_dot_product_attention(q, k, v, bias)
        return dense(f"{name}.output", mixed.transpose(0, 1).flatten(1))

    def bias_of(stack, length):
        distances = torch.arange(length) - torch.arange(length)[:, None]
        buckets = T5Attention._relative_position_bucket(distances, stack == "encoder", 12, 20)
        bias = weights[f"{stack}.relative_positions_12x2.weight"][buckets].permute(2, 0, 1)
        return bias.masked_fill((distances > 0) & (stack == "decoder"), -torch.inf)

    table = weights["encoder.embedding.weight"]
    x, y = table[ids], table[read]
    x = dense("encoder.dense", attend("encoder.attention", x, x, 2, bias_of("encoder", len(x))))
    y = attend("decoder.attention", y, y, 2, bias_of("decoder", len(y)))
    y = attend("decoder.cross_attention", y, x, 3)
    return y @ table.T + weights["lm_head.bias"]


def test_a_composed_model(experiment):
    use_pairs(experiment)
    experiment.use_model("EncoderDecoder", encoder="@enc/Serial()", decoder="@dec/Serial()")
    experiment.bindings |= {
        "enc/Serial.layers": "[@Embedding(), @Attention(), @Dense()]",
        "dec/Serial.layers": "[@Embedding(), @Attention(), @CrossAttention()]",
        "dec/Attention.causal": True,
        "Embedding.hidden_size": 36,
        "Dense.units": 21,
        "Attention.num_heads": 2,
        "Attention.positions": "@RelativePositions()",
        "RelativePositions.num_buckets": 12,
        "RelativePositions.max_distance": 20,
        "CrossAttention.num_heads": 3,
    }
    weights = {k: w.requires_grad_() for k, w in experiment.start_from_rough_weights().items()}
    [line] = experiment.probe(1)
    examples = line["examples"]
    logits = [composed_logits(weights, e["ids"], [0, *e["labels"][:-1]]) for e in examples]
    labels = torch.tensor([label for example in examples for label in example["labels"]])
    torch.nn.functional.cross_entropy(torch.cat(logits), labels).backward()
    for name, gradient in experiment.gradients().items():
        assert_close(gradient, weights[name].grad, name, floor=1e-9)
    after = load_file(experiment.folder / "after/model.safetensors")
    found = torch.tensor(examples[0]["logits"]).view(-1, logits[0].shape[1])
    read = [0, *found.argmax(1).tolist()[:-1]]
    assert_close(found, composed_logits(after, examples[0]["ids"], read), "logits")


def test_smoothing_and_z_loss(experiment, source):
    model = save_t5("1.0", source)
    use_pairs(experiment)
    experiment.bindings |= {"TextToText.label_smoothing": 0.1, "TextToText.z_loss": 0.01}
    [line] = experiment.probe(1)
    losses = []
    for example in line["examples"]:
        labels = torch.tensor(example["labels"])
        logits = model(torch.tensor([example["ids"]]), labels=labels[None]).logits[0]
        target = torch.full_like(logits, 0.1 / (logits.shape[1] - 1))
        target[range(len(labels)), labels] = 0.9
        divergence = torch.nn.functional.kl_div(logits.log_softmax(1), target, reduction="none")
        losses.append(divergence.sum(1) + 0.01 * logits.logsumexp(1) ** 2)
    loss = torch.cat(losses).mean()
    loss.backward()
    assert line["loss"] == pytest.approx(loss.item(), rel=1e-5)
    for name, gradient in experiment.gradients().items():
        assert_close(gradient, model.get_parameter(name).grad, name)


def test_lora_merges_into_the_export(experiment, source):
    before = save_t5("1.1", source)
    pairs = use_pairs(experiment)
    experiment.bindings |= {"train.adapter": "@LoRA()", "train.eval_data": "'train.jsonl'"}
    experiment.bindings |= {"TextToText.max_target_length": 9}
    found = experiment.train()
    model, tokenizer = load(experiment.export, SEQ2SEQ)
    changed = {n for n, w in model.named_parameters() if not w.equal(before.get_parameter(n))}
    assert {name.split(".")[-2] for name in changed} == {"q", "v"} and len(changed) == 16
    examples = tokenized(tokenizer, pairs, 9)
    assert found["eval_loss"] == pytest.approx(loss_of(model, examples).item(), rel=1e-4)


@pytest.mark.parametrize(("kind", "first_sentinel"), [("1.1", "<extra_id_0>"), ("byt5", "ÿ")])
def test_span_corruption(experiment, source, kind, first_sentinel):
    model = save_t5(kind, source)
    tokenizer = hf.AutoTokenizer.from_pretrained(source)
    text = " ".join(random.Random(0).choices(WORDS, k=500)) + "\n"
    (experiment.folder / "train.txt").write_text(text)
    experiment.bindings |= {"train.task": "@SpanCorruption()", "train.train_data": "'train.txt'"}
    experiment.bindings |= {"train.max_length": 64, "SpanCorruption.noise_density": 0.2}
    experiment.bindings |= {"SpanCorruption.mean_noise_span_length": 2}
    examples = check_training(experiment, model, 2)
    sentinels = [tokenizer.convert_tokens_to_ids(first_sentinel) - k for k in range(7)]
    restored, lengths = [], []
    for example in examples:
        ids, labels = example["ids"], example["labels"]
        assert (len(ids), len(labels), ids[-2:], labels[-1]) == (64, 22, [sentinels[-1], 1], 1)
        starts = [labels.index(sentinel) for sentinel in sentinels] + [21]
        spans = {labels[a]: labels[a + 1 : b] for a, b in zip(starts, starts[1:], strict=False)}
        assert [i for i in ids if i in spans] == sentinels and ids[0] not in spans
        restored += [token for i in ids[:-1] for token in spans.get(i, [i])]
        lengths += map(len, spans.values())
    assert restored == tokenizer(text).input_ids[: 70 * len(examples)]
    assert min(lengths) == 1 and max(lengths) >= 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"is_decoder": True}, "lacks this model's is_decoder"),
        ({"is_encoder_decoder": False}, "lacks this model's is_encoder_decoder"),
        ({"feed_forward_proj": "gated-mish"}, "lacks the activation 'mish'"),
        ({"decoder_start_token_id": 999}, "decoder_start_token_id, 999, is past"),
        ({"relative_attention_max_distance": 16}, "relative_attention_max_distance must be"),
    ],
)
def test_what_ginc_lacks_is_refused(experiment, source, change, message):
    save_t5("1.0", source)
    use_pairs(experiment)
    edit_json(source / "config.json", **change)
    assert message in experiment.ginc("--check", status=1)
