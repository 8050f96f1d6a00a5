import contextlib
import re
import shlex
import signal
import urllib.error
import urllib.request
from pathlib import Path

import pytest

import adaptnas
from components.data.store import Dataset
from components.data.tables import picks_table
from pipeline import label, run
from pipeline.label.sitting import Sitting
from tests.browser import needs_browser, opened
from tests.pipeline.real import fill_in, finish, read_table, start


def truth(path):
    return Path(path).name.partition("-")[0]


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


@pytest.mark.slow
def test_a_round_keeps_skipped_rows_and_notes_and_names_a_wrong_label(flat_run, tmp_path, capsys):
    output = tmp_path / "picks.csv"
    assert pick(flat_run, output, "--count=60") == 0
    paths = [row["path"] for row in read_table(output)]
    other = {"across": "down", "down": "across"}[truth(paths[-1])]
    lines = [f"{path},{truth(path)}," for path in paths[1:-1]] + [
        f"{paths[-1]},{other},",
        f"{paths[0]},,=blurred",
    ]
    output.write_text("\n".join(["file,label,note", *lines]))
    assert pick(flat_run, output, "--count=10") == 0
    rows, said = read_table(output), capsys.readouterr().out
    assert len({row["path"] for row in rows}) == len(rows) == 70 and rows[59]["note"] == "'=blurred"
    assert all(row["fingerprint"] for row in rows)
    assert said.count("but looks like") == 1 and f"{paths[-1]}: labeled '{other}'" in said
    assert "The exported model: check" in said


@pytest.mark.slow
def test_a_misspelled_class_is_refused_and_the_table_stays(flat_run, tmp_path, capsys):
    output = tmp_path / "picks.csv"
    assert pick(flat_run, output, "--count=2") == 0
    before = fill_in(output, lambda _: "acros").read_bytes()
    assert pick(flat_run, output) == 2
    assert "The nearest is 'across'" in capsys.readouterr().err and output.read_bytes() == before


@pytest.mark.slow
def test_rounds_from_python_reach_the_next_update_once(flat_run, tmp_path):
    own, given = adaptnas.Run(flat_run.copy(tmp_path)), {}
    for _ in range(2):
        picks = own.pick(5)
        assert picks[0].image.mode == "RGB" and picks[0].suggestion in ("across", "down")
        own.label(answers := {path: truth(path) for path in picks})
        given |= answers
    own.label({own.pick(1)[0]: float("nan")})
    with pytest.raises(adaptnas.InputError, match="no class"):
        own.label({picks[0]: "sideways"})
    assert run.main([f"--workdir={own.workdir}", "--update"]) == 0
    data = Dataset(own.workdir / "ingest")
    found = data.subset("target", "train").labeled
    assert len(given) == 10 and not (own.workdir / "labels/next.csv").exists()
    assert given == {
        data.paths("target")[x]: data.classes[y] for x, y in zip(found.rows, found.labels, strict=True)
    }


@contextlib.contextmanager
def served(workdir, output, *flags):
    process = start(f"--workdir={workdir}", f"--output={output}", "--serve", *flags, module="pipeline.label")
    try:
        yield next(found[0] for line in process.stdout if (found := re.search(r"http://\S+", line)))
    finally:
        process.send_signal(signal.SIGTERM)
        assert "Update the model" in finish(process)


def status(address, body=None):
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(address, body) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


@pytest.mark.slow
def test_the_server_gives_only_its_pictures_and_only_for_its_token(flat_run, tmp_path):
    with served(flat_run.workdir, tmp_path / "picks.csv") as address:
        root, token, _ = address.rsplit("/", 2)
        assert root.startswith("http://127.0.0.1:")
        assert status(address) == status(address + "target/0") == status(address + "source/1/small") == 200
        for place in ("/", "/target/0", f"/{token[:-1]}/", f"/{token}x/target/0"):
            assert status(root + place) == status(root + place, b"{}") == 403
        assert {status(address + x) for x in ("run.json", "../run.json", "target/150", "target/-1")} == {404}
        assert {status(address + "state", x) for x in (b"", b"[]", b'{"answers": [{}]}')} == {400}


@pytest.mark.slow
@needs_browser
def test_the_whole_way_from_the_served_page_to_the_report(flat_run, tmp_path):
    workdir, output, seen = flat_run.copy(tmp_path), tmp_path / "picks.csv", []
    with served(workdir, output, "--count=25", "--test_count=5") as address, opened(address, 1200) as page:
        for count in range(1, 31):
            page.wait_for_selector("#name")
            page.wait_for_function("() => picture.complete")
            seen.append(page.inner_text("#name"))
            if count == 5:
                page.keyboard.type("diagonal")
                page.click("text=New class: diagonal")
            else:
                page.keyboard.type("none\n" if count == 1 else truth(seen[-1]) + "\n")
            page.wait_for_function("() => !keeper.answers().size")
            assert [Path(row["path"]).name for row in read_table(output)] == seen
        page.wait_for_selector("text=That was the last one")
        page.wait_for_selector("text=The last 20 labels changed")
        assert re.search(r"check\.\s+It is right on \d of 5 test images", page.inner_text("#outlook"))
        command = shlex.split(page.inner_text("#command"))
        (other := tmp_path / "other.csv").write_text(
            "path,label,purpose,fingerprint\na.png,down,,px-" + "0" * 32
        )
        page.set_input_files("#load", other)
        page.wait_for_selector("text=Left out 1 of another run")
        page.click("#more")
        page.wait_for_selector("text=30 labeled, 0 skipped, 10 to go.")
    assert len(set(seen)) == 30
    assert [row["purpose"] for row in read_table(output)[:6]].count("test") == 1
    assert [row["purpose"] for row in read_table(output)].count("test") == 5
    assert command[-1] == "--new_classes=diagonal" and run.main(command[3:]) == 0
    data = Dataset(workdir / "ingest")
    assert data.summary.target.given == 30
    assert [Path(data.paths("target")[row]).name for row in data.no_class("target").nonzero()[0]] == seen[:1]
    with opened(workdir / "report/index.html", 1200) as page:
        assert "version 1" in page.inner_text("body")


@pytest.mark.slow
@needs_browser
def test_the_page_asks_for_the_test_labels_that_are_missing_and_ends_with_ship(flat_run, tmp_path):
    def answer(count):
        for _ in range(count):
            page.wait_for_selector("#name")
            page.keyboard.type(truth(page.inner_text("#name")) + "\n")

    flags = "--count=0", "--test_count=12"
    with served(flat_run.workdir, tmp_path / "picks.csv", *flags) as address, opened(address, 1200) as page:
        answer(12)
        page.wait_for_selector("text=to prove 80% takes at least 4 more")
        page.click("text=Test it on 4 more")
        answer(4)
        page.wait_for_selector("text=The exported model: ship.")
        assert "right on 16 of 16" in page.inner_text("#outlook") and page.is_hidden("#test")


@pytest.mark.slow
@needs_browser
def test_a_tab_outlives_its_server_and_the_count_goes_on(flat_run, tmp_path):
    given = flat_run.workdir, tmp_path / "picks.csv", "--count=3"

    def answer():
        page.wait_for_function("() => picture.complete")
        page.click("#classes button >> nth=0")

    with opened("data:,", 1200) as first:
        page = first.context.new_page()  # whose failed requests are no fault
        with served(*given) as old:
            page.route("**/target/*", lambda request: request.abort())
            page.goto(old)
            page.wait_for_function("() => picture.complete && classes.disabled")  # nobody labels blind
            page.unroute("**/target/*")
            answer()
            page.wait_for_function("() => !keeper.answers().size")
        for _ in range(2):
            answer()
        page.wait_for_selector("text=2 not saved")
        assert "not every answer" in page.inner_text("#ending")
        with served(*given) as new:
            page.wait_for_url(new)
            page.wait_for_selector("text=every answer is in")
            assert page.inner_text("#progress") == "3 labeled, 0 skipped, 0 to go."
            assert status(old) == 403
    assert len(read_table(tmp_path / "picks.csv")) == 3
    assert not (tmp_path / ".picks.csv.sitting").stat().st_mode & 0o077


def test_a_sitting_ends_when_all_that_could_be_spared_is_labeled(tmp_path):
    rows = [picks_table.blank(f"{at}.png", bytes([at]), "test") for at in range(1, 4)]
    sitting = Sitting()
    assert sitting.remaining([], [0, 500]) == [0, 500]
    sitting.keep(tmp_path / "picks.csv", [], [0, 3])
    assert Sitting.of(tmp_path / "picks.csv").remaining(rows[:1], [0, 500]) == [0, 2]
    assert Sitting.of(tmp_path / "picks.csv").remaining(rows, [0, 500]) == [0, 500]
