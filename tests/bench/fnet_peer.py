"""Pre-trains transformers' FNet-Base on 4 full rows of 512, and stamps each step in peer.jsonl."""

import json
import time
from pathlib import Path

import torch
from transformers import FNetConfig, FNetForPreTraining


def main() -> None:
    words = len(Path("vocab.txt").read_text().splitlines())
    model = FNetForPreTraining(FNetConfig(vocab_size=words)).train()
    optimizer = torch.optim.AdamW(model.parameters(), lr=5e-5, fused=True)
    with Path("peer.jsonl").open("w") as log:
        for _ in range(4):
            ids = torch.randint(words, (4, 512))
            labels = ids.masked_fill(torch.rand(ids.shape) > 0.15, -100)
            model(ids, labels=labels, next_sentence_label=torch.randint(2, (4,))).loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            print(json.dumps({"time": time.time()}), file=log)


if __name__ == "__main__":
    main()
