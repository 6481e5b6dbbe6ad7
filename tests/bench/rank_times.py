"""What more MPI ranks do to a step's time, to each rank's memory and to the bytes that it sends."""

import os
import subprocess
from functools import partial
from pathlib import Path

from model_times import compare
from workloads import GINC, step_ms

CONFIG = """
include 'ginc/models/bert_mini.gin'
train:
  task = @MaskedLM()
  tokenizer = @WordPiece()
  train_data = 'text.txt'
  batch_size = 16
  log_steps = 1
WordPiece.vocab_file = 'vocab.txt'
"""
STRATEGIES = ("MultiWorker", "ParameterServer")
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
COUNTING = {
    "OMPI_MCA_pml_monitoring_enable": "1",
    "OMPI_MCA_pml_monitoring_enable_output": "3",
    "OMPI_MCA_pml_monitoring_filename": "sent",
}


def run_job(folder: Path, ranks: int, counts: bool = False, **settings: object) -> None:
    """Leaves each rank's peak memory in peak.RANK. Open MPI counts its bytes in sent.RANK.prof."""
    flags = [f"--gin.train.{name}={value}" for name, value in settings.items()]
    subprocess.run([str(GINC), "ranks.gin", *flags], cwd=folder, check=True)
    program = "exec time -f%M -opeak.$OMPI_COMM_WORLD_RANK ./train --overwrite --threads=1"
    env = {**os.environ, **(COUNTING if counts else {})}
    command = [*MPIRUN, "-n", str(ranks), "sh", "-c", program]
    subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)


def time_job(strategy: str, ranks: int, folder: Path) -> float:
    run_job(folder, ranks, strategy=f"@{strategy}()", num_microbatches=2, num_steps=16)
    return step_ms(folder / "runs/ranks/metrics.jsonl")


def most_sent_in_a_step(folder: Path, strategy: str, ranks: int) -> float:
    """The difference between two runs leaves out starting and saving."""
    totals: list[list[int]] = []
    for steps in (1, 3):
        run_job(folder, ranks, True, strategy=f"@{strategy}()", num_microbatches=8, num_steps=steps)
        reports = [(folder / f"sent.{rank}.prof").read_text() for rank in range(ranks)]
        messages = [[line.split() for line in text.splitlines()] for text in reports]
        totals.append([sum(int(row[3]) for row in rows if row[:1] == ["E"]) for rows in messages])
    return max(after - before for before, after in zip(totals[0], totals[1], strict=True)) / 2


def state_bytes(folder: Path, strategy: str, ranks: int) -> float:
    """What AdamW adds to the peak of the last rank over SGD, which keeps no state."""
    peaks = []
    for optimizer in ("sgd", "adamw"):
        settings = {"strategy": f"@{strategy}()", "optimizer": optimizer, "num_microbatches": 8}
        run_job(folder, ranks, False, num_steps=2, **settings)
        peaks.append(1024 * int((folder / f"peak.{ranks - 1}").read_text()))
    return peaks[1] - peaks[0]


def report(folder: Path, rounds: int) -> None:
    (folder / "ranks.gin").write_text(CONFIG)
    jobs = {f"2 ranks, {name}": partial(time_job, name, 2) for name in STRATEGIES}
    compare({**jobs, "1 rank": partial(time_job, STRATEGIES[0], 1)}, folder, rounds)
    # The embedding is tied, so the gradient is as large as the weights.
    gradient = (folder / "runs/ranks/export/model.safetensors").stat().st_size
    print("\n| Strategy | Ranks | Sent, over the gradient | Optimizer state, over the whole |")
    print("|---|--:|--:|--:|")
    for strategy in STRATEGIES:
        for ranks in (2, 4, 8):
            sent = most_sent_in_a_step(folder, strategy, ranks) / gradient
            state = state_bytes(folder, strategy, ranks) / (2 * gradient)
            print(f"| {strategy} | {ranks} | {sent:.2f} | {state:.2f} |", flush=True)
