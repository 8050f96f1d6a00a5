"""The labeling page that needs no server, in a real browser."""

import dataclasses
import json

import numpy as np
import pytest
from PIL import Image

from components.data.tables import picks_table
from components.report.page import write_page
from pipeline.engine.folder import RunFolder
from pipeline.engine.manifest import Manifest, Recipe
from pipeline.label.desk import Desk
from pipeline.label.learner import Findings, Suspect
from pipeline.label.page import TEMPLATE, Album, Page
from tests.browser import needs_browser, opened
from tests.components.data.samples import folder, ingest
from tests.pipeline import fakes
from tests.pipeline.real import read_table

pytestmark = needs_browser

NAMES = ["<img src=x onerror=alert(1)>", '=1+"1"', "café"]


def desk_of(root, names):
    source = folder(root / "source", dict.fromkeys(names, 3), first=100)
    data = ingest(root / "run/ingest", source, folder(root / "target", {"": 8}))
    (root / "run/export").mkdir()
    fakes.card(data.classes).write(root / "run/export")
    for name in ("ingest", "export"):
        Manifest(Recipe(name, 1, {}, {}, {}), {}).seal(root / "run" / name)
    return Desk(RunFolder(root / "run"))


def written(desk, places=range(4), suspects=()):
    """The last class is suggested for the first two images, and the others are for testing."""
    rows = [desk.blank(at, "train", desk.classes[-1]) if at < 2 else desk.blank(at, "test") for at in places]
    picks_table.write(table := desk.folder.path.parent / "picks.csv", rows)
    Page(desk, table, "update").write(rows, Findings((), suspects))
    return table.with_suffix(".html")


def saved(page, file):
    with page.expect_download() as download:
        page.click("#save")
    download.value.save_as(file)
    return read_table(file)


def labels(page, root):
    return [row["label"] for row in saved(page, root / "saved.csv")]


def test_keys_label_and_an_early_answer_is_corrected_without_losing_the_later(tmp_path):
    desk = desk_of(tmp_path, NAMES)
    formula = str(desk.classes.index('=1+"1"') + 1)
    with opened(written(desk), 1200) as page:
        for key in ("Enter", "1", "Enter", "ArrowRight", "1", "2"):  # nothing to accept, and no fifth image
            page.keyboard.press(key)
        page.reload()
        assert page.inner_text("#progress") == "3 labeled, 1 skipped, 0 to go."
        page.click("#overview button >> nth=2")
        page.keyboard.press("ArrowLeft")
        assert page.inner_text("#hint") == f"Your answer: {desk.classes[0]}."
        page.keyboard.press(formula)
        assert labels(page, tmp_path) == [desk.classes[2], '\'=1+"1"', "", desk.classes[0]]
        assert "Saved 3 labels" in page.inner_text("#saved")
    known = desk.known(picks_table.kept(tmp_path / "saved.csv"))
    assert known.labels[:4].tolist() == [2, int(formula) - 1, -1, 0] and known.taken.sum() == 4


def test_a_second_tab_a_new_page_and_a_saved_file_lose_no_answer(tmp_path):
    desk = desk_of(tmp_path, NAMES)
    with opened(file := written(desk), 1200) as page:
        (other := page.context.new_page()).goto(file.as_uri())
        page.keyboard.type("12")
        other.wait_for_selector("text=2 labeled")
        for key in ("ArrowRight", "ArrowRight", "3"):
            other.keyboard.press(key)
        page.wait_for_selector("text=3 labeled")
        written(desk, [5, 1])
        page.reload()
        first = saved(page, tmp_path / "first.csv")
        assert len(first) == 4 and sum(bool(row["label"]) for row in first) == 3
    with opened(file, 1200) as page:
        page.set_input_files("#load", tmp_path / "first.csv")
        page.wait_for_selector("text=Loaded 3 labels")
        assert saved(page, tmp_path / "second.csv") == first


def test_a_double_click_answers_once_and_a_name_can_be_typed_at_any_time(tmp_path):
    desk = desk_of(tmp_path, [f"sun {letter}" for letter in "abcdefghijklsu"])
    with opened(written(desk, range(6)), 1200) as page:
        page.click("#filter")
        page.keyboard.press("Enter")
        page.dblclick("#classes button >> nth=1")
        page.keyboard.type("sun s\nnone\nIt's, odd\n")
        page.keyboard.type("odd\n")
        assert labels(page, tmp_path) == ["sun u", "sun b", "sun s", "none of these", *["It's, odd"] * 2]
        assert page.inner_text("#command") == """update '--new_classes="It'"'"'s, odd"'"""
    assert desk.known(picks_table.kept(tmp_path / "saved.csv")).classes[-1] == "It's, odd"


def test_a_phone_shows_the_picture_every_class_and_save_at_once(tmp_path):
    desk = desk_of(tmp_path, ["dog", "elephant", "giraffe", "guitar", "horse", "house", "person"])
    with opened(written(desk, suspects=(Suspect("source", 0, "dog", "horse"),)), 360, 640) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        boxes = [x.bounding_box() for x in page.locator("#classes button, #save, #picture").all()]
        assert len(boxes) == 10 and all(0 < x["y"] < x["y"] + x["height"] <= 640 for x in boxes)
        assert page.evaluate("classes.scrollHeight <= classes.clientHeight") and boxes[0]["height"] > 180
        assert desk.paths[0].endswith("/" + page.inner_text("#name"))
        assert "labeled dog, but looks like horse" in page.inner_text("#suspects")
        assert page.evaluate("[...document.querySelectorAll('.example')].filter(x => x.src).length") >= 7
        page.click("#picture")
        assert page.locator("#picture").bounding_box()["width"] > 2.9 * boxes[0]["width"]


@pytest.mark.parametrize("suffix", ["jpg", "png"])
def test_a_picture_has_its_files_detail_unless_the_file_has_changed(tmp_path, suffix):
    target = folder(tmp_path / "target", {"": 8})
    Image.effect_mandelbrot((2400, 1800), (-2, -1, 1, 1), 20).save(
        file := tmp_path / f"target/large.{suffix}"
    )
    data = ingest(tmp_path / "ingest", folder(tmp_path / "source", {"a": 3, "b": 3}, first=100), target)
    row = data.paths("target").index(str(file))
    assert Album(data).pixels("target", row, 4096).shape == (1800, 2400, 3)
    Image.new("RGB", (2400, 1800)).save(file)
    assert Album(data).pixels("target", row, 4096).any()


def test_a_label_that_was_erased_in_the_saved_table_stays_erased(tmp_path):
    desk = desk_of(tmp_path, NAMES)
    with opened(written(desk), 1200) as page:
        page.keyboard.type("11")
        saved(page, table := tmp_path / "picks.csv")
        first, *rest = picks_table.read(table)
        Page(desk, table, "update").write([dataclasses.replace(first, label=""), *rest], Findings())
        page.reload()
        assert labels(page, tmp_path) == ["", desk.classes[0], "", ""]


def test_a_label_that_may_be_wrong_is_a_click_away(tmp_path):
    desk = desk_of(tmp_path, ["dog", "horse"])
    with opened(written(desk, suspects=(Suspect("target", 0, "dog", "horse"),)), 1200) as page:
        page.keyboard.type("1")
        page.click("text=Check 1 label")
        assert 0 <= page.locator("#suspects button").bounding_box()["y"] < page.viewport_size["height"]
        page.click("#suspects button")
        page.keyboard.type("2")
        assert page.is_hidden("#review") and labels(page, tmp_path)[0] == "horse"


def test_test_picks_take_one_frame_of_each_scene_first(tmp_path):
    desk = desk_of(tmp_path, NAMES)
    np.save(desk.data.folder / "target/splits.npy", np.full(8, 2))
    np.save(desk.data.folder / "target/groups.npy", groups := np.array([0, 0, 0, 0, 0, 0, 1, 2]))
    first = desk.test_picks(desk.known([]), 2, seed=0)
    rows = first + desk.test_picks(desk.known(first), 1, seed=0)
    assert sorted(groups[list(map(desk.place, rows))]) == [0, 1, 2]


def test_a_loaded_file_keeps_newer_answers_and_another_runs_is_left_out(tmp_path):
    desk = desk_of(tmp_path, ["dog", "horse"])
    with opened(written(desk), 1200) as page:
        page.keyboard.type("11")
        saved(page, old := tmp_path / "old.csv")
        page.click("#overview button >> nth=0")
        page.keyboard.type("2")
        page.set_input_files("#load", old)
        page.wait_for_selector("text=1 differ from your answers")
        assert labels(page, tmp_path) == ["horse", "dog", "", ""]
        page.click("#overrule")
        (other := tmp_path / "other.csv").write_text(
            f"path,label,fingerprint\na.png,dog,px-{'0' * 32}\nb.png,yak,px-{desk.ids[2].hex()}"
        )
        page.set_input_files("#load", other)
        page.wait_for_selector("text=Left out 2 of another run's")
        assert labels(page, tmp_path) == ["dog", "dog", "", ""]


@pytest.mark.parametrize("saves_again", [False, True])
def test_a_correction_after_a_save_outlives_the_next_page(tmp_path, saves_again):
    desk = desk_of(tmp_path, ["dog", "horse"])
    with opened(written(desk), 1200) as page:
        page.keyboard.type("11")
        saved(page, table := tmp_path / "picks.csv")
        page.click("#overview button >> nth=0")
        page.keyboard.type("2")
        if saves_again:
            saved(page, tmp_path / "never put in place.csv")
        for _ in range(2):
            Page(desk, table, "update").write(picks_table.read(table), Findings())
            page.reload()
            assert labels(page, tmp_path) == ["horse", "dog", "", ""]


def test_no_reload_forgets_an_answer(tmp_path):
    with opened(written(desk_of(tmp_path, ["dog", "horse"])), 1200) as page:
        page.keyboard.press("1")
        for _ in range(40):
            page.reload()
            assert page.inner_text("#progress").startswith("1 labeled")


def test_keys_answer_neither_out_of_sight_nor_for_an_input_method(tmp_path):
    desk = desk_of(tmp_path, ["dog", "horse"])
    with opened(written(desk), 1200, 500) as page:
        page.evaluate("scrollTo(0, 600)")
        page.keyboard.press("1")
        assert page.evaluate("scrollY") == 0
        for key in ("Enter", "1"):
            page.dispatch_event("#filter", "keydown", {"key": key, "isComposing": True})
        assert page.inner_text("#progress").startswith("0 labeled")
        page.keyboard.press("1")
        assert page.inner_text("#progress").startswith("1 labeled")


@pytest.mark.parametrize("new", ["zebra\n", "ors\n\n"])
def test_a_slip_is_questioned_and_enter_adds_a_class(tmp_path, new):
    desk = desk_of(tmp_path, ["dog", "horse"])
    with opened(written(desk), 1200) as page:
        page.keyboard.type("hrose\n")
        assert page.inner_text("#hint").startswith("Did you mean horse?")
        page.click("#classes >> text=horse >> nth=0")
        page.keyboard.type("x")
        page.click("h1")
        page.keyboard.press("Backspace")
        page.keyboard.type(f"1{new}doe\n\n")
        assert labels(page, tmp_path) == ["horse", "dog", new.strip(), "doe"]


def test_on_a_phone_no_button_moves_between_pictures(tmp_path):
    desk = desk_of(tmp_path, ["dog", "a horse of a kind that has a long name"])
    with opened(written(desk, suspects=(Suspect("target", 0, "dog", "horse"),)), 360, 640) as page:
        places = []
        for _ in range(4):
            places.append([x.bounding_box() for x in page.locator("#classes button, #back, #save").all()])
            page.click("#classes >> text=dog")
        assert all(each == places[0] for each in places)
        assert page.locator(".example").first.bounding_box()["y"] < 800


def test_the_outlook_shows_once_the_server_is_no_longer_busy(tmp_path):
    """A poll may come after the findings are in, and before their thread has ended."""
    own = Page(desk_of(tmp_path, NAMES), tmp_path / "picks.csv", "update")
    state = own.state([], Findings(["All is well."]), lambda *_: "data:,") | {"busy": True, "refused": []}
    write_page(file := tmp_path / "served.html", TEMPLATE, task=own.task(state, lambda *_: "data:,", True))
    with opened("data:,", 1200) as first:
        page = first.context.new_page()
        page.add_init_script(f"told = {json.dumps(state)}; fetch = async () => Response.json(told)")
        page.goto(file.as_uri())
        page.wait_for_selector("text=Scoring your answers.")
        page.evaluate("told.busy = false")
        page.wait_for_selector("text=All is well.", timeout=10_000)
