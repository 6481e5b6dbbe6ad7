"""The training jobs that every system runs, on the rows of rows.tsv in their order."""

import json
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
GINC = ROOT / "build/ginc"
BATCH_SIZE, MAX_LENGTH, LEARNING_RATE = 32, 128, 1e-4

Figures = dict[str, float]


@dataclass(frozen=True)
class Workload:
    name: str
    layers: int
    width: int
    heads: int
    steps: int

    def gin(self) -> str:
        return f"""
train:
  model = @Bert()
  task = @TextClassification()
  tokenizer = @WordPiece()
  train_data = 'rows.tsv'
  batch_size = {BATCH_SIZE}
  max_length = {MAX_LENGTH}
  learning_rate = {LEARNING_RATE}
  num_steps = {self.steps}
  log_steps = 1
Dataset.shuffle = False
WordPiece.vocab_file = 'vocab.txt'
Bert:
  num_layers = {self.layers}
  hidden_size = {self.width}
  num_heads = {self.heads}
"""


WORKLOADS = {
    workload.name: workload
    for workload in [
        Workload("tiny", layers=2, width=128, heads=2, steps=300),
        Workload("minilm", layers=6, width=384, heads=12, steps=40),
        Workload("base", layers=12, width=768, heads=12, steps=12),
    ]
}


def step_ms(log: Path) -> float:
    """The mean over all steps but the first."""
    times = [float(json.loads(line)["time"]) for line in log.read_text().splitlines()]
    return 1000 * (times[-1] - times[0]) / (len(times) - 1)
