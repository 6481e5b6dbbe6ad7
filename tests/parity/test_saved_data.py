"""One data set, however pandas or datasets saved it, trains to one fingerprint."""

import csv
import random
import re
from functools import partial

import datasets
import pandas as pd
import pyarrow.parquet as pq
import pytest
from harness import RUNS_ALL, WORDS
from random_tables import CODECS

datasets.disable_progress_bars()


def save_every_way(folder, columns, names, chosen=None):
    """`columns` ends with the labels, as names. Yields the bindings that read each copy."""
    text, label = columns
    is_listed = isinstance(columns[label][0], list)
    frame = pd.DataFrame(columns)
    frame.index = random.Random(0).sample(range(len(frame)), len(frame))  # so that pandas saves it
    string, classes = datasets.Value("string"), datasets.ClassLabel(names=names)
    features = {text: string, label: classes}
    if is_listed:
        features = {name: datasets.List(kind) for name, kind in features.items()}
    data = datasets.Dataset.from_dict(columns, datasets.Features(features))
    splits = datasets.DatasetDict(other=data.select([0]), train=data)

    def in_shards(path):
        for i in range(3):
            data.shard(3, i).to_parquet(path.with_name(f"shard-{i}.parquet"))

    writers = {
        "pandas.csv": frame.to_csv,
        "pandas.json": frame.to_json,
        "records.json": lambda path: frame.to_json(path, orient="records"),
        "pandas.jsonl": lambda path: frame.to_json(path, orient="records", lines=True),
        "pandas.feather": frame.to_feather,
        "datasets.csv": data.to_csv,
        "datasets.json": lambda path: data.to_json(path, lines=False, batch_size=len(data)),
        "datasets.jsonl": data.to_json,
        "shard-*.parquet": in_shards,
        "dataset": lambda path: data.save_to_disk(path, num_shards=3),
        "dict": splits.save_to_disk,
    }
    for codec in CODECS:
        writers[f"pandas-{codec}.parquet"] = partial(frame.to_parquet, compression=codec)
        # datasets chooses its own codec, so its table and metadata go through pyarrow.
        writers[f"datasets-{codec}.parquet"] = partial(
            pq.write_table, data.data.table, compression=codec
        )
    if not is_listed:
        writers["categories.parquet"] = frame.astype({label: "category"}).to_parquet
    for name in chosen or writers:
        writers[name](folder / name)
        yield {
            "train.train_data": repr(name),
            "Dataset.split": "'train'" if name == "dict" else None,
        }


def assert_one_fingerprint(experiment, task, original, columns, names, chosen=None):
    experiment.bindings |= {
        "train.task": f"@{task}()",
        f"{task}.labels": repr(names),
        "train.train_data": repr(str(original)),
        "train.num_epochs": 1,
        "train.log_steps": 1000,
        "Dataset.shuffle": True,
        "Bert.num_layers": 1,
        "Bert.hidden_size": 12,
        "Bert.intermediate_size": 12,
    }
    wanted = experiment.train()["fingerprint"]
    for bindings in save_every_way(experiment.folder, columns, names, chosen):
        experiment.bindings |= bindings
        assert experiment.train()["fingerprint"] == wanted, bindings


def read_table(path):
    with path.open(newline="") as file:
        header, *rows = csv.reader(file)
    return {name: [row[i] for row in rows] for i, name in enumerate(header)}


def read_conll(path):
    blocks = re.split(r"\n\s*\n", path.read_text().strip())
    sentences = [[line.split("\t") for line in block.split("\n")] for block in blocks]
    return {
        "tokens": [[word for word, _ in sentence] for sentence in sentences],
        "ner_tags": [[tag for _, tag in sentence] for sentence in sentences],
    }


def test_made_up_classes(experiment):
    rng, names = random.Random(0), ["zebra", "ant", "moth"]
    rows = [[" ".join(rng.choices(WORDS, k=5)) + ', "w1"', rng.choice(names)] for _ in range(30)]
    original = experiment.folder / "original.csv"
    with original.open("w", newline="") as file:
        csv.writer(file).writerows([["text", "label"], *rows])
    chosen = None if RUNS_ALL else ["pandas.json", "categories.parquet", "shard-*.parquet", "dict"]
    columns = read_table(original)
    assert_one_fingerprint(experiment, "TextClassification", original, columns, names, chosen)


def test_made_up_tags(experiment):
    rng, names = random.Random(0), ["O", "B-PER", "I-PER"]
    words = [*WORDS[:9], "'s", '"', ",", "]"]
    lines = [
        f"{rng.choice(words)}\t{rng.choice(names)}\n" + "\n" * (i % 6 == 5) for i in range(120)
    ]
    original = experiment.folder / "original.conll"
    original.write_text("".join(lines))
    chosen = None if RUNS_ALL else ["datasets.csv", "pandas-zstd.parquet", "dataset"]
    columns = read_conll(original)
    assert_one_fingerprint(experiment, "TokenClassification", original, columns, names, chosen)


def use_real_vocabulary(experiment, shared):
    vocabulary = shared / "data/vocab/bert-base-uncased.txt"
    experiment.bindings |= {"WordPiece.vocab_file": repr(str(vocabulary)), "train.batch_size": 64}


@pytest.mark.skipif(not RUNS_ALL, reason="this is for ./dev parity --all")
def test_banking77(experiment, shared):
    original = shared / "data/banking77/train.csv"
    columns = read_table(original)
    names = list(dict.fromkeys(columns["category"]))
    assert (len(columns["text"]), len(names)) == (10003, 77)
    use_real_vocabulary(experiment, shared)
    assert_one_fingerprint(experiment, "TextClassification", original, columns, names)


@pytest.mark.skipif(not RUNS_ALL, reason="this is for ./dev parity --all")
def test_wnut17(experiment, shared):
    original = shared / "data/wnut17/wnut17train.conll"
    columns = read_conll(original)
    names = list(dict.fromkeys(tag for tags in columns["ner_tags"] for tag in tags))
    assert (len(columns["tokens"]), len(names)) == (3394, 13)
    use_real_vocabulary(experiment, shared)
    assert_one_fingerprint(experiment, "TokenClassification", original, columns, names)
