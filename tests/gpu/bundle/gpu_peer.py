"""Prints the milliseconds of a step in transformers: gpu_peer.py WORKLOAD WAY [--dry-run].

`eager` is what Trainer runs, `compiled` is torch.compile, and `graphs` adds CUDA graphs.
"""

import statistics
import sys
import time
from typing import Any

import torch
import transformers
from gpu_workloads import WORDS, Workload, read_workloads

GRAPH_PADDING = 16  # graphs need few shapes, so their batches are padded to a multiple of this


def build_model(work: Workload) -> Any:
    if work.model == "Gpt2":
        rates = {f"{place}_pdrop": work.dropout for place in ("embd", "attn", "resid")}
        return transformers.GPT2LMHeadModel(
            transformers.GPT2Config(
                vocab_size=WORDS[work.model],
                n_layer=work.layers,
                n_embd=work.width,
                use_cache=False,
                **rates,
            )
        )
    return transformers.BertForSequenceClassification(
        transformers.BertConfig(
            vocab_size=WORDS[work.model],
            num_hidden_layers=work.layers,
            hidden_size=work.width,
            intermediate_size=4 * work.width,
            hidden_dropout_prob=work.dropout,
            attention_probs_dropout_prob=work.dropout,
        )
    )


def make_batch(work: Workload, rows: list[list[int]], unit: int, device: str) -> dict[str, Any]:
    """Full rows get no mask, which lets PyTorch use its fastest attention."""
    width = (max(map(len, rows)) + unit - 1) // unit * unit
    ids = torch.tensor([row + [0] * (width - len(row)) for row in rows], device=device)
    labels = ids if work.model == "Gpt2" else torch.arange(len(rows), device=device) % 2
    mask = {} if work.length else {"attention_mask": ids != 0}
    return {"input_ids": ids, "labels": labels} | mask


def time_step(work: Workload, way: str, device: str) -> float:
    model = build_model(work).to(device).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    rows, unit = work.token_ids(), GRAPH_PADDING if way == "graphs" else 1
    batches = [
        make_batch(work, rows[first : first + work.rows], unit, device)
        for first in range(0, len(rows), work.rows)
    ]
    forward = model
    if way != "eager":
        forward = torch.compile(model, mode="reduce-overhead" if way == "graphs" else "default")
    seconds = []
    for _ in range(6):
        start = time.perf_counter()
        for batch in batches:
            with torch.autocast(device, torch.bfloat16, enabled=work.dtype == "bfloat16"):
                loss = forward(**batch).loss
            loss.backward()
            norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        norm.item()
        seconds.append(time.perf_counter() - start)
    return 1000 * statistics.median(seconds[3:]) / len(batches)  # the rest compile and capture


if __name__ == "__main__":
    name, way, *dry = sys.argv[1:]
    workload = read_workloads()[name]
    print(time_step(workload.tiny() if dry else workload, way, "cpu" if dry else "cuda"))
