import errno
import math

import numpy as np
import pytest
import tensorflow as tf
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from components.core.errors import RunError
from components.core.files import read_json_lines
from components.core.stage import Context, Settings
from components.training import loop
from components.training.options import Length, RetrainOptions

EVERY_STEP = Settings({"checkpoint_seconds": 0})


class Counting:
    """Folds each step's number into its state, so that a step lost or repeated shows."""

    options, length = RetrainOptions(), Length(10, 4)

    def __init__(self, faults=None):
        self.variables, self.faults = [tf.Variable(0.0)], faults or {}

    def prepare(self, step):
        return step

    def step(self, step):
        if isinstance(fault := self.faults.get(step), BaseException):
            raise fault
        self.variables[0].assign(2 * self.variables[0] + (fault or step))
        return {"loss": tf.constant([float(fault or step), 1.0]), "absent": tf.zeros(2)}

    def observe(self):
        return {"state": float(self.variables[0])}


def train(folder, faults=None):
    task = Counting(faults)
    loop.train(task, "test", Context(EVERY_STEP, folder, {}))
    lines = read_json_lines(folder / "history.jsonl")
    return float(task.variables[0]), [{key: line[key] for key in line if key != "seconds"} for line in lines]


WHOLE = (
    1013.0,
    [
        {"epoch": 1, "step": 4, "state": 11.0, "loss": 1.5},
        {"epoch": 2, "step": 8, "state": 247.0, "loss": 5.5},
        {"epoch": 3, "step": 10, "state": 1013.0, "loss": 8.5},
    ],
)


@pytest.mark.parametrize("stop", [0, 3, 4, 9])
def test_a_resumed_training_ends_as_a_whole_one_does(tmp_path, stop):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, {stop: KeyboardInterrupt()})
    assert train(tmp_path, dict.fromkeys(range(stop), AssertionError("repeated a step"))) == WHOLE
    events = EventAccumulator(str(tmp_path / "tensorboard")).Reload().Scalars("loss")
    assert [(event.step, event.value) for event in events] == [(step + 1, step) for step in range(10)]


def test_a_non_finite_loss_stops_and_keeps_the_last_good_checkpoint(tmp_path):
    with pytest.raises(
        RunError, match=r"loss is not finite at step 6.*--retrain_learning_rate.*checkpoint is kept"
    ):
        train(tmp_path, {5: math.nan})
    assert train(tmp_path, {4: AssertionError("repeated a step")}) == WHOLE


def test_a_disk_that_fills_during_a_save_keeps_the_last_checkpoint(tmp_path, monkeypatch):
    def half_save(file, *arrays, **named):
        file.write(b"PK half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, {5: KeyboardInterrupt()})
    with monkeypatch.context() as patch, pytest.raises(OSError, match="No space"):
        patch.setattr(np, "savez", half_save)
        train(tmp_path)
    assert train(tmp_path, {4: AssertionError("repeated a step")}) == WHOLE


def test_running_out_of_memory_names_the_flag(tmp_path):
    with pytest.raises(RunError, match=r"Lower --retrain_batch_size \(now 32\)"):
        train(tmp_path, {0: tf.errors.ResourceExhaustedError(None, None, "OOM")})


@pytest.mark.parametrize(
    ("files", "first_step", "message"),
    [("checkpoint.npz", 4, "the checkpoint before"), ("checkpoint*.npz", 0, "starts again")],
)
@pytest.mark.parametrize("kept", [0, 100, -1])
def test_a_truncated_checkpoint_costs_only_its_steps(tmp_path, capsys, files, first_step, message, kept):
    with pytest.raises(KeyboardInterrupt):
        train(tmp_path, {5: KeyboardInterrupt()})
    for path in tmp_path.glob(files):
        path.write_bytes(path.read_bytes()[:kept])
    assert train(tmp_path, dict.fromkeys(range(first_step), AssertionError("repeated a step"))) == WHOLE
    assert message in capsys.readouterr().err


def test_only_the_chief_writes(tmp_path):
    assert loop.train(Counting(), "test", Context(EVERY_STEP, tmp_path, {}, chief=False)).step == 10
    assert not list(tmp_path.iterdir())
