"""Times ginc's training step beside PyTorch's, or times ginc itself. Run it on an idle machine."""

import argparse
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import compile_times
import corpus_times
import model_times
import rank_times
from workloads import GINC, ROOT, WORKLOADS, Figures, Workload, step_ms

NAMES = [*WORKLOADS, "fnet", "layers", "ranks", "compile", "corpus"]


def run_measured(command: list[str], folder: Path) -> float:
    """Returns the command's peak memory in MB."""
    timed = ["time", "-f%M", "-opeak", *command]
    done = subprocess.run(timed, cwd=folder, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(command)} failed:\n{done.stderr[-2000:]}")
    return int((folder / "peak").read_text()) / 1024


def run_system(system: str, workload: Workload, folder: Path) -> Figures:
    if system == "ginc":
        (folder / "model.gin").write_text(workload.gin())
        subprocess.run([GINC, "model.gin"], cwd=folder, check=True)
        peak = run_measured(["./train", "--overwrite"], folder)
        return {"step_ms": step_ms(folder / "runs/model/metrics.jsonl"), "peak_mb": peak}
    peer = str(Path(__file__).with_name("pytorch_peer.py"))
    peak = run_measured([sys.executable, peer, workload.name], folder)
    return {"step_ms": step_ms(folder / "peer.jsonl"), "peak_mb": peak}


def prepare_data(folder: Path, data: Path | None, vocabulary: Path | None) -> None:
    """Writes rows.tsv, shuffled once for all systems, and vocab.txt."""
    if data and vocabulary:
        (folder / "vocab.txt").write_bytes(vocabulary.read_bytes())
    else:
        subprocess.run([ROOT / "examples/fortunes/prepare.sh", folder], check=True)
    rows = (data or folder / "train.tsv").read_text().splitlines()[1:]
    random.Random(0).shuffle(rows)
    (folder / "rows.tsv").write_text("\n".join(["text\tlabel", *rows]) + "\n")


def compare(workload: Workload, folder: Path, rounds: int) -> None:
    runs: dict[str, list[Figures]] = {"ginc": [], "pytorch": []}
    for _ in range(rounds):
        for system, figures in runs.items():
            figures.append(run_system(system, workload, folder))
    ours, theirs = (
        {key: statistics.median(run[key] for run in figures) for key in figures[0]}
        for figures in runs.values()
    )
    print(
        f"| {workload.name} | {ours['step_ms']:.1f} | {theirs['step_ms']:.1f}"
        f" | {theirs['step_ms'] / ours['step_ms']:.1f} | {ours['peak_mb']:.0f}"
        f" | {theirs['peak_mb']:.0f} | {ours['peak_mb'] / theirs['peak_mb']:.2f} |",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("what", nargs="*", help=f"{', '.join(NAMES)}; default: all")
    parser.add_argument("--data", type=Path, help="a TSV of text and label; default: fortunes")
    parser.add_argument("--vocab", type=Path, help="a WordPiece vocabulary, to go with --data")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    wanted = args.what or NAMES
    if bool(args.data) != bool(args.vocab) or set(wanted) - set(NAMES):
        parser.error("name known workloads, and give --data and --vocab together")
    os.environ["HF_HUB_OFFLINE"] = "1"
    with tempfile.TemporaryDirectory() as scratch:
        workloads = [WORKLOADS[name] for name in wanted if name in WORKLOADS]
        prepare_data(Path(scratch), args.data, args.vocab)
        if workloads:
            print("| Model | ginc, ms | PyTorch, ms | Speed-up | ginc, MB | PyTorch, MB | Share |")
            print("|---|--:|--:|--:|--:|--:|--:|")
        for workload in workloads:
            compare(workload, Path(scratch), args.rounds)
        if "fnet" in wanted:
            model_times.report_fnet(Path(scratch), args.rounds)
        if "layers" in wanted:
            model_times.report_layers(Path(scratch), args.rounds)
        if "ranks" in wanted:
            rank_times.report(Path(scratch), args.rounds)
        if "compile" in wanted:
            compile_times.report(Path(scratch))
        if "corpus" in wanted:
            corpus_times.report(Path(scratch))


if __name__ == "__main__":
    main()
