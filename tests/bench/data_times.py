"""How the time and memory that data takes grow with a file, a row and the number of labels."""

import json
import os
import subprocess
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from corpus_times import heap_mb
from workloads import GINC, read_rows

CONFIG = """
include 'ginc/models/bert_tiny.gin'
train:
  task = @TextClassification()
  tokenizer = @WordPiece()
  max_length = 64
  num_steps = 4
WordPiece.vocab_file = 'vocab.txt'
"""


def measure(folder: Path, *command: str | Path) -> tuple[float, float]:
    """Seconds, and the peak heap."""
    env = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    start, peak, quiet = time.perf_counter(), 0.0, subprocess.DEVNULL
    with subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet) as program:
        while program.poll() is None:
            peak = max(peak, heap_mb(program.pid))
            time.sleep(0.002)
    if program.returncode:
        raise SystemExit(f"{command} failed")
    return time.perf_counter() - start, peak


def report_file(folder: Path, title: str, name: str) -> None:
    compiling = measure(folder, GINC, "data.gin", f"--gin.train.train_data={name}")
    running = measure(folder, "./train", "--overwrite")
    cells = [f"{seconds:.2f} | {heap:.0f}" for seconds, heap in (compiling, running)]
    print(f"| {title} | {' | '.join(cells)} |", flush=True)
    (folder / name).unlink()


def report(folder: Path) -> None:
    (folder / "data.gin").write_text(CONFIG)
    texts, labels = zip(*read_rows(folder), strict=True)
    print("\n| Data | Compiling, s | Heap, MB | Four steps, s | Heap, MB |\n|---|--:|--:|--:|--:|")
    for count in (400_000, 4_000_000):
        columns = {
            "text": [f"{texts[i % len(texts)]} {i}" for i in range(count)],
            "label": [labels[i % len(texts)] for i in range(count)],
        }
        pq.write_table(pa.table(columns), folder / "rows.parquet", row_group_size=100_000)
        megabytes = (folder / "rows.parquet").stat().st_size / 1e6
        report_file(folder, f"Parquet, {count:,} rows in {megabytes:.0f} MB", "rows.parquet")

    long_text = "word abc " * ((50 << 20) // 9)
    (folder / "long.csv").write_text(f"text,label\n{long_text},a\nb,b\n")
    report_file(folder, "A row of 50 MiB, in CSV", "long.csv")
    rows = [{"text": long_text, "label": "a"}, {"text": "b", "label": "b"}]
    (folder / "long.jsonl").write_text("\n".join(map(json.dumps, rows)))
    report_file(folder, "The same in JSON", "long.jsonl")

    for count in (77, 10_000):
        lines = [f"some text,category_{i % count}\n" for i in range(100_000)]
        (folder / "labels.csv").write_text("".join(["text,label\n", *lines]))
        report_file(folder, f"100,000 rows with {count:,} labels", "labels.csv")
