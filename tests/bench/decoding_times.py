"""Times greedy decoding beside transformers and CTranslate2, all in float32.

No text ends early, so every system makes the same number of tokens. A time runs from the prompts'
text to the answers', with the model loaded and after one warm-up.
"""

import json
import os
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from step_times import HERE
from t5_times import read_pairs
from workloads import GINC, T5, TRANSLATE

MODELS = {"t5-small": T5, "gpt2": "openai-community/gpt2"}
SHORT, LONG, MANY = 64, 512, 32
Decoder = Callable[[list[str]], object]


def copy_without_end(name: str, folder: Path) -> Any:
    """Its end token becomes one that no model can make. Returns the config."""
    from huggingface_hub import snapshot_download

    patterns = ["config.json", "tokenizer*.json", "model.safetensors"]
    source = Path(snapshot_download(name, allow_patterns=patterns))
    folder.mkdir()
    for file in ("tokenizer.json", "tokenizer_config.json", "model.safetensors"):
        (folder / file).symlink_to(source / file)
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": []}))
    return config


def bytes_for_a_token(config: Any) -> int:
    """Of the matrices that each token reads. Cross-attention's keys and values are cached."""
    if config["model_type"] == "gpt2":
        width, layers, in_layer = config["n_embd"], config["n_layer"], 12 * config["n_embd"]
    else:
        width, layers = config["d_model"], config["num_layers"]
        in_layer = 6 * config["num_heads"] * config["d_kv"] + 2 * config["d_ff"]
    return int(4 * width * (layers * in_layer + config["vocab_size"]))


@contextmanager
def ginc_decoder(folder: Path, tokens: int) -> Iterator[Decoder]:
    command = ["./train", "generate", "--input=-", f"--max_new_tokens={tokens}"]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, cwd=folder, stdin=pipe, stdout=pipe, text=True) as program:

        def decode(prompts: list[str]) -> object:
            assert program.stdin and program.stdout
            print(*prompts, sep="\n", file=program.stdin, flush=True)
            return [json.loads(program.stdout.readline()) for _ in prompts]

        yield decode


def peer_decoders(name: str, folder: Path, is_t5: bool) -> list[Decoder]:
    import ctranslate2
    import transformers as hf

    tokenizer = hf.AutoTokenizer.from_pretrained(name, padding_side="right" if is_t5 else "left")
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.eos_token
    model = (hf.AutoModelForSeq2SeqLM if is_t5 else hf.AutoModelForCausalLM).from_pretrained(name)
    ctranslate2.converters.TransformersConverter(name).convert(str(folder / "converted"))
    engine = (ctranslate2.Translator if is_t5 else ctranslate2.Generator)(
        str(folder / "converted"),
        compute_type="float32",
        intra_threads=len(os.sched_getaffinity(0)),
    )

    def by_transformers(prompts: list[str]) -> object:
        inputs = tokenizer(prompts, padding=True, return_tensors="pt")
        ids = model.generate(**inputs, min_new_tokens=SHORT, max_new_tokens=SHORT)
        return tokenizer.batch_decode(ids)

    def by_ctranslate2(prompts: list[str]) -> object:
        rows = [tokenizer.convert_ids_to_tokens(ids) for ids in tokenizer(prompts).input_ids]
        if is_t5:
            lengths = {"min_decoding_length": SHORT, "max_decoding_length": SHORT}
            made = [r.hypotheses[0] for r in engine.translate_batch(rows, beam_size=1, **lengths)]
        else:
            lengths = {"min_length": SHORT, "max_length": SHORT, "include_prompt_in_result": False}
            made = [result.sequences[0] for result in engine.generate_batch(rows, **lengths)]
        return [tokenizer.convert_tokens_to_string(row) for row in made]

    return [by_transformers, by_ctranslate2]


def token_ms(decode: Decoder, prompts: list[str], tokens: int) -> float:
    time.sleep(0.3)  # the last system's threads are still spinning
    began = time.perf_counter()
    decode(prompts)
    return 1000 * (time.perf_counter() - began) / tokens


def compare(title: str, folder: Path, texts: list[str], rounds: int) -> None:
    config = copy_without_end(MODELS[title], folder)
    is_t5 = config["model_type"] == "t5"
    prompts = [TRANSLATE * is_t5 + text for text in texts]
    bindings = ["train.model=@Pretrained()", "Pretrained.path='.'", "train.max_length=1024"]
    bindings += ["train.task=@TextToText()" if is_t5 else "train.task=@CausalLM()"]
    subprocess.run([GINC, *(f"--gin.{binding}" for binding in bindings)], cwd=folder, check=True)
    peers = peer_decoders(MODELS[title], folder, is_t5)
    read = [str(folder.parent / "read_time"), str(bytes_for_a_token(config))]
    with ginc_decoder(folder, SHORT) as short, ginc_decoder(folder, LONG) as long:
        cases = [(decode, prompts[:n], SHORT) for n in (1, MANY) for decode in (short, *peers)]
        cases.append((long, prompts[:1], LONG))
        for decode, _, _ in cases[:3]:
            decode(prompts[:1])
        runs = [
            [float(subprocess.check_output(read)), *(token_ms(*case) for case in cases)]
            for _ in range(rounds)
        ]
    read_ms, *times, long_ms = (statistics.median(column) for column in zip(*runs, strict=True))
    for count, (ours, *theirs) in [(1, times[:3]), (MANY, times[3:])]:
        cells = [title, str(count), f"{ours:.2f}", *(f"{t:.2f} ({t / ours:.2f})" for t in theirs)]
        cells += [f"{ours / read_ms:.2f}", f"{long_ms / ours:.2f}"] if count == 1 else ["", ""]
        print(f"| {' | '.join(cells)} |", flush=True)


def report(folder: Path, rounds: int, multi30k: Path | None) -> None:
    flags = ["-O2", "-march=native", "-fopenmp", "-xc"]
    subprocess.run(["cc", *flags, HERE / "read_time.c.in", "-o", folder / "read_time"], check=True)
    texts = [text for text, _ in read_pairs(folder, multi30k)[:MANY]]
    titles = ["Prompts", "ginc, ms a token", "transformers (times ginc's)", "CTranslate2"]
    titles += ["Over one read", f"{LONG} tokens over {SHORT}"]
    print(f"| Model | {' | '.join(titles)} |\n|---|{'--:|' * len(titles)}")
    for title in MODELS:
        compare(title, folder / title, texts, rounds)
