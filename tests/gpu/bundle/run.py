"""Checks ginc's GPU programs against the CPU's, and times them beside transformers.

It needs an NVIDIA driver, cuBLASLt, NCCL, transformers and PyTorch, whose own copies of those
libraries will do. It prints one JSON line for each result, and exits with 1 if any failed.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

import torch
from gpu_workloads import HERE, read_workloads

TOLERANCES = dict.fromkeys(["bert", "fnet", "gpt2", "composed", "gated", "mirrored"], 1e-4)
TOLERANCES |= {"tf32": 1e-3, "flash": 1e-3, "float16": 2e-3, "bfloat16": 1e-2}
WAYS = ("eager", "compiled", "graphs")
SECONDS_FOR_A_COMMAND = 600

Result = dict[str, Any]


def run(*command: str | Path, is_bundled: bool = True) -> str:
    folders = [HERE / "lib", *os.environ.get("LD_LIBRARY_PATH", "").split(":")]
    folders += Path(torch.__file__).parents[1].glob("nvidia/*/lib")
    libraries = {"LD_LIBRARY_PATH": ":".join(str(folder) for folder in folders if folder)}
    return subprocess.run(
        command,
        env=os.environ | (libraries if is_bundled else {}),
        capture_output=True,
        text=True,
        check=True,
        timeout=SECONDS_FOR_A_COMMAND,
    ).stdout


def train(program: str, folder: str, data: Path = HERE) -> list[Result]:
    run(HERE / "programs" / program, f"--data_dir={data}", f"--model_dir={folder}")
    return [json.loads(line) for line in Path(folder, "metrics.jsonl").read_text().splitlines()]


def check_kernels(target: str) -> Result:
    run(HERE / "programs" / f"kernels.{target}")
    return {"passed": True}


def check_training(name: str, target: str) -> Result:
    runs = {"cpu": "cpu", "gpu": target, "again": target}
    logs = [train(f"{name}.{kind}", folder) for folder, kind in runs.items()]
    cpu, gpu, again = (Path(folder, "export/model.safetensors") for folder in runs)
    weights = float(run(HERE / "programs/compare_weights", cpu, gpu))
    losses = max(
        abs(a[key] - b[key]) / (1 + abs(a[key]))
        for a, b in zip(logs[0], logs[1], strict=True)
        for key in a.keys() & {"loss", "eval_loss"}
    )
    same_bits = gpu.read_bytes() == again.read_bytes()
    passed = same_bits and max(weights, losses) <= TOLERANCES[name]
    return {"passed": passed, "weights": weights, "losses": losses, "same_bits": same_bits}


def sanitize(tool: str) -> Result:
    for name in ("flash", "gated", "composed"):
        program = (HERE / f"programs/{name}.gpu", f"--data_dir={HERE}", f"--model_dir={name}")
        run("compute-sanitizer", f"--tool={tool}", "--error-exitcode=1", *program, "--stop_after=2")
    return {"passed": True}


def time_all(name: str, ways: list[str], is_dry: bool) -> Result:
    """The time before ginc's first log, which holds its warming up, is left out."""
    work = read_workloads()[name].tiny() if is_dry else read_workloads()[name]
    work.write_rows(Path("rows.csv"))
    log = train(f"timed_{name}.{'cpu' if is_dry else 'gpu'}", "run", Path.cwd())
    own = 1000 * statistics.median(
        (b["time"] - a["time"]) / (b["step"] - a["step"]) for a, b in pairwise(log)
    )
    print(json.dumps({"name": name, "ginc_ms": round(own, 3)}), flush=True)
    peer, dry = (sys.executable, HERE / "gpu_peer.py", name), ["--dry-run"] * is_dry
    peers = {f"{way}_ms": float(run(*peer, way, *dry, is_bundled=False)) for way in ways}
    ratio = min(peers.values()) / own
    figures = {key: round(value, 3) for key, value in (peers | {"times_faster": ratio}).items()}
    return {"passed": is_dry or ratio >= work.required, "required": work.required} | figures


def report(name: str, work: Callable[[], Result]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            result = work()
        except subprocess.CalledProcessError as error:
            result = {
                "passed": False,
                "status": error.returncode,
                "error": (error.stdout + error.stderr)[-2000:],
            }
        except subprocess.TimeoutExpired:
            result = {"passed": False, "error": "out of time"}
        os.chdir(HERE)
    print(json.dumps({"name": name} | result), flush=True)
    return bool(result["passed"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="use the emulator, and tiny timings")
    parser.add_argument("--ways", nargs="+", choices=WAYS, default=WAYS, help="of transformers")
    parser.add_argument(
        "names", nargs="*", help="checks and workloads, or `checks`; all by default"
    )
    options = parser.parse_args()
    is_dry = options.dry_run
    if not is_dry and not torch.cuda.is_available():
        parser.exit(1, "PyTorch finds no GPU here; --dry-run needs none\n")

    target = "emulated" if is_dry else "gpu"
    gpus = 2 if is_dry else torch.cuda.device_count()
    device = "the emulator" if is_dry else torch.cuda.get_device_name()
    print(json.dumps({"device": device, "gpus": gpus, "torch": torch.__version__}))
    works: dict[str, Callable[[], Result]] = {"kernels": partial(check_kernels, target)}
    works |= {name: partial(check_training, name, target) for name in TOLERANCES}
    works |= {tool: partial(sanitize, tool) for tool in ("memcheck", "racecheck")}
    checks = list(works)
    timed = ("sst2_base", "gpt2") if is_dry else read_workloads()
    works |= {f"time_{name}": partial(time_all, name, options.ways, is_dry) for name in timed}
    chosen = [own for name in options.names for own in (checks if name == "checks" else [name])]
    if set(chosen) - set(works):
        parser.error(f"the names are: checks {' '.join(works)}")
    lacking = {"mirrored": "two GPUs"} if gpus < 2 else {}
    if is_dry or not shutil.which("compute-sanitizer"):
        lacking |= dict.fromkeys(["memcheck", "racecheck"], "compute-sanitizer and a GPU")
    works = {name: works[name] for name in chosen or works}
    for name in sorted(lacking.keys() & works.keys()):
        del works[name]
        print(json.dumps({"name": name, "skipped": f"it needs {lacking[name]}"}))
    failed = [name for name, work in works.items() if not report(name, work)]
    print(json.dumps({"failed": failed}))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
