"""Fine-tunes a model with Hugging Face's Trainer, with ginc's defaults, and prints its metrics."""

import argparse
import csv
import json
from pathlib import Path
from typing import Any

from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
    set_seed,
)


def read_table(path: Path) -> list[dict[str, str]]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        if path.suffix == ".tsv":
            return list(csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
        return list(csv.DictReader(file))


def accuracy(outputs: Any) -> dict[str, float]:
    return {"accuracy": float((outputs.predictions.argmax(-1) == outputs.label_ids).mean())}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("train", type=Path)
    parser.add_argument("test", type=Path)
    parser.add_argument("--text", nargs="+", default=["text"])
    parser.add_argument("--label", default="label")
    parser.add_argument("--learning_rate", type=float, default=2e-4)
    parser.add_argument("--epochs", type=float, default=3)
    parser.add_argument("--seed", type=int, default=0)
    return parser.parse_args()


def main() -> None:
    args = parse_arguments()
    set_seed(args.seed)
    tokenizer = AutoTokenizer.from_pretrained(args.model)
    tables = [read_table(path) for path in (args.train, args.test)]
    labels = sorted({row[args.label] for row in tables[0]})
    train, test = (
        [
            {
                **tokenizer(*(row[name] for name in args.text), truncation=True, max_length=128),
                "label": labels.index(row[args.label]),
            }
            for row in table
        ]
        for table in tables
    )
    model = AutoModelForSequenceClassification.from_pretrained(args.model, num_labels=len(labels))
    settings = TrainingArguments(
        "trainer",
        per_device_train_batch_size=32,
        per_device_eval_batch_size=32,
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
    trainer = Trainer(
        model,
        settings,
        train_dataset=train,
        eval_dataset=test,
        processing_class=tokenizer,
        compute_metrics=accuracy,
    )
    trainer.train()
    trainer.save_model("trainer/export")
    print(json.dumps([row for row in trainer.state.log_history if "eval_loss" in row][-1]))


if __name__ == "__main__":
    main()
