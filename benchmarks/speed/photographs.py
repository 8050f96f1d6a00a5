"""Each teacher's images a second, and a student's time to an accuracy, beside PyTorch. It needs Linux.

    python -m benchmarks.speed.photographs --workdir=RUN [--accuracy=0.88]

RUN has finished `teach` with the default networks, and its target has labels, hidden or not. Both students
stand on MobileNetV4 at 224 px, learn the teachers' labels, and are scored on the target's validation images.
Ours, as in a run, also learns the source, whose passes count in its time.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed.turns import OUR_ALLOCATOR, peer_python, take_turn
from components.core import runtime
from components.core.shared_options import SMALLEST, RuntimeOptions
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import hub
from models.spec import Prefix

_SIZE, _EMBEDDED_IMAGES, _TURNS = 224, 32, 3
_PEER_RATES, _PATIENCE = (3e-4, 1e-3), 5  # the peer gets so many times our time


def teacher_pace(teacher: Teacher, key: str, data: Dataset, peer: list[str], scratch: Path) -> None:
    from components.features.cache import Cache
    from components.features.features import Features

    threads, size = runtime.thread_count(RuntimeOptions()), teacher.members[key].size
    prefix = Prefix.whole(hub.recorded(teacher)[key], size)
    batch = data.at(size).subset("target", "train")[:_EMBEDDED_IMAGES]
    np.save(scratch / "images.npy", batch.take(size=size))
    nothing_kept = Cache(scratch / "maps", 0)
    ways = {"ours, in float32": Features(prefix, data, nothing_kept, threads)}
    if teacher.members[key].int8:
        ways["ours, in INT8"] = Features(prefix, data, nothing_kept, threads, int8=True)
    seconds: dict[str, list[float]] = {name: [] for name in (*ways, "peer")}
    setup = {"network": str(prefix.backbone.folder), "scratch": str(scratch)}
    for maps in ways.values():  # loading is timed for no one
        maps.take(batch[:2])
    for _ in range(_TURNS):
        for name, maps in ways.items():
            start = time.perf_counter()
            maps.take(batch)
            seconds[name].append(time.perf_counter() - start)
        seconds["peer"].append(min(x["seconds"] for x in take_turn([*peer, "teacher"], setup, [1, 16])))
    for name, own in seconds.items():
        ratios = " ".join(f"{theirs / ours:.2f}" for theirs, ours in zip(seconds["peer"], own, strict=True))
        pace = len(batch) / statistics.median(own)
        print(f"{prefix.backbone.name}, {name}: {pace:.1f} images a second; over the peer's: {ratios}")


def our_student(teacher: Teacher, data: Dataset, wanted: float, seed: int, scratch: Path) -> float:
    """A linear probe, on ever more views of each image until it gets there. Loading is not timed."""
    from components.features.cache import Cache
    from components.features.features import Features
    from components.features.views import Views
    from components.training.options import RetrainOptions
    from components.training.probe import Probe
    from components.training.problem import RetrainProblem

    validation, threads = data.scoring_subset("target", "validation"), runtime.thread_count(RuntimeOptions())
    prefix, options = Prefix.whole(hub.recorded(teacher)[SMALLEST], _SIZE), RetrainOptions()
    features, seconds = Features(prefix, data, Cache(scratch / f"maps-{seed}"), threads), 0.0
    features.take(validation)
    for count in (1, 2):
        start, views = time.perf_counter(), Views(seed, data.picks.flip, data.picks.color_matters)
        probe = Probe.fit(RetrainProblem.make(options, data, teacher), features, options, views, count)
        seconds += time.perf_counter() - start
        accuracy = np.mean(probe.probabilities(validation).argmax(1) == validation.labels)
        print(f"ours, seed {seed}: {accuracy:.1%} with {count} views, after {seconds:.0f} s", flush=True)
        if accuracy >= wanted:
            return seconds
    raise SystemExit(f"Our student does not reach {wanted:.0%}. Lower --accuracy.")


def peer_student(
    teacher: Teacher, data: Dataset, wanted: float, seed: int, peer: list[str], scratch: Path, most: float
) -> float:
    """The sooner of two learning rates."""
    from components.training.objectives.distillation import sharpened
    from components.training.options import RetrainOptions
    from components.training.problem import RetrainProblem

    train, validation = (data.at(_SIZE).scoring_subset("target", split) for split in ("train", "validation"))
    np.savez(
        scratch / "student.npz",
        images=train.take(size=_SIZE),
        soft_labels=sharpened(RetrainProblem.make(RetrainOptions(), data, teacher), train).astype(np.float32),
        held_out=validation.take(size=_SIZE),
        labels=validation.labels,
    )
    setup = {
        "network": str(hub.recorded(teacher)[SMALLEST].folder),
        "scratch": str(scratch),
        "seed": seed,
    }
    best = np.inf
    for rate in _PEER_RATES:
        request = {"rate": rate, "accuracy": wanted, "most_seconds": min(best, most)}
        (reply,) = take_turn([*peer, "student"], setup, [request])
        result = "{accuracy:.1%} after {steps} steps and {seconds:.0f} s".format(**reply)
        print(f"peer, seed {seed}, rate {rate}: {result}", flush=True)
        best = min(best, reply["seconds"]) if reply["accuracy"] >= wanted else best
    return best


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--accuracy", type=float, default=0.88)
    parser.add_argument("--seeds", type=int, default=3, help="of the students")
    parser.add_argument("--peer_env", type=Path, default=Path(".venv-peer"), help="the peer's environment")
    flags = parser.parse_args()
    runtime.start_tensorflow(RuntimeOptions())
    script = Path(__file__).with_name("peer_photographs.py")
    peer = [*OUR_ALLOCATOR, str(peer_python(flags.peer_env)), str(script)]
    teacher, data = Teacher(flags.workdir / "teach"), Dataset(flags.workdir / "ingest")
    with tempfile.TemporaryDirectory() as scratch:
        for key in teacher.members.keys() & hub.recorded(teacher):
            teacher_pace(teacher, key, data, peer, Path(scratch))
        for seed in range(flags.seeds):
            ours = our_student(teacher, data, flags.accuracy, seed, Path(scratch))
            theirs = peer_student(teacher, data, flags.accuracy, seed, peer, Path(scratch), _PATIENCE * ours)
            ratio = f"{theirs / ours:.2f}" if np.isfinite(theirs) else f"over {_PATIENCE}"
            print(f"seed {seed}: the peer's time over ours is {ratio}")


if __name__ == "__main__":
    main()
