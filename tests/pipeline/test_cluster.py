"""Two worker processes on loopback."""

import json
import socket
import time

import numpy as np
import pytest

from tests.models.pretrained import write_resnet, write_transformer
from tests.pipeline.photographs import write_photographs
from tests.pipeline.real import TINY, differences, finish, start, write_domains

pytestmark = pytest.mark.slow

# Each worker also saves its own copy of the variables after each training.
REPORTING = """
import os, sys
import numpy as np
from pipeline import run
from components.core import runtime
from components.core.shared_options import RuntimeOptions

runtime.start_tensorflow(RuntimeOptions(threads=1))
from components.training import loop

train = loop.train
def reporting_train(task, title, *arguments, **named):
    history = train(task, title, *arguments, **named)
    np.savez(f"{os.environ['REPORT']}-{title}.npz", *(variable.numpy() for variable in task.variables))
    return history
loop.train = reporting_train
sys.exit(run.main())
"""


# Says how many images it has embedded, unless it is `KILLED`: a worker, after so many chunks.
EMBEDDING = """
import atexit, os, signal, sys
from components.features.cache import Cache
from pipeline import run

counts, put = [], Cache.put
def counting_put(cache, table, values):
    if f"{os.environ['REPORT'][-1]} after {len(counts)}" == os.environ.get("KILLED"):
        os.kill(os.getpid(), signal.SIGKILL)
    put(cache, table, values)
    counts.append(len(values))
Cache.put = counting_put
atexit.register(lambda: print("embedded", sum(counts)))
sys.exit(run.main())
"""


def start_workers(folder, *flags, code=REPORTING, **variables):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        hosts = [f"127.0.0.1:{server.getsockname()[1]}" for server in (one, other)]
    return [
        start(
            *flags,
            f"--workdir={folder / 'run'}",
            "--threads=1",
            code=code,
            **variables,
            REPORT=str(folder / str(index)),
            TF_CONFIG=json.dumps({"cluster": {"worker": hosts}, "task": {"type": "worker", "index": index}}),
        )
        for index in range(2)
    ]


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cluster")
    data = [*TINY, "--target_labels=2", *write_domains(folder)]
    workers = start_workers(folder, *data)
    try:
        return folder, data, [finish(worker) for worker in workers]
    finally:
        workers[1].kill()


def test_two_workers_end_with_equal_weights_and_one_export(whole):
    folder, _, outputs = whole
    for title in ("search", "retrain"):
        with np.load(folder / f"0-{title}.npz") as chief, np.load(folder / f"1-{title}.npz") as other:
            np.testing.assert_equal(dict(chief), dict(other))
    assert len(list(folder.glob("run/store/*/*.onnx"))) == 1 and (folder / "run/export/model.onnx").exists()
    assert ["export: running" in output for output in outputs] == [True, False]


def test_after_one_worker_is_killed_both_restart_and_resume(whole, tmp_path):
    flags = [*whole[1], "--checkpoint_seconds=0"]
    chief, other = start_workers(tmp_path, *flags)
    try:
        while chief.poll() is None and not (tmp_path / "run/retrain.partial/checkpoint.npz").exists():
            time.sleep(0.005)
        other.kill()
        output = finish(chief, 1)
    finally:
        other.kill()
        other.communicate()
    assert "restart" in output
    assert "Traceback" not in output
    outputs = [finish(worker) for worker in start_workers(tmp_path, *flags)]
    assert all("retrain: resuming after step" in output for output in outputs)
    assert differences(whole[0] / "run", tmp_path / "run") == {}


def test_two_workers_share_the_embedding_and_a_killed_one_loses_no_finished_chunk(tmp_path):
    networks = f"{write_transformer(tmp_path / 'a')},{write_resnet(tmp_path / 'b')}"
    flags = ["--stage=ingest,teach", "--image_size=56", "--teach_fine_tune=false", f"--pretrained={networks}"]
    flags += write_photographs(tmp_path, count=128, side=56)
    finish(start(*flags, f"--workdir={tmp_path / 'alone'}", "--threads=1"))

    chief, other = start_workers(tmp_path, *flags, code=EMBEDDING, KILLED="1 after 1")
    try:
        assert "restart" in finish(chief, 1)
    finally:
        other.kill()
        other.communicate()
    outputs = [finish(worker) for worker in start_workers(tmp_path, *flags, code=EMBEDDING)]
    # Each has four chunks of 64, of which the chief had finished two and the other one.
    assert [int(output.rpartition("embedded ")[2].split()[0]) for output in outputs] == [128, 192]
    assert differences(tmp_path / "alone", tmp_path / "run", ["teach"]) == {}
