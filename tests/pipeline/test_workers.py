import concurrent.futures
import threading

import pytest

from components.core.errors import GateError, InputError, RunError
from components.core.files import write_json
from pipeline.engine import workers
from pipeline.engine.driver import drive
from pipeline.engine.folder import locked
from pipeline.engine.request import resolve
from tests.pipeline import fakes

DATA = {"source": "a", "target": "b"}


@pytest.fixture
def launch(bench, monkeypatch):
    """Runs a chief and a worker as threads, with barriers where TensorFlow would make them wait."""
    barrier, real_run = threading.Barrier(2, timeout=60), fakes.FakeStage.run

    def run_together(stage, context):
        if stage.runs_on == "workers":
            barrier.wait()
        real_run(stage, context)

    monkeypatch.setattr(workers, "BEAT_SECONDS", 0.01)
    monkeypatch.setattr(workers, "connect", lambda request: barrier.wait())
    monkeypatch.setattr(fakes.FakeStage, "run", run_together)

    def lead(request):
        with locked(request.folder.path), workers.leading(request) as announce:
            drive(request, 0, announce)

    def launch(chief_flags, worker_flags):
        with concurrent.futures.ThreadPoolExecutor() as pool:
            chief = pool.submit(lead, resolve(DATA | chief_flags))
            worker = pool.submit(workers.follow, resolve(DATA | worker_flags))
            if worker.exception():
                barrier.abort()
        return chief.exception(), worker.exception()

    return launch


def test_a_worker_joins_only_the_distributed_stages_that_are_pending(bench, launch):
    assert launch({}, {}) == (None, None)
    assert [line for line in bench.log() if "joined" in line] == ["search-joined", "retrain-joined"]
    # The first launch's last heartbeat, which says "finished", must not send the worker home.
    assert launch({"retrain_learning_rate": 0.2}, {"retrain_learning_rate": 0.2}) == (None, None)
    assert [line for line in bench.log() if "joined" in line][2:] == ["retrain-joined"]


def test_a_worker_ends_with_the_chiefs_failure(launch):
    _, error = launch({"min_accuracy": 1.0}, {"min_accuracy": 1.0})
    assert isinstance(error, GateError)
    assert "below the floor" in str(error)


def test_a_worker_with_other_flags_does_not_join(bench, launch):
    _, error = launch({}, {"seed": 1})
    assert isinstance(error, InputError)
    assert "--seed was 0, now 1" in str(error)
    assert "search-joined" not in bench.log()


def test_a_worker_gives_up_on_a_dead_chief(bench, monkeypatch):
    bench.folder.mkdir(parents=True)
    last_beat = {"stage": "ingest", "status": None, "beat": 3}
    monkeypatch.setattr(
        workers, "connect", lambda request: write_json(bench.folder / workers.HEARTBEAT, last_beat)
    )
    monkeypatch.setattr(workers, "PATIENCE_SECONDS", 0.1)
    with pytest.raises(RunError, match="chief has been silent"):
        workers.follow(resolve(DATA))
