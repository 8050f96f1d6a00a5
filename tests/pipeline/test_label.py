from pathlib import Path

import pytest

from components.data.store import Dataset
from pipeline import label
from pipeline.engine.folder import RunFolder
from pipeline.label import writing
from pipeline.label.picking import Pick
from tests.browser import needs_browser, opened
from tests.components.data.samples import folder, ingest
from tests.pipeline.real import fill_in, read_table

NAMES = ["<img src=x onerror=alert(1)>", '=1+"1"', "café"]


def pick(flat_run, output, *flags):
    return label.main([f"--workdir={flat_run.workdir}", f"--output={output}", *flags])


@pytest.mark.slow
def test_picks_come_from_training_images_and_test_picks_from_unseen_ones(flat_run, tmp_path):
    for name in ("picks.csv", "again.csv"):
        assert pick(flat_run, tmp_path / name, "--count=12", "--test_count=10") == 0
    rows, data = read_table(tmp_path / "picks.csv"), Dataset(flat_run.workdir / "ingest")
    assert rows == read_table(tmp_path / "again.csv")
    assert {row["label"] for row in rows} == {""}
    for purpose, split, count in (("train", "train", 12), ("test", "test", 10)):
        paths = {row["path"] for row in rows if row["purpose"] == purpose}
        assert len(paths) == count
        assert paths <= {data.paths("target")[row] for row in data.subset("target", split).rows}


@pytest.mark.slow
def test_a_filled_table_keeps_its_rows_and_no_other_file_is_written_over(flat_run, tmp_path, capsys):
    output = tmp_path / "picks.csv"
    assert pick(flat_run, output, "--count=3") == pick(flat_run, output, "--count=4") == 0
    filled = read_table(fill_in(output))
    assert pick(flat_run, output, "--count=5") == 0
    assert read_table(output)[:4] == filled and len({row["path"] for row in read_table(output)}) == 9
    for name in ("mine.html", "own.csv"):
        (tmp_path / name).write_text("my notes")
        assert pick(flat_run, (tmp_path / name).with_suffix(".csv")) == 2
        assert "would be written over" in capsys.readouterr().err
        assert (tmp_path / name).read_text() == "my notes"


@pytest.mark.slow
def test_a_small_target_gives_what_it_can_and_keeps_its_validation_images(flat_run, tmp_path, capsys):
    assert pick(flat_run, tmp_path / "picks.csv", "--count=0", "--test_count=100") == 0
    assert "can spare only 30 held-out images" in capsys.readouterr().err
    assert len(read_table(tmp_path / "picks.csv")) == 30


def test_it_needs_a_finished_run(tmp_path, capsys):
    assert label.main([f"--workdir={tmp_path}"]) == 2
    assert "holds no finished run" in capsys.readouterr().err


def written(root, names):
    source = folder(root / "source", dict.fromkeys(names, 3), first=100)
    data = ingest(root / "run/ingest", source, folder(root / "target", {"": 8}))
    picks = [
        Pick(0, "train", data.classes[2]),
        Pick(1, "train", data.classes[0]),
        Pick(2, "test"),
        Pick(3, "test"),
    ]
    writing.write(root / "picks.csv", picks, RunFolder(root / "run"), "the command")
    return data


def saved(page, file):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(file)
    return read_table(file)


@needs_browser
@pytest.mark.parametrize("width", [1200, 360])
def test_the_page_labels_by_keys_survives_a_reload_and_saves_the_table(tmp_path, width):
    data = written(tmp_path, NAMES)
    blank, formula = read_table(tmp_path / "picks.csv"), str(data.classes.index('=1+"1"') + 1)
    with opened(tmp_path / "picks.html", width) as page:
        assert page.evaluate("picture.naturalWidth") > 0
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for key in ("Enter", "1", "u", formula):
            page.keyboard.press(key)
        page.reload()
        assert page.inner_text("#progress") == "2 labeled, 0 skipped, 2 to go."
        assert "no suggestion" in page.inner_text("#hint")
        for key in ("Enter", "s", "1", "2"):  # there is nothing to accept, and no fifth image
            page.keyboard.press(key)
        rows = saved(page, tmp_path / "saved.csv")
    labels = [data.classes[2], '\'=1+"1"', "", data.classes[0]]
    assert rows == [row | {"label": each} for row, each in zip(blank, labels, strict=True)]
    assert all(Path(row["path"]).is_file() for row in rows)


@needs_browser
def test_among_many_classes_one_is_found_by_typing(tmp_path):
    written(tmp_path, [f"kind {letter}" for letter in "abcdefghijklsu"])
    with opened(tmp_path / "picks.html", 1200) as page:
        page.keyboard.type("/d s\n")
        assert saved(page, tmp_path / "saved.csv")[0]["label"] == "kind s"
