"""Checks ginc's GPU programs against the CPU's, and times them beside torch.compile.

It needs an NVIDIA driver, cuBLASLt, NCCL and PyTorch, whose own copies of those libraries will do.
It prints one JSON line for each result, and exits with 1 if any check failed.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn
from torch.nn import functional

HERE = Path(__file__).resolve().parent
DEADLINE = time.monotonic() + 7.5 * 60
DROPOUT = 0.1
TOLERANCES = {"bert": 1e-4, "fnet": 1e-4, "gpt2": 1e-4, "composed": 1e-4, "mirrored": 1e-4}
TOLERANCES |= {"float16": 2e-3, "bfloat16": 1e-2}

Result = dict[str, Any]


@dataclass(frozen=True)
class Workload:
    is_causal: bool
    words: int
    rows: int
    length: int
    layers: int = 12
    width: int = 768
    heads: int = 12
    steps_per_log: int = 20


WORKLOADS = {
    "bert_base": Workload(False, 30522, 32, 128),
    "gpt2_small": Workload(True, 50257, 8, 1024),
}


def build_layer(w: Workload) -> Any:
    sizes = {"qkv": (1, 3), "out": (1, 1), "up": (1, 4), "down": (4, 1)}
    layer = {name: nn.Linear(a * w.width, b * w.width) for name, (a, b) in sizes.items()}
    return nn.ModuleDict(layer | {name: nn.LayerNorm(w.width) for name in ("first", "second")})


def build_model(w: Workload) -> Any:
    model = {
        "words": nn.Embedding(w.words, w.width),
        "positions": nn.Embedding(w.length, w.width),
        "norm": nn.LayerNorm(w.width),
        "layers": nn.ModuleList(build_layer(w) for _ in range(w.layers)),
    }
    nn.init.normal_(model["words"].weight, std=0.02)
    head = nn.Sequential(
        nn.Linear(w.width, w.width), nn.Tanh(), nn.Dropout(DROPOUT), nn.Linear(w.width, 2)
    )
    return nn.ModuleDict(model if w.is_causal else model | {"head": head})


def attend(w: Workload, layer: Any, x: Any) -> Any:
    q, k, v = layer.qkv(x).unflatten(-1, (3, w.heads, -1)).permute(2, 0, 3, 1, 4)
    y = functional.scaled_dot_product_attention(q, k, v, dropout_p=DROPOUT, is_causal=w.is_causal)
    return functional.dropout(layer.out(y.transpose(1, 2).flatten(2)), DROPOUT)


def feed_forward(w: Workload, layer: Any, x: Any) -> Any:
    hidden = functional.gelu(layer.up(x), approximate="tanh" if w.is_causal else "none")
    return functional.dropout(layer.down(hidden), DROPOUT)


def loss_of(w: Workload, model: Any, ids: Any) -> Any:
    """GPT-2 with its tied output layer, or BERT with a classifier."""
    x = model.words(ids) + model.positions.weight
    x = functional.dropout(x if w.is_causal else model.norm(x), DROPOUT)
    for layer in model.layers:
        for part, norm in ((attend, layer.first), (feed_forward, layer.second)):
            x = x + part(w, layer, norm(x)) if w.is_causal else norm(x + part(w, layer, x))
    if not w.is_causal:
        return functional.cross_entropy(model.head(x[:, 0]), ids[:, 0] % 2)
    logits = functional.linear(model.norm(x)[:, :-1], model.words.weight)
    return functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())


def step_ms(times: list[float], w: Workload) -> float:
    """The time before the first log, which holds all warming up, is left out."""
    gaps = [later - earlier for earlier, later in zip(times, times[1:], strict=False)]
    return round(1000 * statistics.median(gaps) / w.steps_per_log, 3)


def time_pytorch(w: Workload, device: str) -> float:
    model = build_model(w).to(device)
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    compiled = torch.compile(partial(loss_of, w, model))
    batches = torch.randint(w.words, (w.steps_per_log, w.rows, w.length), device=device)
    times = []
    for _ in range(6):
        for ids in batches:
            with torch.autocast(device, torch.bfloat16):
                loss = compiled(ids)
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()
        times.append(time.monotonic())
    return step_ms(times, w)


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
        timeout=max(DEADLINE - time.monotonic(), 1),
    ).stdout


def train(program: str, folder: str) -> list[Result]:
    run(HERE / "programs" / program, f"--data_dir={HERE}", f"--model_dir={folder}")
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


def workload(name: str, is_dry: bool) -> Workload:
    small = {"rows": 2, "length": 16, "layers": 1, "width": 32, "heads": 2, "steps_per_log": 1}
    return replace(WORKLOADS[name], **small) if is_dry else WORKLOADS[name]  # type: ignore[arg-type]


def time_both(name: str, is_dry: bool) -> Result:
    log = train(f"{name}.{'cpu' if is_dry else 'gpu'}", "run")
    own = step_ms([line["time"] for line in log], workload(name, is_dry))
    print(json.dumps({"name": name, "ginc_ms": own}), flush=True)
    dry = ["--dry-run"] * is_dry
    peer = float(run(sys.executable, HERE / "run.py", "--peer", name, *dry, is_bundled=False))
    return {"passed": True, "torch_compile_ms": peer, "times_faster": round(peer / own, 2)}


def report(name: str, work: Callable[[], Result]) -> bool:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        try:
            result = work()
        except subprocess.CalledProcessError as error:
            result = {"passed": False, "status": error.returncode, "error": error.stderr[-2000:]}
        except subprocess.TimeoutExpired:
            result = {"passed": False, "error": "out of time"}
        os.chdir(HERE)
    print(json.dumps({"name": name} | result), flush=True)
    return bool(result["passed"])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dry-run", action="store_true", help="use the emulator, and tiny timings")
    parser.add_argument("--peer", choices=WORKLOADS, help="time only torch.compile on that")
    options = parser.parse_args()
    is_dry = options.dry_run
    if not is_dry and not torch.cuda.is_available():
        parser.exit(1, "PyTorch finds no GPU here; --dry-run needs none\n")
    if options.peer:
        print(time_pytorch(workload(options.peer, is_dry), "cpu" if is_dry else "cuda"))
        return 0

    target = "emulated" if is_dry else "gpu"
    gpus = 2 if is_dry else torch.cuda.device_count()
    device = "the emulator" if is_dry else torch.cuda.get_device_name()
    print(json.dumps({"device": device, "gpus": gpus, "torch": torch.__version__}))
    works: dict[str, Callable[[], Result]] = {"kernels": partial(check_kernels, target)}
    works |= {name: partial(check_training, name, target) for name in TOLERANCES}
    works |= {name: partial(time_both, name, is_dry) for name in WORKLOADS}
    if gpus < 2:
        del works["mirrored"]
        print(json.dumps({"name": "mirrored", "skipped": "it needs two GPUs"}))
    failed = [name for name, work in works.items() if not report(name, work)]
    print(json.dumps({"failed": failed}))
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
