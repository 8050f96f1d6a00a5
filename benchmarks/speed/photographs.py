"""The teacher's images a second, and a student's time to an accuracy, beside PyTorch. It needs Linux.

    python -m benchmarks.speed.photographs --workdir=RUN [--accuracy=0.8]

RUN has finished `teach` with ResNet-18 as its --pretrained_stem, and its target has labels, hidden or not.
Both students stand on that at 128 px, learn the teacher's labels, and are scored on validation images.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.turns import OUR_ALLOCATOR, peer_python, take_turn
from components.core import runtime
from components.core.shared_options import RuntimeOptions
from components.data.store import Dataset
from components.data.teacher import FIRST, Teacher
from components.features import hub
from models.genotype import Genotype
from models.spec import Cells, ModelSpec, Prefix

_SIZE, _EMBEDDED_IMAGES, _TURNS = 128, 48, 3
_LENGTHS = (25, 50, 100, 200, 400, 800)
_PEER_RATES = (1e-3, 3e-4)
_CELL = (("conv_3x3", 1), ("skip_connect", 0), ("conv_3x3", 2), ("skip_connect", 1))


def teacher_pace(teacher: Teacher, data: Dataset, peer: list[str], scratch: Path) -> None:
    from components.features.cache import Cache
    from components.features.features import Features

    threads, size = runtime.thread_count(RuntimeOptions()), teacher.members[FIRST].size
    prefix = Prefix.whole(hub.recorded(teacher)[FIRST], size)
    batch = data.at(size).everything("target")
    batch = batch[np.random.default_rng(0).permutation(len(batch))[:_EMBEDDED_IMAGES]]
    np.save(scratch / "images.npy", batch.take(size=size))
    nothing_kept = Cache(scratch / "maps", 0)
    ways = {
        "ours": Features(prefix, data, nothing_kept, threads, teacher.members[FIRST].int8),
        "ours, --teach_int8=false": Features(prefix, data, nothing_kept, threads),
    }
    seconds: dict[str, list[float]] = {name: [] for name in (*ways, "peer")}
    setup = {"network": str(prefix.backbone.folder), "scratch": str(scratch)}
    for maps in ways.values():  # loading is timed for no one
        maps.seconds_an_image()
    for _ in range(_TURNS):
        for name, maps in ways.items():
            start = time.perf_counter()
            maps.take(batch)
            seconds[name].append(time.perf_counter() - start)
        seconds["peer"].append(min(x["seconds"] for x in take_turn([*peer, "teacher"], setup, [1, 16])))
    for name, own in seconds.items():
        ratios = " ".join(f"{theirs / ours:.2f}" for theirs, ours in zip(seconds["peer"], own, strict=True))
        print(f"{name}: {len(batch) / statistics.median(own):.1f} images a second; over the peer's: {ratios}")


def our_student(teacher: Teacher, data: Dataset, wanted: float, seed: int, scratch: Path) -> float:
    """The first of ever longer trainings to get there. Each starts with no maps and nothing traced."""
    from components.features.cache import Cache
    from components.features.features import Features
    from components.training import distribute, loop
    from components.training.options import RetrainOptions
    from components.training.problem import RetrainProblem
    from components.training.trainer import Trainer
    from pipeline.presets import PRESETS

    validation, threads = data.scoring_subset("target", "validation"), runtime.thread_count(RuntimeOptions())
    for steps in _LENGTHS:
        start = time.perf_counter()
        options = RetrainOptions.from_flags(
            PRESETS["demo"] | {"retrain_steps": steps, "retrain_channels": 32}
        )
        spec = ModelSpec(
            _SIZE, hub.recorded(teacher)["pretrained_stem"], 3, 3, Cells(Genotype(_CELL, _CELL), 2, 32)
        )
        assert spec.prefix, "it has a backbone"
        features = Features(spec.prefix, data, Cache(scratch / f"maps-{seed}-{steps}"), threads)
        problem = RetrainProblem.make(options, data, teacher)
        task = Trainer(spec, options, data, seed, distribute.strategy(), problem=problem, features=features)
        for inputs in loop.prefetched(task, range(steps)):
            task.step(inputs)
        task.inference.settle()
        seconds = time.perf_counter() - start
        accuracy = np.mean(task.inference.probabilities(validation).argmax(1) == validation.labels)
        print(f"ours, seed {seed}: {accuracy:.1%} after {steps} steps and {seconds:.0f} s", flush=True)
        if accuracy >= wanted:
            return seconds
    return np.inf


def peer_student(
    teacher: Teacher, data: Dataset, wanted: float, seed: int, peer: list[str], scratch: Path
) -> float:
    """The sooner of two learning rates."""
    train, validation = (data.at(_SIZE).scoring_subset("target", split) for split in ("train", "validation"))
    np.savez(
        scratch / "student.npz",
        images=train.take(size=_SIZE),
        soft_labels=teacher.soft_labels(train.rows, data.classes),
        held_out=validation.take(size=_SIZE),
        labels=validation.labels,
    )
    setup = {
        "network": str(hub.recorded(teacher)["pretrained_stem"].folder),
        "scratch": str(scratch),
        "seed": seed,
    }
    best = np.inf
    for rate in _PEER_RATES:
        request = {"rate": rate, "accuracy": wanted, "most_seconds": best, "most_steps": _LENGTHS[-1]}
        (reply,) = take_turn([*peer, "student"], setup, [request])
        result = "{accuracy:.1%} after {steps} steps and {seconds:.0f} s".format(**reply)
        print(f"peer, seed {seed}, rate {rate}: {result}", flush=True)
        best = min(best, reply["seconds"]) if reply["accuracy"] >= wanted else best
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--accuracy", type=float, default=0.8)
    parser.add_argument("--seeds", type=int, default=3, help="of the students")
    parser.add_argument("--peer_env", type=Path, default=Path(".venv-peer"), help="the peer's environment")
    flags = parser.parse_args()
    runtime.start_tensorflow(RuntimeOptions())
    script = Path(__file__).with_name("peer_photographs.py")
    peer = [*OUR_ALLOCATOR, str(peer_python(flags.peer_env)), str(script)]
    teacher, data = Teacher(flags.workdir / "teach"), Dataset(flags.workdir / "ingest")
    with tempfile.TemporaryDirectory() as scratch:
        teacher_pace(teacher, data, peer, Path(scratch))
        for seed in range(flags.seeds):
            ours = our_student(teacher, data, flags.accuracy, seed, Path(scratch))
            theirs = peer_student(teacher, data, flags.accuracy, seed, peer, Path(scratch))
            print(f"seed {seed}: the peer's time over ours is {theirs / ours:.2f}")


if __name__ == "__main__":
    main()
