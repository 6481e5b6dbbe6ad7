"""Token ids against Hugging Face's fast tokenizer."""

import pytest
from tokenizers import BertWordPieceTokenizer

AWKWARD = [
    "naïve lạc 🥱 İstanbul ΟΔΟΣ Straße ǅ",
    "日本語のテキスト, 한국어 and 豈",
    "zero\u200bwidth\u00a0no\u00adbreak\u2028line\u3000wide \x7f\x0b\x85\ufffd",
    "don't—“quote” $5+3=8 ¿qué? a_b…",
    "[CLS] x[SEP]y [mask] [MASK][UNK] ##ing",
    "x" * 100 + " " + "x" * 101 + " " + "é" * 100,
    "",
]


def check(experiment, vocabulary, texts, lowercase):
    experiment.bindings |= {
        "WordPiece.vocab_file": repr(str(vocabulary)),
        "train.max_length": 512,
        "Bert.max_positions": 512,
    }
    experiment.compile()
    found = experiment.program("tokenize", stdin="".join(f"{text}\n" for text in texts))
    tokenizer = BertWordPieceTokenizer(str(vocabulary), lowercase=lowercase)
    for text, ids, wanted in zip(texts, found, tokenizer.encode_batch(texts), strict=True):
        assert ids == wanted.ids, text


def test_all_of_sst2(experiment, shared):
    files = [(shared / f"data/sst2/{name}.tsv").read_text() for name in ("train", "dev")]
    texts = [line.split("\t")[0] for file in files for line in file.splitlines()[1:]]
    assert len(texts) == 67349 + 872
    check(experiment, shared / "data/vocab/bert-base-uncased.txt", texts + AWKWARD, lowercase=True)


@pytest.mark.parametrize("lowercase", [True, False])
def test_awkward_text_on_a_vocabulary_learned_from_it(experiment, lowercase):
    learner = BertWordPieceTokenizer(lowercase=lowercase)
    learner.train_from_iterator(AWKWARD[:-3] + ["x y é"], vocab_size=150, show_progress=False)
    learner.save_model(str(experiment.folder))
    check(experiment, experiment.folder / "vocab.txt", AWKWARD, lowercase)
