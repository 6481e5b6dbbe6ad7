"""Trains one workload with transformers and fused AdamW, and stamps each step in peer.jsonl.

Batches are tokenised beforehand, and padded to their own longest row.
"""

import json
import sys
import time
from pathlib import Path

import torch
from tokenizers import BertWordPieceTokenizer
from transformers import BertConfig, BertForSequenceClassification
from workloads import BATCH_SIZE, LEARNING_RATE, MAX_LENGTH, WORKLOADS


def main() -> None:
    workload = WORKLOADS[sys.argv[1]]
    rows = [line.split("\t") for line in Path("rows.tsv").read_text().splitlines()[1:]]
    labels = sorted({label for _, label in rows})
    tokenizer = BertWordPieceTokenizer("vocab.txt")
    tokenizer.enable_truncation(MAX_LENGTH)
    tokenizer.enable_padding()
    batches = []
    for start in range(0, len(rows), BATCH_SIZE)[: workload.steps]:
        chosen = rows[start : start + BATCH_SIZE]
        encoded = tokenizer.encode_batch([text for text, _ in chosen])
        batches.append(
            {
                "input_ids": torch.tensor([row.ids for row in encoded]),
                "attention_mask": torch.tensor([row.attention_mask for row in encoded]),
                "labels": torch.tensor([labels.index(label) for _, label in chosen]),
            }
        )

    config = BertConfig(
        vocab_size=tokenizer.get_vocab_size(),
        num_hidden_layers=workload.layers,
        hidden_size=workload.width,
        num_attention_heads=workload.heads,
        intermediate_size=4 * workload.width,
        num_labels=len(labels),
    )
    model = BertForSequenceClassification(config).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
    with Path("peer.jsonl").open("w") as log:
        for step in range(workload.steps):
            model(**batches[step % len(batches)]).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            print(json.dumps({"time": time.time()}), file=log)


if __name__ == "__main__":
    main()
