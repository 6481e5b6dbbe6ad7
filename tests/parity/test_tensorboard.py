"""Event files, as TensorBoard's own reader sees them."""

import shutil

import pytest
from harness import json_lines
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.plugins.text.text_plugin import text_array_to_html
from tensorboard.util.tensor_util import make_ndarray


def read_events(experiment):
    return EventAccumulator(str(experiment.folder / "run"), {"tensors": 0}).Reload()


def test_scalars_have_their_own_period_and_no_step_comes_twice(experiment):
    experiment.bindings |= {
        "train.eval_data": "{'dev': 'train.csv'}",
        "train.summary_steps": 3,
        "Checkpoint.every_steps": 4,
    }
    experiment.compile()
    experiment.program("--stop_after=7")
    experiment.program("--stop_after=10")
    for step in (7, 8, 10):
        shutil.rmtree(experiment.folder / f"run/checkpoints/step-{step}")
    experiment.program()

    lines = json_lines((experiment.folder / "run/metrics.jsonl").read_text())
    losses = [line["loss"] for line in lines if "loss" in line]
    events = read_events(experiment)
    assert [event.step for event in events.Scalars("loss")] == [3, 6, 9, 12]
    assert [event.value for event in events.Scalars("loss")] == pytest.approx(
        [sum(losses[first : first + 3]) / 3 for first in range(0, 12, 3)]
    )
    logged = [line for line in lines if "dev/eval_accuracy" in line]
    for event, line in zip(events.Scalars("dev/eval_accuracy"), logged, strict=True):
        assert (event.step, event.value) == pytest.approx((line["step"], line["dev/eval_accuracy"]))
        assert event.wall_time == pytest.approx(line["time"], abs=1e-5)
    assert {"learning_rate", "grad_norm", "dev/eval_loss"} <= set(events.Tags()["scalars"])


def test_the_config_is_shown_as_text(experiment):
    experiment.bindings["train.export_dir"] = repr("``` <b>é ![a](b)")
    experiment.train()
    events = read_events(experiment)
    [event] = events.Tensors("config")
    assert events.SummaryMetadata("config").plugin_data.plugin_name == "text"
    text = make_ndarray(event.tensor_proto)
    config = (experiment.folder / "run/config.gin").read_text()
    assert [line[4:] for line in text.item().decode().split("\n")] == config.split("\n")
    page = text_array_to_html(text, enable_markdown=True)
    assert "``` &lt;b&gt;é ![a](b)" in page and "<img" not in page
