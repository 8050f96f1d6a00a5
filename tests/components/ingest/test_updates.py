import csv
import io
import shutil
from pathlib import Path

import numpy as np
import pytest

from components.core.errors import InputError
from components.core.files import read_json
from components.core.records import Trained
from components.core.stage import PICTURES, Context, Parent, Round
from components.data.store import NO_LABEL, SPLITS, Dataset, stored_pixels
from components.data.tables import label_rounds
from components.ingest import STAGE, decoding
from tests.components.data.samples import folder, settings


class Field:
    """A source, a flat target of 60 images, and its first ingest."""

    def __init__(self, root, **options):
        self.root, self.options, self.count = root, options, 0
        self.pictures, self.last = {}, None
        self.source = folder(root / "source", {"cat": 5, "dog": 5, "=sum": 5}, first=1000)
        self.target = folder(root / "target", {"": 60})
        Trained([], {}, "", "both", "none", 1).write(root)
        self.first = self.ingest()

    def ingest(self, *files, after=None, **options):
        """As the engine does it, which keeps each table's pictures and knows the last ingest."""
        self.count += 1
        out = self.root / str(self.count) / "ingest"
        out.mkdir(parents=True)
        rounds = [Round(file, file not in self.pictures, self.pictures.get(file, {})) for file in files]
        parent = after and Parent(1, {"ingest": after.folder, "retrain": self.root})
        given = settings(self.source, self.target, **self.options, **options)
        STAGE.run(Context(given, out, {}, parent=parent, rounds=rounds, previous=self.last))
        self.pictures |= zip(files, read_json(out / PICTURES) if files else (), strict=True)
        self.last = out
        return Dataset(out)

    def table(self, *rows, encoding="utf-8", **dialect):
        text, file = io.StringIO(), self.root / f"{len(list(self.root.glob('*.csv')))}.csv"
        csv.writer(text, **dialect).writerows([("path", "label", "purpose"), *rows])
        file.write_bytes(text.getvalue().encode(encoding))
        return file

    def names_in(self, split):
        return sorted(name for name, (own, _) in images(self.first).items() if own == split)


def images(data):
    """Each target image's split and label, by its name."""
    found, paths = {}, data.paths("target")
    for split in SPLITS:
        subset = data.subset("target", split)
        for row, label in zip(subset.rows, subset.labels, strict=True):
            found[Path(paths[row]).name] = split, None if label == NO_LABEL else data.classes[label]
    return found


@pytest.fixture
def field(tmp_path):
    return Field(tmp_path)


def test_rounds_add_up_keep_their_purposes_and_move_no_other_image(field):
    (one, two, three, *_), (held, *_) = field.names_in("train"), field.names_in("validation")
    first = field.table((one, "cat", "train"), (two, "dog", ""), (held, "dog", "test"), (three, "", "test"))
    second = field.table((one, "dog", "train"), (three, "cat", "train"))
    once = field.ingest(first, after=field.first)
    expected = images(field.first) | {one: ("train", "cat"), two: ("train", "dog"), held: ("test", "dog")}
    assert images(once) == expected
    twice = field.ingest(first, second, after=once)
    assert images(twice) == expected | {one: ("train", "dog"), three: ("train", "cat")}
    assert images(field.ingest(first, second)) == images(twice)
    assert not twice.summary["doubts"]


def test_given_labels_count_where_the_others_are_hidden(tmp_path):
    field = Field(tmp_path, target_labels="none")
    name = field.names_in("train")[0]
    assert images(field.ingest(field.table((name, "cat", "train"))))[name] == ("train", "cat")


def test_a_training_image_that_becomes_a_test_image_is_a_doubt(field):
    data = field.ingest(field.table((field.names_in("train")[0], "cat", "test")), after=field.first)
    assert data.summary["doubts"] == [
        "1 held-out target images were training images before, inflating accuracy."
    ]


@pytest.mark.parametrize(
    "saved",
    [{"encoding": "utf-8-sig"}, {"delimiter": ";"}, {"delimiter": "\t", "encoding": "utf-16"}],
)
def test_a_spreadsheet_may_have_saved_it(field, saved):
    rows = [("0.png", " Cat ", "Train"), (r"C:\work\target\1.png", "'=sum", "TEST"), ("", "", "")]
    found = images(field.ingest(field.table(*rows, **saved)))
    assert (found["0.png"], found["1.png"]) == (("train", "cat"), ("test", "=sum"))


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("1.png", "dgo", "train"), "line 3 has the label 'dgo', which is no class. The nearest is 'dog'"),
        (("nowhere.png", "dog", "train"), "line 3 names 'nowhere.png', which is no image of the target"),
        (("1.png", "dog", "later"), "line 3 has the purpose 'later'"),
        (("0.png", "dog", "train"), "lines 2 and 3 disagree"),
    ],
)
def test_a_mistake_is_named_with_its_line(field, row, message):
    with pytest.raises(InputError, match=message):
        field.ingest(field.table(("0.png", "cat", "train"), row))


def test_a_table_that_was_not_filled_in_is_refused(field):
    with pytest.raises(InputError, match="no label is filled in"):
        field.ingest(field.table(("0.png", "", "train")))


def test_an_update_decodes_only_new_files_and_old_ones_keep_their_splits(field, monkeypatch):
    folder(field.target, {"week2": 25}, first=100)
    shutil.move(field.target / "0.png", field.target / "week2/moved.png")
    opened, read = decoding.opened, []
    monkeypatch.setattr(decoding, "opened", lambda content, way: read.append(content) or opened(content, way))
    data = field.ingest(after=field.first)
    assert sorted(int(Path(each).stem) for each in read) == list(range(100, 125))
    before = images(field.first)
    before["moved.png"] = before.pop("0.png")
    assert before.items() < images(data).items()
    origins = data.origins("target")
    old, new = (each.everything("target").take() for each in (field.first, data))
    np.testing.assert_array_equal(new[origins >= 0], old[origins[origins >= 0]])
    assert (data.summary.source.new, data.summary.target.new) == (0, 25)


def test_an_update_stores_only_what_is_new(field):
    folder(field.target, {"": 1}, first=100)
    once = field.ingest(after=field.first)
    twice = field.ingest(after=once)
    own = [
        [x for x in (data.folder / "target").glob("shard*") if x.stat().st_nlink == 1]
        for data in (once, twice)
    ]
    assert own == [[], []] and [len(np.load(x)) for x in sorted(twice.folder.glob("target/shard*"))] == [
        60,
        1,
    ]


def test_an_update_still_uses_the_images_and_the_classes_that_are_gone(field):
    table = field.table(("0.png", "cat", "train"))
    once = field.ingest(table, after=field.first)
    (field.target / "0.png").unlink()
    shutil.rmtree(field.source / "dog")
    shutil.move(field.source / "cat", field.source / "cats")
    data = field.ingest(table, after=field.ingest(table, after=once))
    assert images(data)["0.png (gone)"] == ("train", "cat")
    assert data.summary.source.per_class == once.summary.source.per_class
    assert any(
        "5 images of earlier versions are no longer there" in each for each in data.summary["warnings"]
    )
    for domain in ("source", "target"):
        np.testing.assert_array_equal(*(stored_pixels(each.folder.parent, domain) for each in (data, once)))


def test_a_whole_new_run_keeps_the_label_of_a_picture_that_is_gone_until_it_is_back(field):
    table = field.table(("0.png", "cat", "train"))
    field.ingest(table)
    away = shutil.move(field.target / "0.png", field.root)
    assert any("1 labels wait in the run" in each for each in field.ingest(table).summary["warnings"])
    shutil.move(away, field.target / "back.png")
    assert images(field.ingest(table, seed=3))["back.png"] == ("train", "cat")


@pytest.mark.parametrize("update", [False, True])
@pytest.mark.parametrize("taken_in", [False, True])
def test_a_label_belongs_to_the_picture_that_was_shown(field, update, taken_in):
    table = field.table(("0.png", "cat", "train"), ("1.png", "dog", "train"))
    last = field.ingest(table, after=field.first) if taken_in else field.first
    for old, new in (("0", "spare"), ("1", "0"), ("2", "1")):
        shutil.move(field.target / f"{old}.png", field.target / f"{new}.png")
    found = images(field.ingest(table, after=last if update else None))
    assert {name: label for name, (_, label) in found.items() if label} == {
        "spare.png": "cat",
        "0.png": "dog",
    }


def test_a_fingerprint_outweighs_a_path_and_a_new_file_is_found_by_its_own(field):
    row = next(at for at, path in enumerate(field.first.paths("target")) if path.endswith("/7.png"))
    folder(field.target, {"week2": 1}, first=100)
    shutil.move(field.target / "week2/100.png", field.target / "week2/0.png")
    cell = label_rounds.picture_cell(field.first.ids("target")[row].hex())
    (table := field.root / "own.csv").write_text(
        f"path,label,fingerprint\n1.png,cat,{cell}\nweek2/0.png,dog,\n"
    )
    data = field.ingest(table, after=field.first)
    labeled = np.flatnonzero(np.load(data.folder / "target/labels.npy") >= 0)
    assert {data.paths("target")[x].partition("target/")[2] for x in labeled} == {"7.png", "week2/0.png"}


def test_in_an_update_a_new_folder_is_a_class_only_if_it_is_named(field):
    folder(field.target, {"week2": 5, "week3": 5, "cat": 5}, first=100)
    folder(field.source, {"fox": 5}, first=2000)
    data = field.ingest(after=field.first)
    assert (data.classes, data.summary.target.labeled) == (field.first.classes, 5)
    assert any("no class 'week2', 'week3'" in each for each in data.summary["warnings"])
    table = field.table(("0.png", "owl", "train"))
    added = field.ingest(table, after=data, new_classes="fox,week3,owl").classes
    assert set(added) - set(data.classes) == {"fox", "week3", "owl"}
    with pytest.raises(InputError, match="'foz', which no folder and no label has"):
        field.ingest(after=data, new_classes="foz")
    assert {"week2", "week3"} < set(field.ingest().classes)


def test_finding_an_image_among_many_of_its_name_looks_at_few_of_them(monkeypatch):
    finder, calls, parts = (
        label_rounds.Finder([f"/data/{x}/0.png" for x in range(2000)]),
        [],
        label_rounds._parts,
    )
    assert finder.find(label_rounds.Row(2, "7/0.png", "cat", None)) == 7
    monkeypatch.setattr(label_rounds, "_parts", lambda path: calls.append(1) or parts(path))
    assert finder.find(label_rounds.Row(2, "1999/0.png", "cat", None)) == 1999 and len(calls) < 5


def test_a_label_follows_its_image_and_passes_to_no_other_of_its_name(field):
    table, second = field.table(("0.png", "cat", "train")), field.table(("1.png", "dog", "train"))
    once = field.ingest(table, after=field.first)
    away = shutil.move(field.target / "0.png", field.root)
    shutil.move(field.target / "2.png", field.target / "0.png")
    twice = field.ingest(table, second, after=once)
    assert images(twice)["0.png"][1] is None
    shutil.move(away, field.target / "renamed.png")
    found = images(field.ingest(table, second, after=twice))
    assert (found["0.png"][1], found["renamed.png"]) == (None, ("train", "cat"))


def test_the_later_round_wins_among_copies_of_an_image(field):
    shutil.copy(field.target / "0.png", field.target / "copy.png")
    rounds = field.table(("copy.png", "cat", "train")), field.table(("0.png", "dog", "train"))
    assert {label for _, label in images(field.ingest(*rounds)).values()} == {None, "dog"}


@pytest.mark.parametrize("added", [["owl"], ["owl", "fox"]])
def test_classes_that_are_added_to_a_flat_target_join_the_old_ones(field, added):
    table = field.table(
        *[(x, name, "train") for x, name in zip(field.names_in("train"), added, strict=False)]
    )
    for after in (field.first, None):
        data = field.ingest(table, after=after, new_classes=",".join(added))
        assert set(data.classes_of("target")) == {*field.first.classes, *added} and not data.classes_differ
