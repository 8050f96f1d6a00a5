"""A real server, on a free port of this machine."""

import csv
import http.client
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from PIL import Image

from pipeline import predict, serve
from tests.components import release
from tests.pipeline.real import ROOT, finish, start

# Importing any of these then fails.
SMALL = """
import sys
sys.modules.update(dict.fromkeys("tensorflow keras onnx scipy sklearn pyarrow h5py requests".split()))
from pipeline import cli
sys.exit(cli.main())
"""
FLAGS = ["--top_k=2", "--all_probabilities", "--min_probability=0.6"]


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    folder = release.make_export(tmp_path_factory.mktemp("run"), classes=("red", "grün", "=blue"))
    for color in ("red", "green", "blue", "gray"):
        Image.new("RGB", (30, 20), color).save(folder.parent / f"{color}.jpg")
    return folder


@pytest.fixture(scope="module")
def web(export):
    process = start("serve", f"--model={export}", "--port=0", "--max_upload_megabytes=1", *FLAGS, code=SMALL)
    try:
        said = process.stdout.readline()
        found = re.search(r"http://127\.0\.0\.1:\d+", said)
        assert found, said
        yield found[0]
    finally:
        process.send_signal(signal.SIGTERM)
    assert finish(process) == ""


@pytest.fixture
def post(web):
    def post(**body):
        with requests.Session() as session:
            session.trust_env = False  # no proxy
            response = session.post(f"{web}/predict", **body)
        return response.status_code, response.json()

    return post


def test_many_clients_get_the_answers_of_predict(export, post, capsys):
    files = sorted(export.parent.glob("*.jpg"))
    assert predict.main([f"--model={export}", *FLAGS, *map(str, files)]) == 0
    printed = [
        {key: float(x) if key[0] == "p" else x.lstrip("'") or None for key, x in list(row.items())[1:]}
        for row in csv.DictReader(capsys.readouterr().out.splitlines())
    ]
    assert [each["label"] for each in printed] == ["=blue", None, "grün", "red"]
    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(lambda file: post(data=file.read_bytes()), files * 16))
    assert found == [(200, each) for each in printed] * 16
    form = post(files=[("ab"[at % 2], (x.name, x.read_bytes())) for at, x in enumerate(files)])
    assert form == (200, [{"path": file.name} | each for file, each in zip(files, printed, strict=True)])


def test_bad_uploads_get_their_cause_and_the_rest_go_on(export, web, post):
    good = (export.parent / "red.jpg").read_bytes()
    assert post(data=b"") == (422, {"error": "empty file"})
    assert post(data=b"/etc/hostname") == (422, {"error": "not an image in a known format"})
    assert post(files={"note": (None, "text")}) == (400, {"error": "The form holds no file."})
    status, (bad, other) = post(files={"a": ("a.jpg", good[:300]), "b": ("b.jpg", good)})
    assert (status, bad["path"], other["label"]) == (422, "a.jpg", "red") and "truncated" in bad["error"]
    # Refused by its header, before any of it is sent.
    connection = http.client.HTTPConnection(web.removeprefix("http://"), timeout=60)
    connection.request("POST", "/predict", headers={"Content-Length": "1000001"})
    assert (response := connection.getresponse()).status == 413 and b"1000000" in response.read()
    for path, text in ("/health", b'"ok"'), ("/model", b'"classes":["=blue","red","gr\\u00fcn"]'):
        connection.request("GET", path)
        assert text in connection.getresponse().read()
    connection.close()


def test_bad_flags_are_named(export, web, capsys):
    taken = f"--port={web.rpartition(':')[2]}"
    for flags, cause in ([], "Give a model"), ([f"--model={export}", taken], "already in use"):
        assert serve.main(flags) == 2 and cause in capsys.readouterr().err


def test_the_small_install_predicts_and_names_what_it_lacks(export, tmp_path):
    command = [sys.executable, "-c", SMALL, "predict", f"--model={export}", str(export.parent / "red.jpg")]
    assert ",red," in subprocess.check_output(command, cwd=ROOT, text=True)
    output = finish(start("evaluate", f"--model={export}", export.parent, code=SMALL), 2)
    assert "is not installed" in output and "Traceback" not in output
