"""Small random models of T5's kinds with their tokenizers, and rows for them."""

import json
import random

import sentencepiece
import torch
import transformers as hf
from harness import WORDS, edit_json
from safetensors.torch import load_file, save_file

SIZES = {"d_model": 40, "d_kv": 12, "num_heads": 3, "d_ff": 50, "dropout_rate": 0.0}
SIZES |= {"num_layers": 2, "num_decoder_layers": 3, "decoder_start_token_id": 0}
GATED = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}


def save_tokenizer(kind, folder):
    """Returns its size. As on the hub, mT5 has only SentencePiece's file, and ByT5 none."""
    if kind == "byt5":
        edit_json(folder / "tokenizer_config.json", tokenizer_class="ByT5Tokenizer", extra_ids=125)
        return 384
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter([*WORDS, "a . b , c ' s n't ?"] * 3),
        model_prefix=folder / "spiece",
        vocab_size=40,
        hard_vocab_limit=False,
        pad_id=0,
        eos_id=1,
        unk_id=2,
        bos_id=-1,
        minloglevel=2,
    )
    extra_ids = 0 if kind == "mt5" else 20
    edit_json(folder / "tokenizer_config.json", tokenizer_class="T5Tokenizer", extra_ids=extra_ids)
    tokenizer = hf.T5Tokenizer.from_pretrained(folder)
    if kind != "mt5":
        tokenizer.save_pretrained(folder)
    return len(tokenizer)


def save_t5(kind, folder, **settings):
    """`kind` is "1.0", "1.1", "mt5" or "byt5". Returns the model as transformers loads it."""
    folder.mkdir()
    settings = SIZES | {"vocab_size": save_tokenizer(kind, folder) + 3} | settings
    settings = settings if kind == "1.0" else GATED | settings
    torch.manual_seed(0)
    config = hf.AutoConfig.for_model("mt5" if kind == "mt5" else "t5", **settings)
    hf.AutoModelForSeq2SeqLM.from_config(config).save_pretrained(folder)
    # The config as it was given, which is how the hub's models have it.
    (folder / "config.json").write_text(json.dumps(settings | {"model_type": config.model_type}))
    weights = load_file(folder / "model.safetensors")
    weights = {name: w + 0.1 * torch.randn_like(w) for name, w in weights.items()}
    for name in weights:  # scores are not scaled, and sharp attention magnifies rounding
        weights[name] *= 0.3 if name.endswith(".q.weight") else 1
    weights["shared.weight"] *= 0.3  # or a tied model would only repeat its last token
    if kind != "1.0":
        weights["lm_head.weight"] = 0.3 * torch.randn_like(weights["shared.weight"])
    save_file(weights, folder / "model.safetensors", {"format": "pt"})
    return hf.AutoModelForSeq2SeqLM.from_pretrained(folder).eval()


def write_pairs(path, pairs):
    lines = [json.dumps({"source": source, "target": target}) + "\n" for source, target in pairs]
    path.write_text("".join(lines))


def use_pairs(experiment, count=20):
    """Ragged rows, of which some are cut on either side. Returns them."""
    rng = random.Random(count)

    def text(lengths):
        return " ".join(rng.choices(WORDS, k=rng.choice(lengths)))

    pairs = [(text([0, 1, 3, 8, 17, 40, 70]), text([1, 2, 5, 20, 70])) for _ in range(count)]
    write_pairs(experiment.folder / "train.jsonl", pairs)
    experiment.bindings |= {"train.task": "@TextToText()", "train.train_data": "'train.jsonl'"}
    experiment.bindings |= {"train.max_length": 150, "TextToText.max_target_length": 140}
    return pairs


def padded(rows, filler):
    longest = max(map(len, rows))
    return torch.tensor([row + [filler] * (longest - len(row)) for row in rows])


def loss_of(model, examples):
    ids = [example["ids"] for example in examples]
    labels = padded([example["labels"] for example in examples], -100)
    return model(padded(ids, 0), padded([[1] * len(row) for row in ids], 0), labels=labels).loss
