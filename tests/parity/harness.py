"""Runs ginc and its programs for the tests."""

import csv
import json
import os
import random
import subprocess
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GINC = ROOT / "build/ginc"
WORDS = [f"w{i}" for i in range(90)]


def run(*command, cwd=None, stdin="", env=None):
    done = subprocess.run(
        [str(part) for part in command],
        cwd=cwd,
        input=stdin.encode(),
        capture_output=True,
        env={**os.environ, **(env or {})},
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout.decode()


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


class Experiment:
    """A small BERT on ragged random rows, in a folder of its own."""

    def __init__(self, folder):
        self.folder = folder
        (folder / "vocab.txt").write_text(
            "\n".join(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]) + "\n"
        )
        self.bindings = {
            "train.model": "@Bert()",
            "train.task": "@TextClassification()",
            "train.tokenizer": "@WordPiece()",
            "train.train_data": "'train.csv'",
            "train.model_dir": "'run'",
            "train.batch_size": 7,
            "train.max_length": 80,
            "train.log_steps": 1,
            "Dataset.shuffle": False,
            "WordPiece.vocab_file": "'vocab.txt'",
            "Bert.num_layers": 3,
            "Bert.hidden_size": 72,
            "Bert.num_heads": 3,
            "Bert.intermediate_size": 100,
            "Bert.max_positions": 90,
            "Bert.dropout": 0,
        }
        self.use_rows(24, text_count=1)

    def use_rows(self, count, text_count):
        rng = random.Random(count)

        def text():
            return " ".join(rng.choices(WORDS, k=rng.choice([0, 1, 3, 8, 17, 40, 70, 100])))

        self.texts = [[text() for _ in range(count)] for _ in range(text_count)]
        self.labels = [i % 3 if i < 3 else rng.randrange(3) for i in range(count)]
        header = ["text"] if text_count == 1 else ["sentence1", "sentence2"]
        with (self.folder / "train.csv").open("w", newline="") as file:
            csv.writer(file).writerows(
                [[*header, "label"], *zip(*self.texts, self.labels, strict=True)]
            )

    def compile(self, env=None):
        lines = [f"{name} = {value}\n" for name, value in self.bindings.items()]
        (self.folder / "model.gin").write_text("".join(lines))
        run(GINC, "model.gin", cwd=self.folder, env=env)

    def program(self, *arguments, stdin=""):
        return json_lines(run("./train", *arguments, cwd=self.folder, stdin=stdin))

    def train(self):
        self.compile()
        return self.program("--overwrite")[-1]

    def probe(self, *arguments):
        """Runs probe.c in place of the program's own commands."""
        source = Path(__file__).with_name("probe.c")
        self.compile({"CC": f"cc -Dginc_main=probe_main -I{ROOT}/runtime {source}"})
        return self.program(*arguments)

    @property
    def export(self):
        return self.folder / "run/export"
