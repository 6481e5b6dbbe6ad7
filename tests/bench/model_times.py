"""Times FNet's pre-training step beside BERT's, and BERT written out of layers beside `Bert`."""

import statistics
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

from workloads import GINC, WORKLOADS, step_ms

PRETRAINING = """
train:
  task = @MaskedLM()
  tokenizer = @WordPiece()
  train_data = 'text.txt'
  batch_size = 4
  max_length = 512
  num_steps = 4
  log_steps = 1
MaskedLM.sentence_task = 'sentence_order'
WordPiece.vocab_file = 'vocab.txt'
"""
LAYERS = """
include 'ginc/layers/bert.gin'
Repeat.times = {0.layers}
Embedding.hidden_size = {0.width}
Attention.num_heads = {0.heads}
"""


def time_ginc(config: str, folder: Path) -> float:
    (folder / "model.gin").write_text(config)
    command = [str(GINC), "model.gin", "--run", "--", "--overwrite"]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)
    return step_ms(folder / "runs/model/metrics.jsonl")


def time_transformers(folder: Path) -> float:
    peer = Path(__file__).with_name("fnet_peer.py")
    subprocess.run([sys.executable, peer], cwd=folder, check=True, capture_output=True)
    return step_ms(folder / "peer.jsonl")


def compare(systems: dict[str, Callable[[Path], float]], folder: Path, rounds: int) -> None:
    runs = [[time(folder) for time in systems.values()] for _ in range(rounds)]
    times = [statistics.median(column) for column in zip(*runs, strict=True)]
    print("\n| Model | ms a step | Over the first |\n|---|--:|--:|")
    for name, time in zip(systems, times, strict=True):
        print(f"| {name} | {time:.1f} | {time / times[0]:.2f} |", flush=True)


def report_fnet(folder: Path, rounds: int) -> None:
    systems: dict[str, Callable[[Path], float]] = {
        f"ginc's {name}": partial(time_ginc, f"{PRETRAINING}train.model = @{name}()")
        for name in ("FNet", "Bert")
    }
    compare(systems | {"transformers' FNet": time_transformers}, folder, rounds)


def report_layers(folder: Path, rounds: int) -> None:
    workload = WORKLOADS["minilm"]
    configs = {
        "Bert": workload.gin(),
        "Bert out of layers": workload.gin() + LAYERS.format(workload),
    }
    compare({name: partial(time_ginc, text) for name, text in configs.items()}, folder, rounds)
