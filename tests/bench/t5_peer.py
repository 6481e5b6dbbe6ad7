"""Trains t5-small on pairs.jsonl as pytorch_peer.py trains the others: t5_peer.py BATCH_SIZE."""

import json
import sys
import time
from pathlib import Path

import torch
import transformers
from workloads import LEARNING_RATE, T5


def main() -> None:
    size = int(sys.argv[1])
    rows = [json.loads(line) for line in Path("pairs.jsonl").read_text().splitlines()]
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    collate = transformers.DataCollatorForSeq2Seq(tokenizer)
    examples = [
        tokenizer(row["source"], text_target=row["target"], truncation=True, max_length=128)
        for row in rows
    ]
    batches = [collate(examples[start : start + size]) for start in range(0, len(rows), size)]
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=LEARNING_RATE, fused=True)
    with Path("peer.jsonl").open("w") as log:
        for batch in batches:
            model(**batch, use_cache=False).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            print(json.dumps({"time": time.time()}), file=log)


if __name__ == "__main__":
    main()
