"""Parquet and Arrow as a user meets them: folders, class names, and finding the module."""

import os
import re
import shutil

import datasets
import pytest
from harness import ROOT, execute, json_lines

datasets.disable_progress_bars()
NAMES = ["zebra", "ant", "moth"]


@pytest.fixture
def data(experiment, monkeypatch):
    """Saved as train.parquet, and trained on by the experiment. No ginc is on the PATH."""
    folders = os.environ["PATH"].split(":")
    monkeypatch.setenv("PATH", ":".join(f for f in folders if not os.path.isfile(f"{f}/ginc")))
    monkeypatch.setenv("XDG_CACHE_HOME", str(experiment.folder / "cache"))
    monkeypatch.delenv("GINC_ARROW", raising=False)
    columns = {"text": experiment.texts[0], "label": experiment.labels}
    saved = datasets.Dataset.from_dict(columns).cast_column(
        "label", datasets.ClassLabel(names=NAMES)
    )
    saved.to_parquet(experiment.folder / "train.parquet")
    experiment.bindings |= {"train.train_data": "'train.parquet'", "train.num_steps": 1}
    return saved


def test_classes_keep_their_names_and_damage_is_an_error(experiment, data):
    experiment.train()
    found = experiment.program("predict", "train.parquet", "--keep=text,label")
    assert [row["input_label"] for row in found] == [NAMES[i] for i in data["label"]]
    assert [row["text"] for row in found] == list(data["text"])
    assert list(found[0]["scores"]) == NAMES

    path = experiment.folder / "train.parquet"
    path.write_bytes(path.read_bytes()[:-100])
    message = "train.parquet: the Parquet file is truncated"
    assert message in experiment.failure("--overwrite")
    assert message in experiment.ginc("--check", status=1)


def test_a_folder_says_what_it_lacks(experiment, data):
    datasets.DatasetDict(train=data, test=data).save_to_disk(experiment.folder / "saved")

    def refusal(path, split):
        bindings = [f"--gin.train.train_data={path!r}", f"--gin.Dataset.split={split!r}"]
        return experiment.ginc("--check", *bindings, status=1)

    assert "set Dataset.split to one of: train, test" in refusal("saved", None)
    assert "is 'dev', but the splits are: train, test" in refusal("saved", "dev")
    assert "has no splits" in refusal("saved/test", "train")
    (experiment.folder / "saved/test/data-00000-of-00001.arrow").unlink()
    assert "lists 'data-00000-of-00001.arrow', which is missing" in refusal("saved", "test")


def test_the_training_split_is_not_scored_in_silence(experiment, data):
    datasets.DatasetDict(train=data, test=data.select([0, 1])).save_to_disk(
        experiment.folder / "saved"
    )
    experiment.bindings |= {"train.train_data": "'saved'", "Dataset.split": "'train'"}
    experiment.train()
    assert "name that split's folder" in experiment.failure("eval", "saved")
    assert experiment.program("eval", "saved/test")[0]["eval_examples"] == 2
    assert "evaluates on the training split" in experiment.ginc(
        "--check", "--gin.train.eval_data=saved"
    )


def test_programs_find_the_module_of_a_moved_installation(experiment, data):
    folder = experiment.folder

    def run(*command, status=0, **env):
        return execute(*command, cwd=folder, env=env, status=status)

    def fingerprint(*command, **env):
        done = run(*command, "--overwrite", LD_DEBUG="files", **env)
        loaded = [line for line in done.stderr.decode().split("\n") if "calling init" in line]
        for name in ("libginc_arrow", "libarrow", "libparquet"):
            assert any(name in line and f"{folder}/moved/lib/ginc/" in line for line in loaded)
        return json_lines(done.stdout.decode())[-1]["fingerprint"]

    wanted = experiment.train()["fingerprint"]
    run("cmake", "--install", ROOT / "build", "--prefix", "installed")
    (folder / "installed").rename(folder / "moved")
    ginc, module = folder / "moved/bin/ginc", folder / "moved/lib/ginc/libginc_arrow.so"
    run(ginc, "model.gin", "-o", "other")
    assert (folder / "other").read_bytes() == (folder / "train").read_bytes()

    assert fingerprint("./train") == wanted
    shutil.rmtree(folder / "cache")
    message = run("./train", "--overwrite", status=1).stderr.decode()
    assert "train.parquet: " in message and "./dev build" in message and "GINC_ARROW" in message
    assert fingerprint("./train", PATH=str(ginc.parent)) == wanted
    assert fingerprint("./train", GINC_ARROW=str(module)) == wanted
    if re.search(rb"libLLVM(-14\.so|\.so\.19)", run("/sbin/ldconfig", "-p").stdout):
        assert fingerprint(ginc, "model.gin", "--jit", "--") == wanted

    shutil.rmtree(module.parent / "arrow")
    assert "libarrow.so" in run(ginc, "model.gin", "--check", status=1).stderr.decode()
    module.unlink()
    assert "./dev build" in run(ginc, "model.gin", "--check", status=1).stderr.decode()
    run(ginc, "model.gin", "--check", "--gin.train.train_data='train.csv'")


def test_arrow_is_loaded_only_for_its_files_and_never_statically(experiment, data):
    assert "--static cannot link Apache Arrow" in experiment.ginc("--static", status=1)
    experiment.bindings["train.train_data"] = "'train.csv'"
    assert "arrow.so" not in experiment.ginc("--check", env={"LD_DEBUG": "files"})
    experiment.ginc("--static")
    experiment.program()
    assert "train.parquet: a --static program" in experiment.failure("predict", "train.parquet")
