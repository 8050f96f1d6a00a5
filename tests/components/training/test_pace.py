import time
import types

import pytest
import tensorflow as tf

from components.core import deadline
from components.core.stage import Context, Settings
from components.training import loop
from components.training.options import Length, RetrainOptions


class Slow:
    """Each step moves a made-up clock, and is folded into the state."""

    options, length = RetrainOptions(), Length(2000, 100)

    def __init__(self, monkeypatch, seconds, fatal=None):
        self.variables, self.taken, self.now = [tf.Variable(0, dtype=tf.int64)], [], 0.0
        self.seconds, self.fatal = seconds, fatal
        clock = types.SimpleNamespace(monotonic=lambda: self.now, perf_counter=time.perf_counter)
        for module in (loop, deadline):
            monkeypatch.setattr(module, "time", clock)

    def prepare(self, step):
        return step

    def step(self, step):
        if len(self.taken) == self.fatal:
            raise KeyboardInterrupt
        self.now += self.seconds(self.now)
        self.taken.append(step)
        self.variables[0].assign((31 * int(self.variables[0]) + step) % 1_000_003)
        return {"loss": tf.ones(2)}

    def observe(self):
        return {}

    def train(self, folder, seconds, like=None):
        folder.mkdir(exist_ok=True)
        context = Context(
            Settings({"checkpoint_seconds": 100}),
            folder,
            {},
            deadline=deadline.Deadline(seconds),
            replayed=lambda name: like and like / name,
        )
        loop.train(self, "test", context, required=[333])
        return int(self.variables[0])


@pytest.mark.parametrize("seconds", [lambda now: 1, lambda now: 1 if now < 300 else 2])
def test_it_ends_near_the_deadline_at_the_end_of_its_schedule(tmp_path, monkeypatch, seconds):
    task = Slow(monkeypatch, seconds)
    task.train(tmp_path, 1000)
    assert 900 < task.now <= 1000
    assert task.taken == sorted(set(task.taken))
    assert {0, 333, 1999} <= set(task.taken)


def test_with_time_to_spare_every_step_is_taken(tmp_path, monkeypatch):
    task = Slow(monkeypatch, lambda now: 1)
    task.train(tmp_path, 2100)
    assert task.taken == list(range(2000))


def test_a_resumed_training_is_replayed_on_a_machine_of_any_speed(tmp_path, monkeypatch):
    with pytest.raises(KeyboardInterrupt):
        Slow(monkeypatch, lambda now: 1, fatal=250).train(tmp_path / "first", 600)
    state = Slow(monkeypatch, lambda now: 1).train(tmp_path / "first", 400)
    assert Slow(monkeypatch, lambda now: 9).train(tmp_path / "again", 0, like=tmp_path / "first") == state
