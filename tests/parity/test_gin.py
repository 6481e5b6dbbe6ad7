"""gin's syntax and meaning against gin-config."""

import json
import sys

import gin
import pytest
from gin_stubs import STUBS
from harness import GINC, RUNS_ALL, run
from random_gin import RandomConfig

SEEDS = 400 if RUNS_ALL else 100


def test_the_syntax_of_public_gin_files(shared):
    assert run(sys.executable, shared / "gin/check.py", GINC).endswith(" 0 failed\n")


@pytest.mark.parametrize("seeds", [range(start, start + 50) for start in range(0, SEEDS, 50)])
def test_random_configs_mean_and_print_the_same(tmp_path, monkeypatch, seeds):
    monkeypatch.chdir(tmp_path)
    for seed in seeds:
        RandomConfig(seed).write(tmp_path)
        gin.clear_config()
        gin.parse_config_file("main.gin")
        gin.finalize()
        values = json.dumps(STUBS["train"]())
        assert json.dumps(json.loads(run(GINC, "main.gin", "--emit=json"))) == values, seed
        assert run(GINC, "main.gin", "--emit=config") == gin.config_str(), seed
        assert run(GINC, "main.gin", "--emit=operative") == gin.operative_config_str(), seed
