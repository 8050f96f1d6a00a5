"""Several workers on one run folder. The chief drives the run; the others follow its heartbeat file."""

import contextlib
import dataclasses
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from typing import Any

from components.core import cluster
from components.core.console import say
from components.core.errors import InputError, RunError
from components.core.files import read_json, write_json
from components.training.options import RetrainOptions
from components.training.search_options import SearchOptions
from pipeline.engine import devices, entry, stages
from pipeline.engine.driver import context_for
from pipeline.engine.plan import Pending, Plan
from pipeline.engine.request import Request
from pipeline.engine.store import Result

HEARTBEAT = ".chief.json"
BEAT_SECONDS = 0.5
PATIENCE_SECONDS = 120.0  # longer than a network file system caches a file


def check(request: Request) -> None:
    """Refuses what this many workers cannot do."""
    if (size := cluster.current().size) == 1:
        return
    for flag in (x for x in ("max_minutes", "search_latency_weight") if request.options[x]):
        raise InputError(f"--{flag} goes by a clock, and each worker has its own. Leave it out.")
    for name, group in (("search", SearchOptions), ("retrain", RetrainOptions)):
        if name in request.wanted:
            group.from_flags(request.options).check_replicas(size * request.runtime.cpu_replicas)


@contextlib.contextmanager
def leading(request: Request) -> Iterator[Callable[[str], None]]:
    """The chief's side. Yields the function that tells the others which stage has started."""
    news: dict[str, Any] = {"stage": None, "status": None}
    ended = threading.Event()

    def beat() -> None:
        last = False
        while not last:
            last = ended.wait(BEAT_SECONDS)
            with contextlib.suppress(OSError):  # the stage itself reports a full disk
                write_json(request.folder.path / HEARTBEAT, {**news, "beat": uuid.uuid4().hex})

    connect(request)
    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        yield lambda name: news.update(stage=name)
        news.update(status=0)
    except BaseException as error:
        status = error.status if isinstance(error, RunError) else 1
        news.update(message=str(error) or type(error).__name__, status=status)
        raise
    finally:
        ended.set()
        heart.join()


def follow(request: Request) -> None:
    """Another worker's side: joins the distributed stages, and ends as the chief does."""
    # The chief starts to beat only once all have connected, so this is from an earlier launch.
    old = _read(request)
    connect(request)
    joined = set()
    for news in _beats(request, old):
        if news["status"] == 0:
            return
        if news["status"]:
            raise entry.failure(news["status"], f"The chief stopped: {news['message']}")
        name = news["stage"]
        if name and name not in joined and stages.get(name).runs_on == "workers" and _join(request, name):
            joined.add(name)


def connect(request: Request) -> None:
    """Waits for all the workers. TensorFlow allows this only before its first operation."""
    devices.start(request.runtime)
    from components.training import distribute

    say("Waiting for the workers in TF_CONFIG")
    distribute.strategy()


def _read(request: Request) -> dict[str, Any] | None:
    try:
        return read_json(request.folder.path / HEARTBEAT)
    except (OSError, ValueError):
        return None


def _beats(request: Request, last: dict[str, Any] | None) -> Iterator[dict[str, Any]]:
    """Each new heartbeat. Only changes count, so the machines' clocks need not agree."""
    heard = time.monotonic()
    while time.monotonic() - heard < PATIENCE_SECONDS:
        news = _read(request)
        if news and news != last:
            yield news
            last, heard = news, time.monotonic()
        time.sleep(BEAT_SECONDS / 2)
    raise RunError(
        f"The chief has been silent for {PATIENCE_SECONDS:.0f} s. Check that it runs and that all workers "
        f"share {request.folder.path}, then restart them all: the same command resumes."
    )


def _join(request: Request, name: str) -> bool:
    """Runs the stage beside the chief. False if the chief's files are not visible here yet."""
    folder = request.folder
    if saved := folder.saved():  # only the chief has worked out whether this is an update
        request = request.saving(parent=saved.parent, rounds=saved.rounds)
    if (attempt := Result.at(folder.partial(name))) is None:
        return False
    begun = attempt.manifest.recipe
    inputs = {each: result for each in request.reads(name) if (result := folder.in_place(each))}
    recipe = request.recipe(name, begun.outside, inputs)
    if recipe.inputs != begun.inputs:
        return False
    changes = recipe.changes_from(begun)
    if not attempt.manifest.made_like(recipe):
        changes.append(f"the chief has {attempt.manifest.release}")
    if changes:
        raise InputError(
            f"This worker's {name} differs from the chief's ({'; '.join(changes)}). "
            "Give all the same command."
        )
    say(f"{name}: joining the chief")
    plan: Plan = {**inputs, name: Pending(begun)}
    cache = folder.stages_cache / f"worker_{cluster.current().rank}"
    with contextlib.suppress(cluster.ShareDone):
        stages.get(name).run(dataclasses.replace(context_for(request, name, plan), chief=False, cache=cache))
    return True
