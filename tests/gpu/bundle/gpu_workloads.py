"""The timed workloads, and the rows that both ginc and its peers train on."""

import csv
import random
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent
WORDS = {"Bert": 30522, "Gpt2": 50257}
SPECIAL_WORDS = 4  # [PAD], [UNK], [CLS] and [SEP] come first
BATCHES = 20


@dataclass(frozen=True)
class Workload:
    model: str
    layers: int
    width: int
    rows: int
    length: int | None  # None for short sentences of many lengths
    dropout: float
    dtype: str
    required: float  # times faster than the fastest peer
    batches: int = BATCHES

    def tiny(self) -> "Workload":
        """As pack.sh compiles it for a dry run."""
        return replace(self, layers=1, width=48, rows=2, length=self.length and 16, batches=1)

    def token_ids(self) -> list[list[int]]:
        """Short rows are like SST-2's: 13 tokens on average, with a long tail."""
        draws = random.Random(0)
        rows = []
        for _ in range(self.rows * self.batches):
            length = self.length or min(3 + round(draws.gammavariate(1.25, 8.3)), 66)
            words = [draws.randrange(SPECIAL_WORDS, WORDS[self.model]) for _ in range(length - 2)]
            rows.append([2, *words, 3])
        return rows

    def write_rows(self, path: Path) -> None:
        lines = [
            f"{' '.join(f'w{word}' for word in row[1:-1])},{number % 2}\n"
            for number, row in enumerate(self.token_ids())
        ]
        path.write_text("text,label\n" + "".join(lines))


def read_workloads() -> dict[str, Workload]:
    with (HERE / "workloads.tsv").open() as file:
        return {
            row["name"]: Workload(
                model=row["model"],
                layers=int(row["layers"]),
                width=int(row["width"]),
                rows=int(row["rows"]),
                length=None if row["length"] == "short" else int(row["length"]),
                dropout=float(row["dropout"]),
                dtype=row["dtype"],
                required=float(row["required"]),
            )
            for row in csv.DictReader(file, delimiter="\t")
        }
