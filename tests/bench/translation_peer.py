"""Fine-tunes t5-small on Multi30k with Seq2SeqTrainer, and prints its BLEU on the test set."""

import argparse
import json
from pathlib import Path

import sacrebleu
import transformers
from workloads import T5, TRANSLATE, read_multi30k


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("multi30k", type=Path)
    parser.add_argument("--num_steps", type=int, required=True)
    parser.add_argument("--batch_size", type=int, required=True)
    parser.add_argument("--learning_rate", type=float, required=True)
    args = parser.parse_args()
    tokenizer = transformers.AutoTokenizer.from_pretrained(T5)
    model = transformers.AutoModelForSeq2SeqLM.from_pretrained(T5)
    train = read_multi30k(args.multi30k, "train")
    test = sorted(read_multi30k(args.multi30k, "test_2016_flickr"), key=lambda pair: len(pair[0]))
    settings = transformers.Seq2SeqTrainingArguments(
        "trainer",
        per_device_train_batch_size=args.batch_size,
        per_device_eval_batch_size=50,
        max_steps=args.num_steps,
        learning_rate=args.learning_rate,
        warmup_steps=0.1,
        weight_decay=0.01,
        save_strategy="no",
        predict_with_generate=True,
        generation_max_length=129,
        use_cpu=True,
        disable_tqdm=True,
    )
    train_set, test_set = (
        [tokenizer(TRANSLATE + text, text_target=target) for text, target in pairs]
        for pairs in (train, test)
    )
    collator = transformers.DataCollatorForSeq2Seq(tokenizer, model)
    trainer = transformers.Seq2SeqTrainer(model, settings, collator, train_set)
    trainer.train()
    ids = trainer.predict(test_set).predictions
    texts = tokenizer.batch_decode(ids.clip(min=0), skip_special_tokens=True)
    bleu = sacrebleu.corpus_bleu(texts, [[target for _, target in test]])
    print(json.dumps({"eval_bleu": bleu.score}))


if __name__ == "__main__":
    main()
