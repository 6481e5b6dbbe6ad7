"""How tokenising a large corpus compares with Hugging Face's tokenizers, and how it grows."""

import os
import re
import subprocess
import time
from pathlib import Path

from tokenizers import BertWordPieceTokenizer
from workloads import GINC

CONFIG = """
include 'ginc/models/bert_tiny.gin'
train:
  task = @MaskedLM()
  tokenizer = @WordPiece()
  train_data = 'corpus.txt'
  num_steps = 1
WordPiece.vocab_file = 'vocab.txt'
"""


def heap_mb(pid: int) -> float:
    """Memory that no file backs."""
    found = re.search(r"RssAnon:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


def first_run(folder: Path, text: bytes, megabytes: int) -> tuple[float, float]:
    """The seconds that a one-step run takes with nothing cached, and its peak heap."""
    with (folder / "corpus.txt").open("wb") as file:
        while file.tell() < megabytes * 1e6:
            file.write(text)
    subprocess.run([GINC, "corpus.gin"], cwd=folder, check=True)
    env = {**os.environ, "XDG_CACHE_HOME": str(folder / "cache")}
    start, peak, quiet = time.perf_counter(), 0.0, subprocess.DEVNULL
    command = ["./train", "--overwrite"]
    with subprocess.Popen(command, cwd=folder, env=env, stdout=quiet, stderr=quiet) as program:
        while program.poll() is None:
            peak = max(peak, heap_mb(program.pid))
            time.sleep(0.01)
    if program.returncode:
        raise SystemExit("the run on the corpus failed")
    return time.perf_counter() - start, peak


def report(folder: Path) -> None:
    lines = [row.split("\t")[0] + "\n" for row in (folder / "rows.tsv").read_text().splitlines()]
    lines = lines * (1 + 2_000_000 // len("".join(lines)))
    text = "".join(lines).encode()
    (folder / "corpus.gin").write_text(CONFIG)
    tokenizer = BertWordPieceTokenizer(str(folder / "vocab.txt"))
    start = time.perf_counter()
    tokenizer.encode_batch(lines, add_special_tokens=False)
    peer = len(text) / 1e6 / (time.perf_counter() - start)
    print("\n| Text | Seconds | MB/s | Heap, MB |\n|---|--:|--:|--:|")
    print(f"| tokenizers' `encode_batch`, {len(text) / 1e6:.0f} MB | | {peer:.1f} | |")
    for megabytes in (100, 1000):
        seconds, heap = first_run(folder, text, megabytes)
        print(f"| ginc, {megabytes} MB | {seconds:.1f} | {megabytes / seconds:.1f} | {heap:.0f} |")
