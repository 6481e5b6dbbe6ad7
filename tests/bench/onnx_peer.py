"""Predicts with ONNX Runtime in float32, from what ginc exported to runs/model/export.

`convert` writes model.onnx, with attention and the other patterns fused. `in-order` and `sorted`
print the scores of each line of standard input, in batches of 32; `sorted` first sorts all lines by
length, which removes most padding.
"""

import json
import os
import sys
from importlib import import_module
from typing import Any

import numpy as np
from tokenizers import Tokenizer

EXPORT, MODEL = "runs/model/export", "model.onnx"
BATCH_SIZE, MAX_LENGTH = 32, 128
INPUTS = ["input_ids", "attention_mask"]


def convert() -> None:
    import torch
    from transformers import AutoModelForSequenceClassification

    model = AutoModelForSequenceClassification.from_pretrained(EXPORT, attn_implementation="eager")
    ids = torch.tensor([[1, 2, 3], [1, 2, 0]])
    axes = {name: {0: "rows", 1: "length"} for name in INPUTS}
    arguments = (ids, (ids > 0).long())
    torch.onnx.export(model, arguments, MODEL, input_names=INPUTS, dynamic_axes=axes, dynamo=False)
    fused = import_module("onnxruntime.transformers.optimizer").optimize_model(
        MODEL, num_heads=model.config.num_attention_heads, hidden_size=model.config.hidden_size
    )
    fused.save_model_to_file(MODEL)


def predict(sorts: bool) -> None:
    runtime = import_module("onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = len(os.sched_getaffinity(0))
    session = runtime.InferenceSession(MODEL, options, providers=["CPUExecutionProvider"])
    tokenizer = Tokenizer.from_file(f"{EXPORT}/tokenizer.json")
    tokenizer.enable_truncation(MAX_LENGTH)
    rows = [row.ids for row in tokenizer.encode_batch(sys.stdin.read().splitlines())]
    order = sorted(range(len(rows)), key=lambda i: len(rows[i]) if sorts else i)
    answers: dict[int, Any] = {}
    for start in range(0, len(rows), BATCH_SIZE):
        chosen = order[start : start + BATCH_SIZE]
        ids, mask = np.zeros((2, len(chosen), max(len(rows[i]) for i in chosen)), np.int64)
        for place, i in enumerate(chosen):
            ids[place, : len(rows[i])] = rows[i]
            mask[place, : len(rows[i])] = 1
        powers = np.exp(session.run(None, dict(zip(INPUTS, (ids, mask), strict=True)))[0])
        answers.update(zip(chosen, powers / powers.sum(1, keepdims=True), strict=True))
    for i in range(len(rows)):
        print(json.dumps({"scores": dict(enumerate(answers[i].tolist()))}))


if __name__ == "__main__":
    if sys.argv[1] == "convert":
        convert()
    else:
        predict(sorts=sys.argv[1] == "sorted")
