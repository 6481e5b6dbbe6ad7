"""Times `./train predict` beside ONNX Runtime, on one model, and checks that they agree."""

import json
import statistics
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

from workloads import GINC, WORKLOADS, read_rows

ROWS, TOLERANCE = 1000, 1e-4
PEER = [sys.executable, str(Path(__file__).with_name("onnx_peer.py"))]
SYSTEMS = {
    "ginc": ["./train", "predict"],
    "ONNX Runtime": [*PEER, "in-order"],
    "ONNX Runtime, rows sorted by length": [*PEER, "sorted"],
}


def answer(command: list[str], texts: list[str], folder: Path) -> tuple[float, list[float]]:
    """The seconds from start to exit, and all the scores."""
    lines = "".join(f"{text}\n" for text in texts)
    began = time.perf_counter()
    done = subprocess.run(command, input=lines, cwd=folder, capture_output=True, text=True)
    seconds = time.perf_counter() - began
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    answers = map(json.loads, done.stdout.splitlines())
    return seconds, [score for row in answers for score in row["scores"].values()]


def report(folder: Path, rounds: int) -> None:
    (folder / "model.gin").write_text(replace(WORKLOADS["minilm"], steps=1).gin())
    for command in [str(GINC), "model.gin"], ["./train", "--overwrite"], [*PEER, "convert"]:
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
    texts = [text for text, _ in read_rows(folder)[:ROWS]]
    _, wanted = answer(SYSTEMS["ginc"], texts, folder)
    runs: dict[str, list[tuple[float, float]]] = {name: [] for name in SYSTEMS}
    for _ in range(rounds):
        for name, command in SYSTEMS.items():
            first, _ = answer(command, texts[:1], folder)
            whole, scores = answer(command, texts, folder)
            if max(abs(a - b) for a, b in zip(scores, wanted, strict=True)) > TOLERANCE:
                sys.exit(f"{name} gives other scores than ginc")
            runs[name].append((1000 * first, (len(texts) - 1) / (whole - first)))
    print("\n| System | First answer, ms | Rows a second after it |\n|---|--:|--:|")
    for name, figures in runs.items():
        first, rate = map(statistics.median, zip(*figures, strict=True))
        print(f"| {name} | {first:.0f} | {rate:.0f} |", flush=True)
