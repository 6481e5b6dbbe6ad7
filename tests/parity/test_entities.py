"""Entities in raw text, against transformers' pipeline with aggregation_strategy='first'."""

import json
import random
import re

import pytest
import transformers as hf
from harness import WORDS
from test_real_models import large
from tiny_models import save_model

TAGS = ["O", "B-A", "I-A", "B-B", "I-B"]
pytestmark = pytest.mark.filterwarnings("ignore:Tokenizer does not support real words")


class PipelineThatSplitsPunctuation(hf.TokenClassificationPipeline):
    """Unless the tokenizer is WordPiece, the pipeline's own words end only at spaces."""

    def gather_pre_entities(self, sentence, *arguments, **options):
        pieces = super().gather_pre_entities(sentence, *arguments, **options)
        ends = [word.end() for word in re.finditer(r"\w+|\S", sentence)]
        # A piece that is only a space goes with the word after it.
        words = [sum(end <= piece["start"] for end in ends) for piece in pieces]
        for piece, word, before in zip(pieces, words, [None, *words], strict=False):
            piece["is_subword"] = word == before
        return pieces


def assert_same_entities(experiment, pipeline, texts):
    rows = experiment.program("predict", stdin="".join(f"{text}\n" for text in texts))
    for text, row, groups in zip(texts, rows, pipeline(texts), strict=True):
        wanted = []
        for group in groups:
            span = text[group["start"] : group["end"]].lstrip()  # SentencePiece's has its space
            wanted.append(
                {
                    "type": group["entity_group"],
                    "text": span,
                    "start": group["end"] - len(span),
                    "end": group["end"],
                    "score": pytest.approx(float(group["score"]), abs=1e-4),
                }
            )
        assert row["entities"] == wanted, text
    entities = [entity for row in rows for entity in row["entities"]]
    assert len(entities) > len(texts) / 2 and any(" " in entity["text"] for entity in entities)
    return rows


def use_tagger(experiment, path):
    experiment.use_pretrained(path)
    del experiment.bindings["train.train_data"]
    experiment.bindings["train.task"] = "@TokenClassification()"
    experiment.compile()


@pytest.mark.parametrize("kind", ["bert", "roberta", "xlm-roberta"])
def test_a_tiny_model(experiment, kind):
    source = experiment.folder / "source"
    head = hf.AutoModelForTokenClassification
    model = save_model(kind, source, head, id2label=dict(enumerate(TAGS)))
    tokenizer = hf.AutoTokenizer.from_pretrained(source, add_prefix_space=True)
    use_tagger(experiment, "source")
    options = {"model": model, "tokenizer": tokenizer, "aggregation_strategy": "first"}
    pipeline = hf.TokenClassificationPipeline(**options)
    rng = random.Random(0)

    def sentences(forms):
        return [
            " ".join(rng.choice(forms).format(*rng.choices(WORDS, k=2)) for _ in range(count))
            for count in rng.choices(range(1, 9), k=30)
        ]

    assert_same_entities(experiment, pipeline, sentences(["{}", "{}{}"]))
    texts = sentences(["{}", "{}{}", "{},", "({})", "{}-{}", "{}é", "{}…"])
    pipeline = pipeline if kind == "bert" else PipelineThatSplitsPunctuation(**options)
    rows = assert_same_entities(experiment, pipeline, texts)
    assert [row["words"] for row in rows] == [re.findall(r"\w+|\S", text) for text in texts]

    # Past max_length, the text is run in parts, and the offsets are still in the whole.
    text = " ".join(texts)
    [row] = experiment.program("predict", stdin=text)
    assert row["words"] == re.findall(r"\w+|\S", text)
    assert row["entities"][-1]["end"] > 0.9 * len(text)
    assert all(text[each["start"] : each["end"]] == each["text"] for each in row["entities"])


@large
def test_a_real_model(experiment, shared):
    name = "dslim/bert-base-NER"
    experiment.bindings["train.max_length"] = 512
    use_tagger(experiment, name)
    squad = json.loads(min((shared / "data/squad1").glob("*.json")).read_text())
    contexts = [each["context"] for article in squad["data"] for each in article["paragraphs"]]
    texts = [text for each in contexts for text in re.split(r"(?<=[.?!])\s+|\n", each) if text]
    pipeline = hf.pipeline("token-classification", name, aggregation_strategy="first")
    assert_same_entities(experiment, pipeline, random.Random(0).sample(texts, 100))
