"""Fine-tunes a model with Hugging Face's Trainer, with ginc's defaults, and prints its metrics."""

import argparse
import csv
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import transformers
from scipy.stats import pearsonr
from seqeval.metrics import f1_score

MAX_LENGTH, UNSCORED = 128, -100
Rows = list[dict[str, Any]]


@dataclass
class Job:
    sets: list[Rows]
    model: Any
    collator: Any
    score: Callable[[Any], dict[str, float]]


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".tsv":
            return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return list(csv.DictReader(file))


def read_sentences(path: Path) -> list[list[list[str]]]:
    sentences: list[list[list[str]]] = [[]]
    for line in path.read_text().split("\n"):
        if line.strip():
            sentences[-1].append(line.split("\t"))
        elif sentences[-1]:
            sentences.append([])
    return [sentence for sentence in sentences if sentence]


def table_job(args: argparse.Namespace, tokenizer: Any) -> Job:
    tables = [read_table(path) for path in (args.train, args.test)]
    labels = sorted({row[args.label] for row in tables[0]})
    is_regression = args.task == "regression"

    def encode(row: dict[str, str]) -> dict[str, Any]:
        texts, label = [row[name] for name in args.text], row[args.label]
        target = float(label) if is_regression else labels.index(label)
        return {**tokenizer(*texts, truncation=True, max_length=MAX_LENGTH), "label": target}

    def score(outputs: Any) -> dict[str, float]:
        if is_regression:
            return {"pearson": float(pearsonr(outputs.predictions[:, 0], outputs.label_ids)[0])}
        return {"accuracy": float((outputs.predictions.argmax(-1) == outputs.label_ids).mean())}

    model = transformers.AutoModelForSequenceClassification.from_pretrained(
        args.model, num_labels=1 if is_regression else len(labels)
    )
    return Job([[encode(row) for row in table] for table in tables], model, None, score)


def tagging_job(args: argparse.Namespace, tokenizer: Any) -> Job:
    sets = [read_sentences(path) for path in (args.train, args.test)]
    tags = sorted({word[-1] for sentence in sets[0] for word in sentence})

    def encode(sentence: list[list[str]]) -> dict[str, Any]:
        words = [word[0] for word in sentence]
        pieces = tokenizer(words, is_split_into_words=True, truncation=True, max_length=MAX_LENGTH)
        owners = pieces.word_ids()
        labels = [
            UNSCORED if owner in (None, before) else tags.index(sentence[owner][-1])
            for before, owner in zip([None, *owners], owners, strict=False)
        ]
        return {**pieces, "labels": labels}

    def score(outputs: Any) -> dict[str, float]:
        wanted, found = (
            [
                [tags[tag] for tag in row[labels != UNSCORED]]
                for row, labels in zip(rows, outputs.label_ids, strict=True)
            ]
            for rows in (outputs.label_ids, outputs.predictions.argmax(-1))
        )
        return {"f1": float(f1_score(wanted, found))}

    model = transformers.AutoModelForTokenClassification.from_pretrained(
        args.model, num_labels=len(tags)
    )
    collator = transformers.DataCollatorForTokenClassification(tokenizer)
    return Job([[encode(sentence) for sentence in rows] for rows in sets], model, collator, score)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    tasks = ["text-classification", "regression", "token-classification"]
    parser.add_argument("--task", choices=tasks, default=tasks[0])
    parser.add_argument("--text", nargs="+", default=["text"])
    parser.add_argument("--label", default="label")
    parser.add_argument("--learning_rate", type=float, default=2e-4)
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--batch_size", type=int, default=32)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    transformers.set_seed(args.seed)
    tokenizer = transformers.AutoTokenizer.from_pretrained(args.model)
    job = (tagging_job if args.task == "token-classification" else table_job)(args, tokenizer)
    settings = transformers.TrainingArguments(
        "trainer",
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=args.batch_size,
        num_train_epochs=args.epochs,
        learning_rate=args.learning_rate,
        warmup_steps=0.1,
        weight_decay=0.01,
        eval_strategy="epoch",
        save_strategy="no",
        seed=args.seed,
        use_cpu=True,
        disable_tqdm=True,
    )
    trainer = transformers.Trainer(
        job.model,
        settings,
        data_collator=job.collator,
        train_dataset=job.sets[0],
        eval_dataset=job.sets[1],
        processing_class=tokenizer,
        compute_metrics=job.score,
    )
    trainer.train()
    trainer.save_model("trainer/export")
    print(json.dumps([row for row in trainer.state.log_history if "eval_loss" in row][-1]))


if __name__ == "__main__":
    main()
