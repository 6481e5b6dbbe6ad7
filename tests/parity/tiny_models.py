"""Small random models of each architecture, saved by transformers with their own tokenizers."""

import sentencepiece
import torch
import transformers as hf
from harness import WORDS
from tokenizers import BertWordPieceTokenizer, ByteLevelBPETokenizer, SentencePieceUnigramTokenizer
from tokenizers.processors import RobertaProcessing

KINDS = ["bert", "distilbert", "roberta", "xlm-roberta", "gpt2"]
ROBERTA_TOKENS = ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]


def save_pieces(folder):
    """With the special tokens at the ids of FNet's own vocabulary."""
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(WORDS * 3),
        model_prefix=folder / "spiece",
        model_type="bpe",
        vocab_size=60,
        pad_id=3,
        control_symbols=["[CLS]", "[SEP]", "[MASK]"],
        minloglevel=2,
    )


def save_tokenizer(kind, folder):
    if kind == "fnet":
        save_pieces(folder)
        return 60
    texts = [" ".join(WORDS)] * 3
    if kind in ("bert", "distilbert"):
        learner = BertWordPieceTokenizer()
        learner.train_from_iterator(texts, vocab_size=80, show_progress=False)
        learner.save_model(str(folder))
        return learner.get_vocab_size()
    learner = SentencePieceUnigramTokenizer() if kind == "xlm-roberta" else ByteLevelBPETokenizer()
    options = {"unk_token": "<unk>"} if kind == "xlm-roberta" else {}
    specials = ["<|endoftext|>"] if kind == "gpt2" else ROBERTA_TOKENS
    learner.train_from_iterator(
        texts, vocab_size=300, special_tokens=specials, show_progress=False, **options
    )
    if kind == "xlm-roberta":
        learner._tokenizer.post_processor = RobertaProcessing(("</s>", 2), ("<s>", 0))
        learner.save(str(folder / "tokenizer.json"))
    else:
        learner.save_model(str(folder))
    return learner.get_vocab_size()


def save_model(kind, folder, head=hf.AutoModelForSequenceClassification, **settings):
    """Returns the model, with no dropout and with weights rough enough to show faults."""
    folder.mkdir(exist_ok=True)
    sizes = {"hidden_size": 40, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 90, "vocab_size": save_tokenizer(kind, folder) + 3}
    sizes |= {
        "distilbert": {"hidden_dim": 50},
        "gpt2": {"bos_token_id": 0, "eos_token_id": 0},
        "bert": {"intermediate_size": 50},
        "fnet": {"intermediate_size": 50},
    }.get(kind, {"intermediate_size": 50, "type_vocab_size": 1, "layer_norm_eps": 1e-5})
    config = hf.AutoConfig.for_model(kind, **sizes | settings)
    for name, value in config.to_dict().items():
        if name.endswith(("dropout", "dropout_prob", "pdrop")) and value:
            setattr(config, name, 0.0)
    torch.manual_seed(0)
    model = head.from_config(config)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    return model.eval()


def logits_of(model, tokenizer, *texts):
    """Row by row, so that no padding is involved."""
    rows = []
    for row in zip(*texts, strict=True):
        inputs = tokenizer(*([text] for text in row), truncation=True, max_length=80)
        ids = inputs["input_ids"][0] or [tokenizer.eos_token_id]
        types = {k: torch.tensor(v) for k, v in inputs.items() if k == "token_type_ids"}
        rows.append(model(torch.tensor([ids]), **types).logits[0])
    return torch.stack(rows)
