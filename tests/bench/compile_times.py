"""How long ginc takes, and how that grows with depth and with the size of a config."""

import statistics
import subprocess
import time
from pathlib import Path

from workloads import GINC

BASE = """
include 'ginc/models/bert_base.gin'
train.task = @TextClassification()
TextClassification.labels = [0, 1]
Bert.vocab_size = 30522
"""


def milliseconds(folder: Path, config: str, *options: str) -> float:
    (folder / "timed.gin").write_text(config)
    times = []
    for _ in range(7):
        start = time.perf_counter()
        subprocess.run([GINC, "timed.gin", *options], cwd=folder, check=True, capture_output=True)
        times.append(1000 * (time.perf_counter() - start))
    return statistics.median(times)


def with_bindings(count: int) -> str:
    """Every one of them is used."""
    macros = "".join(f"M{i} = {i}\n" for i in range(count))
    uses = ", ".join(f"%M{i}" for i in range(count))
    return f"{BASE}{macros}TextClassification.text_pairs = @bool_fn()\nbool_fn.var1 = [{uses}]\n"


def report(folder: Path) -> None:
    whole = milliseconds(folder, BASE)
    deep = milliseconds(folder, BASE, "--gin.Bert.num_layers=48")
    few, many = (milliseconds(folder, with_bindings(n), "--check") for n in (10_000, 100_000))
    print("\n| BERT-Base, without data | ms |\n|---|--:|")
    print(f"| `--check` | {milliseconds(folder, BASE, '--check'):.0f} |")
    print(f"| Compile | {whole:.0f} |")
    print(f"| Compile, with 48 layers | {deep:.0f} ({deep / whole:.2f} times) |")
    print(f"| `--check`, with 10,000 bindings | {few:.0f} |")
    print(f"| `--check`, with 100,000 bindings | {many:.0f} ({many / few:.1f} times) |")
