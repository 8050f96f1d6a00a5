"""Each teacher's images a second, and the pretrained supernet's step, beside PyTorch. It needs Linux.

    python -m benchmarks.speed.photographs --workdir=RUN

RUN has finished `teach` with the default networks.
"""

import argparse
import statistics
import tempfile
import time
import timeit
from pathlib import Path

import numpy as np

from benchmarks.speed.turns import OUR_ALLOCATOR, peer_python, take_turn
from components.core import runtime
from components.core.shared_options import SMALLEST, RuntimeOptions
from components.data.store import Dataset
from components.data.teacher import Teacher
from components.features import hub
from models.spec import ModelSpec, Prefix
from pipeline.presets import PRESETS, WITH_DATA

_SIZES, _EMBEDDED_IMAGES, _TURNS = (64, 96, 128, 160, 224), 32, 3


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


def supernet_pace(teacher: Teacher, data: Dataset, peer: list[str], scratch: Path) -> None:
    """Ours also augments its images, and trains the earlier exits and the discriminator."""
    from components.spaces.blocks.supernet import Supernet
    from components.training import distribute, feeds
    from components.training.problem import RetrainProblem
    from components.training.search_options import SearchOptions

    search, network = SearchOptions.from_flags(PRESETS[WITH_DATA]), hub.recorded(teacher)[SMALLEST]
    options = search.as_retraining(data)
    sized = [feeds.backbone_feed(options, data, size, scratch) for size in _SIZES]
    given = {"options": options, "data": data, "problem": RetrainProblem.make(options, data, teacher)}
    whole = ModelSpec(_SIZES[len(_SIZES) // 2], network, network.depth)
    task = Supernet(sized, search, spec=whole, seed=0, strategy=distribute.strategy(), **given)
    inputs, setup = (
        list(map(task.prepare, range(len(_SIZES)))),
        {"network": str(network.folder), "batch": options.batch_size},
    )
    for _ in range(_TURNS):
        ours = timeit.repeat(lambda: [task.step(x)["loss"].numpy() for x in inputs], number=1, repeat=2)[1]
        theirs = take_turn([*peer, "supernet"], setup, [_SIZES])[0]["seconds"]
        print(
            f"supernet: {1000 * ours / len(_SIZES):.0f} ms a step; the peer's over ours: {theirs / ours:.2f}"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--workdir", type=Path, required=True)
    parser.add_argument("--peer_env", type=Path, default=Path(".venv-peer"), help="the peer's environment")
    flags = parser.parse_args()
    runtime.start_tensorflow(RuntimeOptions())
    script = Path(__file__).with_name("peer_photographs.py")
    peer = [*OUR_ALLOCATOR, str(peer_python(flags.peer_env)), str(script)]
    teacher, data = Teacher(flags.workdir / "teach"), Dataset(flags.workdir / "ingest")
    with tempfile.TemporaryDirectory() as scratch:
        for key in teacher.members.keys() & hub.recorded(teacher):
            teacher_pace(teacher, key, data, peer, Path(scratch))
        supernet_pace(teacher, data, peer, Path(scratch))


if __name__ == "__main__":
    main()
