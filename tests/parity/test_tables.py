"""Random data sets, saved in every format and manner by other programs, read back as they were."""

import csv
import gzip
import json
import random
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from harness import ROOT, RUNS_ALL, json_lines, run

PIECES = [
    "film",
    "NA",
    "null",
    ",",
    ";",
    "|",
    '"',
    "'",
    "\\",
    "[",
    "]",
    "#",
    "é",
    "語",
    "😀",
    "1.0",
]
CLASSES = ["pos", "None", "a, b", "it's", 'say "x"', "[x]", "né", "B-LOC"]
TAGS = ["O", "B-PER", "I-PER", "B-creative-work"]
SEEDS = range(300 if RUNS_ALL else 25)


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    program = tmp_path_factory.mktemp("rows") / "print_rows"
    options = ["-D_GNU_SOURCE", f"-I{ROOT}/runtime", f"-I{ROOT}/runtime/include", "-o", program]
    libraries = ["-ljansson", "-lutf8proc", "-lz", "-lm"]
    source = Path(__file__).with_name("print_rows.c")
    run("cc", *options, source, ROOT / "build/lib/ginc/libginc_runtime.a", *libraries)
    module = {"GINC_ARROW": str(ROOT / "build/lib/ginc/libginc_arrow.so")}
    return lambda kind, paths: json_lines(run(program, kind, *paths, env=module))


def random_word(rng):
    return "".join(rng.choices(PIECES, k=rng.randint(1, 3)))


def random_text(rng):
    words = [random_word(rng) + rng.choice(" " * 12 + "\n") for _ in range(rng.randint(1, 9))]
    return "".join(words) + "end"


def random_data(rng, kind):
    """Returns a frame, and its rows as print_rows.c must give them."""
    count = rng.choice([3, 8, 40])
    if kind == "tags":
        words = [[random_word(rng) for _ in range(rng.randint(2, 30))] for _ in range(count)]
        labels = [rng.choices(TAGS, k=len(sentence)) for sentence in words]
        columns, texts = {"tokens": words, "ner_tags": labels}, words
    else:
        names = rng.choice(
            [["text"], ["sentence"], ["premise", "hypothesis"], ["query", "passage"]]
        )
        texts = [[random_text(rng) for _ in names] for _ in range(count)]
        width = rng.choice([1, 3])
        labels = [
            {
                "class": [rng.choice(CLASSES)],
                "classes": rng.sample(CLASSES, rng.randint(0 if i else 1, 4)),
                "numbers": [rng.randrange(-999, 999) / 8 for _ in range(width)],
            }[kind]
            for i in range(count)
        ]
        is_single = kind == "class" or (kind == "numbers" and width == 1)
        columns = {name: [row[i] for row in texts] for i, name in enumerate(names)}
        columns["label"] = [row[0] if is_single else row for row in labels]
    if rng.random() < 0.5:
        columns["id"] = [f"row-{i}" for i in range(count)]
    frame = pd.DataFrame(columns)[rng.sample(list(columns), len(columns))]
    return frame, [list(row) for row in zip(texts, labels, strict=True)]


def write_table(rng, frame, path):
    """As pandas writes lists, or numpy's arrays, or JSON; then as a spreadsheet may leave it."""
    spell = rng.choice([list, json.dumps, np.array, lambda items: np.array(items, dtype=object)])
    cells = frame.map(lambda value: str(spell(value)) if isinstance(value, list) else value)
    cells.columns = [rng.choice([str, str.upper, str.title])(name) for name in cells.columns]
    ending = rng.choice(["\n", "\r\n"])
    text = cells.to_csv(
        sep="\t" if path.suffix == ".tsv" else rng.choice(",;|"),
        index=rng.random() < 0.3,
        quoting=rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
        lineterminator=ending,
    )
    text = (
        rng.choice(["", "", f"Exported in May{ending}{ending}"]) + text + ending * rng.randrange(3)
    )
    content = text.encode(rng.choice(["utf-8", "utf-8-sig", "utf-16"]))
    path.write_bytes(gzip.compress(content) if rng.random() < 0.2 else content)


def write_conll(rng, rows, path):
    separator, is_numbered = rng.choice("\t "), rng.random() < 0.4
    with path.open("w", newline=rng.choice(["\n", "\r\n"])) as file:
        for words, tags in rows:
            print("# text =", *words, file=file)
            for i, (word, tag) in enumerate(zip(words, tags, strict=True)):
                print(*[i + 1] * is_numbered, word, tag, sep=separator, file=file)
            print(file=file)


def write_every_way(rng, kind, frame, rows, folder):
    folder.mkdir()
    for name in ("a.csv", "b.csv", "c.csv", "a.tsv", "a.txt")[: 4 + (kind != "tags")]:
        write_table(rng, frame, folder / name)
    for orient in ("columns", "records", "split", "index", "table"):
        frame.to_json(folder / f"{orient}.json", orient=orient, force_ascii=rng.random() < 0.5)
    frame.to_json(folder / "lines.jsonl", orient="records", lines=True)
    (folder / "indented.json").write_text(json.dumps(frame.to_dict("records"), indent=2))
    frame.to_parquet(folder / "a.parquet", row_group_size=7)
    frame.to_feather(folder / "a.arrow")
    if kind == "tags":
        write_conll(rng, rows, folder / "a.conll")
        words = frame.assign(sentence_id=range(len(frame))).explode(["tokens", "ner_tags"])
        words.to_csv(folder / "words.csv", index=False)
    return sorted(folder.iterdir())


@pytest.mark.parametrize("kind", ["class", "classes", "numbers", "tags"])
def test_random_data_reads_back_the_same(read, tmp_path, kind):
    for seed in SEEDS:
        rng = random.Random(seed)
        frame, rows = random_data(rng, kind)
        paths = write_every_way(rng, kind, frame, rows, tmp_path / str(seed))
        for path, found in zip(paths, read(kind, paths), strict=True):
            assert found.get("rows", found) == rows, path
            assert found.pop("again") == found, path


def test_labelled_lines_and_folders_read_back_the_same(read, tmp_path):
    rng = random.Random(0)
    texts = [random_text(rng).replace("\n", " ") for _ in range(40)]
    rows = [[[text], ["ham" if i < 25 else "spam"]] for i, text in enumerate(texts)]
    (tmp_path / "lines").write_text("".join(f"__label__{c} {text}\n" for [text], [c] in rows))
    for i, ([text], [label]) in enumerate(rows):
        (tmp_path / "folders" / label).mkdir(parents=True, exist_ok=True)
        (tmp_path / "folders" / label / f"{i:02}.txt").write_text(text + "\n")
    for found in read("class", [tmp_path / "lines", tmp_path / "folders"]):
        assert found["rows"] == found["again"]["rows"] == rows
