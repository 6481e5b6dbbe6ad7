"""Answers SQuAD questions with transformers, and prints SQuAD's exact match and F1."""

import json
import re
import string
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForQuestionAnswering, AutoTokenizer

MAX_LENGTH, OVERLAP, LONGEST_ANSWER = 384, 128, 30


def answer(model: Any, tokenizer: Any, question: str, context: str) -> str:
    windows = tokenizer(
        question.strip(),
        context,
        truncation="only_second",
        max_length=MAX_LENGTH,
        stride=OVERLAP,
        return_overflowing_tokens=True,
        return_offsets_mapping=True,
    )
    spans = []
    for number, ids in enumerate(windows["input_ids"]):
        output = model(torch.tensor([ids]))
        inside = [i for i, text in enumerate(windows.sequence_ids(number)) if text == 1]
        sums = output.start_logits[0, inside, None] + output.end_logits[0, None, inside]
        is_span = torch.ones_like(sums).triu().tril(LONGEST_ANSWER - 1).bool()
        first, last = divmod(int(sums.where(is_span, -torch.inf).argmax()), len(inside))
        offsets = windows["offset_mapping"][number]
        text = context[offsets[inside[first]][0] : offsets[inside[last]][1]]
        spans.append((float(sums[first, last]), text))
    return max(spans)[1]


def words(text: str) -> list[str]:
    text = text.lower().translate(str.maketrans("", "", string.punctuation))
    return re.sub(r"\b(a|an|the)\b", " ", text).split()


def f1(gold: list[str], found: list[str]) -> float:
    shared = (Counter(gold) & Counter(found)).total()
    return 2 * shared / (len(gold) + len(found)) if gold or found else 1


def main(name: str, path: str) -> None:
    model = AutoModelForQuestionAnswering.from_pretrained(name).requires_grad_(False)
    tokenizer = AutoTokenizer.from_pretrained(name)
    exact, overlaps = [], []
    for article in json.loads(Path(path).read_text())["data"]:
        for paragraph in article["paragraphs"]:
            for row in paragraph["qas"]:
                found = words(answer(model, tokenizer, row["question"], paragraph["context"]))
                golds = [words(gold["text"]) for gold in row["answers"]]
                golds = [gold for gold in golds if gold] or [[]]
                exact.append(found in golds)
                overlaps.append(max(f1(gold, found) for gold in golds))
    count = len(exact)
    print(json.dumps({"eval_exact_match": sum(exact) / count, "eval_f1": sum(overlaps) / count}))


if __name__ == "__main__":
    main(*sys.argv[1:])
