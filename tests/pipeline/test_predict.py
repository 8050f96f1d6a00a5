import csv
import io
import math
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from components.core.files import read_json
from export import write_onnx
from pipeline import predict
from tests.components import release

ROOT = Path(__file__).parents[2]
RED, GREEN, BLUE = "-1", "=SUM(A1)", 'Äpfel, "alt";@x'


@pytest.fixture(scope="module")
def export(tmp_path_factory):
    return release.make_export(
        tmp_path_factory.mktemp("run"), {"export_int8": True}, classes=(RED, GREEN, BLUE)
    )


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("photos/deep").mkdir(parents=True)
    for name, color in {"photos/a.jpg": "red", "photos/deep/b.png": "blue", "=c.png": "green"}.items():
        Image.new("RGB", (30, 20), color).save(name)
    Path("photos/.DS_Store").write_text("litter")


@pytest.fixture
def run(capsys):
    def run(*arguments):
        status = predict.main(list(map(str, arguments)))
        out, err = capsys.readouterr()
        return status, list(csv.reader(io.StringIO(out))), err

    return run


def test_files_and_folders_give_csv_without_formulas(run, export):
    status, (header, *rows), err = run("photos/", f"--model={export}", "=c.png")
    assert (status, header, err) == (0, ["path", "label", "probability"], "")
    assert [row[:2] for row in rows] == [
        ["photos/a.jpg", RED],
        ["photos/deep/b.png", BLUE],
        ["./=c.png", f"'{GREEN}"],
    ]
    temperature = read_json(export / "model.json")["calibration"]["temperature"]
    softmax = 1 / (1 + 2 * math.exp(-5 / temperature))  # of (5, 0, 0)
    assert float(rows[1][2]) == pytest.approx(softmax, abs=1e-5)


def test_more_columns_on_request(run, export):
    status, (header, row), _ = run(
        f"--model={export}", "--top_k=9", "--all_probabilities", "--threads=1", "=c.png"
    )
    ranks = [f"{name}_{rank}" for rank in (2, 3) for name in ("label", "probability")]
    assert (status, header[3:]) == (0, [*ranks, f"p_{BLUE}", f"p_{RED}", f"p_{GREEN}"])
    assert (row[1], {row[3], row[5]}, row[2]) == (f"'{GREEN}", {RED, BLUE}, row[9])
    assert sum(map(float, row[7:])) == pytest.approx(1, abs=1e-5)


def test_a_doubtful_label_is_withheld(run, export):
    _, (_, sure, doubtful), _ = run(f"--model={export}", "--min_probability=0.9", "photos/a.jpg", "=c.png")
    assert (sure[1], doubtful[1]) == (RED, "") and 0.5 < float(doubtful[2]) < 0.9


@pytest.mark.parametrize("model", ["..", "model.onnx", "model.int8.onnx"])
def test_a_run_folder_or_a_lone_file_is_a_model(run, export, model):
    path = export.parent if model == ".." else shutil.copy(export / model, "copy.onnx")
    status, rows, _ = run("--model", path, "photos")
    assert (status, [row[1] for row in rows[1:]]) == (0, [RED, BLUE])


def test_rows_keep_to_their_files_around_bad_ones(run, export):
    Path("many").mkdir()
    for index in range(80):
        good = ("photos/a.jpg", "photos/deep/b.png")[index % 2]
        Path(f"many/{index:02}").write_bytes(Path(good).read_bytes()[: 40 if 30 < index < 66 else None])
    status, rows, err = run(f"--model={export}", "many")
    kept = [index for index in range(80) if not 30 < index < 66]
    assert [row[:2] for row in rows[1:]] == [[f"many/{i:02}", (RED, BLUE)[i % 2]] for i in kept]
    assert (status, err.count("warning: skipped many/")) == (0, 35)


def test_a_bad_file_that_was_named_fails_after_the_rest(run, export):
    status, rows, err = run(f"--model={export}", "missing.jpg", "photos")
    assert (status, len(rows)) == (2, 3) and "missing.jpg: no such file" in err.splitlines()[-1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("photos", "Give a model and images"),
        ("--model={export}", "Give a model and images"),
        ("--modle=x photos", "modle"),
        ("--model={export} --top_k=0 photos", "--top_k must be"),
        ("--model={export} --min_probability=90 photos", "from 0 to 1"),
        ("--model=photos photos", "holds no exported model"),
        ("--model=photos/a.jpg photos", "not a model"),
        ("--model=bare.onnx photos", "no class names"),
        ("--model={export} empty", "No image was found"),
    ],
)
def test_bad_input_gets_one_message(run, export, arguments, message):
    Path("empty").mkdir()
    write_onnx(release.color_network((0, 1)), "bare.onnx")
    status, rows, err = run(*(each.format(export=export) for each in arguments.split()))
    assert status == 2 and len(rows) <= 1
    assert err.startswith("error: ") and err.count("error: ") == 1 and message in err


def in_a_process(*arguments, **streams):
    script = "import sys; sys.modules.update(tensorflow=None, keras=None); from pipeline import predict; "
    command = [sys.executable, "-c", script + "sys.exit(predict.main())", *arguments]
    return subprocess.run(
        command, env={**os.environ, "PYTHONPATH": str(ROOT)}, stderr=subprocess.PIPE, **streams
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file name that is not UTF-8")
def test_it_runs_without_tensorflow_and_keeps_the_bytes_of_names(export):
    shutil.copy("photos/a.jpg", os.fsdecode(b"photos/\xe4.jpg"))
    done = in_a_process(f"--model={export}", "photos", stdout=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (0, b"") and b"\nphotos/\xe4.jpg,-1," in done.stdout


def test_a_closed_pipe_ends_it_quietly(export):
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "wb") as pipe:
        done = in_a_process(f"--model={export}", "photos", stdout=pipe)
    assert (done.returncode, done.stderr) == (0, b"")


def test_it_reads_what_run_reads(run, export):
    shutil.make_archive("packed", "zip", "photos")
    Path("photos/list.csv").write_text("id\na\nb\n")
    expected = [row[1:] for row in run(f"--model={export}", "photos")[1]]
    for data in (["packed.zip"], ["photos/list.csv"], ["photos/a.jpg", "photos/list.csv"]):
        status, rows, _ = run(f"--model={export}", *data)
        assert (status, [row[1:] for row in rows]) == (0, expected)


@pytest.mark.parametrize("given", [["photos"], ["empty"], ["photos/a.jpg", "absent.jpg"], ["photos/b.ico"]])
def test_the_exports_script_finds_opens_and_exits_alike(export, run, given):
    for name in ("photos/.checkpoints/a.png", "photos/__MACOSX/a.png", "photos/b.ico", "elsewhere/c.png"):
        Path(name).parent.mkdir(exist_ok=True)
        Image.new("RGB", (32, 32), "blue").save(name)
    Path("photos/more").symlink_to("../elsewhere")
    Path("empty").mkdir()
    done = subprocess.run(
        [sys.executable, export / "predict.py", *given], capture_output=True, text=True, check=False
    )
    assert (done.returncode, list(csv.reader(io.StringIO(done.stdout)))) == run(f"--model={export}", *given)[
        :2
    ]


def test_the_scripts_last_line_says_which_file_needs_adaptnas(export, tmp_path):
    tifffile.imwrite(signed := tmp_path / "signed.tif", np.arange(-32, 32, dtype=np.int8).reshape(8, 8))
    done = subprocess.run(
        [sys.executable, export / "predict.py", signed], capture_output=True, text=True, check=False
    )
    last = done.stderr.splitlines()[-1]
    assert done.returncode == 2 and "signed.tif" in last and "`adaptnas predict`" in last
