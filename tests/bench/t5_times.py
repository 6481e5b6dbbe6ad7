"""Times a training step of t5-small beside PyTorch's."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from step_times import HERE, run_measured
from workloads import GINC, LEARNING_RATE, T5, TRANSLATE, read_multi30k, read_rows, step_ms

STEPS, BATCH_SIZE = 12, 32
CONFIG = f"""
train:
  model = @Pretrained()
  task = @TextToText()
  train_data = 'pairs.jsonl'
  batch_size = {BATCH_SIZE}
  learning_rate = {LEARNING_RATE}
  num_steps = {STEPS}
  log_steps = 1
Pretrained.path = '{T5}'
Dataset.shuffle = False
"""


def read_pairs(folder: Path, multi30k: Path | None) -> list[tuple[str, str]]:
    """Without Multi30k, each text is its own target."""
    if multi30k:
        return read_multi30k(multi30k, "train")
    return [(text, text) for text, _ in read_rows(folder)]


def report(folder: Path, rounds: int, multi30k: Path | None) -> None:
    pairs = read_pairs(folder, multi30k)[: STEPS * BATCH_SIZE]
    lines = [json.dumps({"source": TRANSLATE + text, "target": target}) for text, target in pairs]
    (folder / "pairs.jsonl").write_text("\n".join(lines) + "\n")
    (folder / "t5.gin").write_text(CONFIG)
    subprocess.run([GINC, "t5.gin"], cwd=folder, check=True)
    runs = []
    for _ in range(rounds):
        ours = run_measured(["./train", "--overwrite"], folder)
        theirs = run_measured([sys.executable, str(HERE / "t5_peer.py"), str(BATCH_SIZE)], folder)
        times = [step_ms(folder / log) for log in ("runs/t5/metrics.jsonl", "peer.jsonl")]
        runs.append([*times, ours, theirs])
    ms, peer_ms, mb, peer_mb = (statistics.median(column) for column in zip(*runs, strict=True))
    print("| Workload | ginc, ms | PyTorch, ms (times ginc's) | ginc, MB | PyTorch, MB |")
    print("|---|--:|--:|--:|--:|")
    print(f"| t5 | {ms:.1f} | {peer_ms:.1f} ({peer_ms / ms:.1f}) | {mb:.0f} | {peer_mb:.0f} |")
