"""FNet against transformers', and its other mixers against that model with the mixing replaced."""

import json

import pytest
import torch
import transformers as hf
from harness import WORDS, assert_close, load
from mixing import attend, fractional_mix
from safetensors.torch import load_file, save_file
from test_pretrained import assert_gradients
from tiny_models import save_pieces
from torch.nn.functional import cross_entropy, linear

SIZES = {"num_layers": 2, "hidden_size": 60, "intermediate_size": 50, "dropout": 0}


def inputs_of(step):
    ids, types = ([row[key] for row in step["examples"]] for key in ("ids", "types"))
    return {"input_ids": torch.tensor(ids), "token_type_ids": torch.tensor(types)}


@pytest.mark.parametrize(("length", "width", "text_count"), [(80, 48, 2), (21, 67, 1)])
def test_a_classifier_loads_trains_and_exports(experiment, length, width, text_count):
    source = experiment.folder / "source"
    sizes = {"vocab_size": 60, "hidden_size": width, "intermediate_size": 50}
    config = hf.FNetConfig(num_hidden_layers=2, num_labels=3, hidden_dropout_prob=0, **sizes)
    torch.manual_seed(0)
    model = hf.FNetForSequenceClassification(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(source)
    save_pieces(source)
    experiment.use_pretrained("source")
    experiment.use_rows(7, text_count)
    experiment.bindings |= {"train.max_length": length, "train.num_microbatches": 2}
    [step] = experiment.probe(1)
    inputs = inputs_of(step)
    assert inputs["input_ids"].shape == (7, length) and 3 in inputs["input_ids"][:, -1]
    output = model.double()(**inputs, labels=torch.tensor(experiment.labels))
    output.loss.backward()
    assert_close(torch.tensor(step["logits"]), output.logits.flatten(), "logits")
    assert_gradients(experiment, model)

    # A short text gets the same answer alone as beside a long one.
    experiment.use_rows(7, text_count=1)
    experiment.bindings["train.sub_model_export_name"] = "'body'"
    experiment.train()
    load(experiment.folder / "run/body", hf.AutoModel)
    trained, tokenizer = load(experiment.export)
    texts = ["w1 w2 w3", " ".join(WORDS[:38])]
    both = experiment.program("predict", stdin="\n".join(texts))
    assert experiment.program("predict", stdin=texts[0]) == both[:1]
    padded = tokenizer(texts, padding="max_length", max_length=length, truncation=True)
    wanted = trained(torch.tensor(padded["input_ids"])).logits.softmax(-1)
    assert_close(torch.tensor([list(row["scores"].values()) for row in both]), wanted, "scores")


def use_text(experiment, task, name, text):
    (experiment.folder / name).write_text(text)
    experiment.use_model("FNet", **SIZES)
    experiment.bindings |= {"train.task": f"@{task}()", "train.train_data": repr(name)}
    experiment.start_from_rough_weights()


def test_pretraining_with_sentencepiece(experiment):
    save_pieces(experiment.folder)
    del experiment.bindings["WordPiece.vocab_file"]
    experiment.bindings |= {
        "train.tokenizer": "@SentencePiece()",
        "SentencePiece.model_file": "'spiece.model'",
        "MaskedLM.sentence_task": "'sentence_order'",
    }
    text = "".join(" ".join(WORDS[i : i + 9]) + "\n" for i in range(30))
    use_text(experiment, "MaskedLM", "text.txt", text)
    [step] = experiment.probe(1)
    model, _ = load(experiment.export, hf.AutoModelForPreTraining)
    inputs = inputs_of(step)
    labels = torch.full_like(inputs["input_ids"], -100)
    for row, example in zip(labels, step["examples"], strict=True):
        for position, label in example["scored"]:
            row[position] = label
    orders = torch.tensor([example["label"] for example in step["examples"]])
    loss = model.double()(**inputs, labels=labels, next_sentence_label=orders).loss
    loss.backward()
    assert model.config.pad_token_id == 3
    assert step["loss"] == pytest.approx(loss.item(), rel=1e-5)
    assert_gradients(experiment, model)


def test_tagging(experiment):
    text = "w1\tO\nw2\tB-A\n\nw3\tB-A\nw4\tI-A\nw5\tO\n"
    use_text(experiment, "TokenClassification", "tags.conll", text)
    [step] = experiment.probe(1)
    model, _ = load(experiment.export, hf.AutoModelForTokenClassification)
    logits = model.double()(**inputs_of(step)).logits
    labels = torch.tensor([model.config.label2id[tag] for tag in text.split()[1::2]])
    cross_entropy(torch.cat([logits[0, 1:3], logits[1, 1:4]]), labels).backward()
    assert_gradients(experiment, model)


def test_answers_are_never_in_the_padding(experiment):
    rows = [
        {"question": "w1", "context": context, "answers": [{"text": "w3", "answer_start": 3}]}
        for context in ("w2 w3", "w2 w3 w4 w5")
    ]
    use_text(experiment, "QuestionAnswering", "qa.jsonl", "\n".join(map(json.dumps, rows)))
    [step] = experiment.probe(1)
    model, _ = load(experiment.export, hf.AutoModelForQuestionAnswering)
    inputs = inputs_of(step)
    ends = torch.cat(model.double()(**inputs)[:2])
    ends = ends.masked_fill(inputs["input_ids"].repeat(2, 1) == 0, -torch.inf)
    cross_entropy(ends, torch.tensor([4] * 4)).backward()
    assert_gradients(experiment, model, floor=1e-6)


class Mixer(torch.nn.Module):
    def __init__(self, mix):
        super().__init__()
        self.mix = mix

    def forward(self, x):
        return (self.mix(x),)


def variant(weights, mixing, attending, ids):
    """transformers' FNet, computing with `weights`."""
    config = hf.FNetConfig(vocab_size=95, hidden_size=60, intermediate_size=50, pad_token_id=0)
    config.update({"num_hidden_layers": 3, "num_labels": 3})
    model = hf.FNetForSequenceClassification(config).eval()
    for number, layer in enumerate(model.fnet.encoder.layer):

        def mix(x, number=number, path=f"fnet.encoder.layer.{number}."):
            def project(name, x):
                name = path + "attention." + (name if "." in name else f"self.{name}")
                return linear(x, weights[f"{name}.weight"], weights[f"{name}.bias"])

            if number in attending:
                rows = zip(x, (ids != 0).sum(1), strict=True)
                return project(
                    "output.dense", torch.stack([attend(r, project, 3, n) for r, n in rows])
                )
            if mixing in ("LinearMixing", "RandomMixing"):
                path += "fourier.self."
                return weights[path + "sequence_matrix"] @ x @ weights[path + "hidden_matrix"]
            if mixing == "FractionalFourier":
                return fractional_mix(x, weights.get("fnet.encoder.order", 0.7))
            return torch.fft.fft2(x).real if mixing else x

        layer.fourier.self = Mixer(mix)
    shared = {name: weights[name] for name, _ in model.named_parameters()}
    return torch.func.functional_call(model, shared, ids).logits


@pytest.mark.parametrize(
    ("mixing", "attending", "bindings"),
    [
        ("FractionalFourier", [], {"FractionalFourier.order": 0.7}),
        ("FractionalFourier", [], {"FractionalFourier.trainable": True, "train.max_length": 33}),
        ("LinearMixing", [], {"Cpu.gemm": "'openblas'"}),
        ("RandomMixing", [2], {"FNet.num_attention_layers": 1}),
        ("Fourier", [0, 1], {"FNet.num_attention_layers": 2, "FNet.attention_layout": "'bottom'"}),
        ("Attention", [0, 1, 2], {}),
        (None, [], {}),
    ],
)
def test_each_mixer(experiment, mixing, attending, bindings):
    experiment.use_model("FNet", **SIZES | {"num_layers": 3, "num_heads": 3})
    experiment.bindings |= {"FNet.mixing": mixing and f"@{mixing}()"} | bindings
    experiment.bindings["train.num_microbatches"] = 5  # the last is empty
    weights = experiment.start_from_rough_weights()
    weights = {name: weight.double().requires_grad_() for name, weight in weights.items()}
    [step] = experiment.probe(1)
    rows = [torch.tensor(example["ids"]) for example in step["examples"]]
    assert (len(set(map(len, rows))) > 1) == (mixing in ("Attention", None))
    logits = variant(weights, mixing, attending, torch.nn.utils.rnn.pad_sequence(rows, True))
    cross_entropy(logits, torch.tensor(experiment.labels[:7])).backward()
    assert_close(torch.tensor(step["logits"]), logits.flatten(), "logits")
    for name, found in experiment.gradients().items():
        if name.startswith("hermite") or (mixing == "RandomMixing" and "_matrix" in name):
            assert not found.any()
        else:
            assert_close(found, weights[name].grad, name)

    with pytest.raises(ValueError, match="ginc-fnet"):
        hf.AutoModel.from_pretrained(experiment.export)
    experiment.compile()
    wanted = experiment.program("predict", "train.csv")
    experiment.export.rename(experiment.folder / "source")
    experiment.use_pretrained("source")
    own = ("FNet", "Fractional")
    experiment.bindings = {k: v for k, v in experiment.bindings.items() if not k.startswith(own)}
    experiment.bindings["train.model_dir"] = "'unused'"
    experiment.compile()
    assert experiment.program("predict", "train.csv") == wanted


def test_order_one_is_fourier_and_the_order_s_gradient_is_the_slope(experiment):
    experiment.use_model("FNet", **SIZES)
    experiment.bindings["train.max_length"] = 16
    weights = experiment.start_from_rough_weights()
    [plain] = experiment.probe(1)
    experiment.bindings |= {"FNet.mixing": "@FractionalFourier()"}
    experiment.bindings |= {"FractionalFourier.trainable": True}
    weights = experiment.start_from_rough_weights() | weights

    def step_at(order):
        weights["fnet.encoder.order"] = torch.tensor([order])
        save_file(weights, experiment.export / "model.safetensors")
        return experiment.program(1)[0]

    experiment.probe(0)
    assert_close(torch.tensor(step_at(1.0)["logits"]), torch.tensor(plain["logits"]), "logits")
    below, above, _ = (step_at(0.75 + shift)["loss"] for shift in (-(2**-12), 2**-12, 0))
    slope = (above - below) * 2**11
    assert abs(slope) > 0.1
    assert experiment.gradients()["fnet.encoder.order"].item() == pytest.approx(slope, rel=5e-3)


def test_a_random_mixer_is_drawn_once_with_lecun_s_variance(experiment):
    experiment.use_model("FNet", **SIZES, mixing="'random'")
    experiment.train()
    weights = load_file(experiment.export / "model.safetensors")
    matrices = [weight for name, weight in weights.items() if name.endswith("_matrix")]
    assert [len(m) * m.var().item() for m in matrices] == pytest.approx([1] * 4, rel=0.1)
