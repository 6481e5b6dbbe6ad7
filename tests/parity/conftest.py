import os
from pathlib import Path

import pytest
from harness import CC, ROOT, Experiment

os.environ["CUDA_VISIBLE_DEVICES"] = ""  # so that ginc and its oracles use the CPU everywhere
os.environ["PATH"] += f":{ROOT}/tests/end_to_end"
os.environ["CC"] = CC


@pytest.fixture
def experiment(tmp_path):
    return Experiment(tmp_path)


@pytest.fixture
def shared():
    folder = os.environ.get("GINC_TEST_DATA")
    if not folder:
        pytest.skip("GINC_TEST_DATA is not set")
    return Path(folder).resolve()


@pytest.fixture
def source(experiment):
    """The folder of the experiment's pretrained model."""
    experiment.use_pretrained("source")
    experiment.bindings |= {"train.num_steps": 3, "train.learning_rate": 0.01}
    return experiment.folder / "source"
