"""The one training loop. Search and retraining differ only in their `Task`."""

import contextlib
import itertools
import math
import time
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf

from components.core import console
from components.core.chunks import ahead
from components.core.deadline import TIMED, TRACED, Pace
from components.core.errors import RunError
from components.core.shared_options import RuntimeOptions
from components.core.stage import Context
from components.training import checkpoint, distribute
from components.training.history import History, Line, TensorBoard
from components.training.options import Length, TrainingOptions

CURVE_POINTS = 25


class Task(Protocol):
    length: Length
    variables: list[tf.Variable]  # all of the state

    @property
    def options(self) -> TrainingOptions: ...

    def prepare(self, step: int) -> Any:
        """Reads a step's inputs. It runs ahead in a thread, so it depends on the step alone."""

    def step(self, inputs: Any) -> dict[str, tf.Tensor]:
        """Returns metrics as [sum, count]."""

    def observe(self) -> Line:
        """Facts for the history, found without changing any state."""


def train(
    task: Task,
    title: str,
    context: Context | None = None,
    resumes: bool = True,
    required: Collection[int] = (),
) -> History:
    """Runs `task` to its end, within a stage's time, in which the `required` steps are never left out.

    If it `resumes`, it keeps a checkpoint and its logs in the stage's folder.
    """
    folder = context.folder if context and resumes else None
    history = checkpoint.restore(folder, task.variables) if folder else History()
    output = folder if context and context.chief else None
    pace = Pace(context.deadline, context.clocked, required) if context and context.deadline else None
    checkpoint_seconds = context.settings[RuntimeOptions].checkpoint_seconds if context else math.inf
    board = TensorBoard(output / "tensorboard", history.curves.lines) if output else None
    steps, per_epoch = task.length.steps, task.length.steps_per_epoch
    curve_steps = {math.ceil(steps * (point + 1) / CURVE_POINTS) for point in range(CURVE_POINTS)}
    if history.step:
        console.say(f"{title}: resuming after step {history.step}{f' of {steps}' * (not pace)}")

    saved_at = last = time.monotonic()
    total, unit, done = (100, "%", 0) if pace else (steps, "step", history.step)
    with explained_failures(task.options), console.progress(title, total, unit, done) as bar:
        for step, inputs in _remaining(task, history, pace, curve_steps):
            metrics = {name: value.numpy().tolist() for name, value in task.step(inputs).items()}
            _check_finite(metrics, task.options, history.step, folder)
            history.step += 1
            history.seconds, last = history.seconds + time.monotonic() - last, time.monotonic()
            history.epochs.add(metrics)
            history.curves.add(metrics)

            ends = step + 1 == steps
            ends_epoch, on_curve = history.step % per_epoch == 0 or ends, step + 1 in curve_steps
            if ends_epoch or on_curve:
                facts = {
                    "step": history.step,
                    "seconds": round(history.seconds, 2),
                    **(task.observe() if output else {}),
                }
                if ends_epoch:
                    history.epochs.close({"epoch": math.ceil(history.step / per_epoch), **facts})
                if on_curve:
                    history.curves.close({"epoch": history.step / per_epoch, **facts})
                    bar.set_postfix(loss=f"{history.curves.lines[-1]['loss']:.3f}", refresh=False)
                if on_curve and board:
                    board.add(history.curves.lines[-1])
            if output and (last - saved_at >= checkpoint_seconds or ends):
                checkpoint.save(output, task.variables, history)
                history.write(output)
                saved_at = time.monotonic()
            bar.update(total * (step + 1) // steps - bar.n)
    if output:
        history.write(output)
    return history


def _remaining(task: Task, history: History, pace: Pace | None, ends: set[int]) -> Iterator[tuple[int, Any]]:
    """The steps that `history` has yet to count, with their inputs."""
    steps, passed = task.length.steps, 0
    for start, stop in itertools.pairwise(sorted({0, *ends, min(TRACED, steps), min(TIMED, steps)})):
        stretch = range(start, stop)
        chosen = pace.thinned(stretch, steps, history.step, history.seconds) if pace else stretch
        rest = chosen[history.step - passed :]
        passed += len(chosen)
        yield from zip(rest, ahead(task.prepare, rest), strict=True)


@contextlib.contextmanager
def explained_failures(options: TrainingOptions) -> Iterator[None]:
    try:
        with distribute.explained_losses():
            yield
    except (tf.errors.ResourceExhaustedError, MemoryError) as error:
        raise RunError(
            f"Out of memory. Lower --{options.prefix}batch_size (now {options.batch_size}) or "
            f"--{options.prefix}channels (now {options.channels}); on a GPU, try --mixed_precision=float16."
        ) from error


def _check_finite(
    metrics: dict[str, list[float]], options: TrainingOptions, step: int, folder: Path | None
) -> None:
    broken = [name for name, (value, _) in metrics.items() if not math.isfinite(value)]
    if broken:
        saved = folder and (folder / checkpoint.NAME).exists()
        kept = f" The last good checkpoint is kept in {folder}." if saved else ""
        what = "loss" if "loss" in broken else broken[0].replace("_", " ")
        raise RunError(
            f"The {what} is not finite at step {step + 1}. "
            f"Lower --{options.prefix}learning_rate (now {options.learning_rate:g}).{kept}"
        )
