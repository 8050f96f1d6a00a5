import shutil
import subprocess
import sys
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from components.core.errors import InputError, RunError
from components.data.decoding.images import Preprocessing, load_image
from components.data.store import NO_LABEL, SPLITS, Picks
from components.ingest import IngestOptions, checks
from tests.components.data.samples import folder, ingest, noise, save


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return folder(tmp_path_factory.mktemp("source"), {"a": 5, "b": 5}, first=1000)


def seeds(data, split, domain="target"):
    paths = data.paths(domain)
    return {int(Path(paths[row]).stem) for row in data.subset(domain, split).rows}


def counts(data, domain="target"):
    summary = data.summary[domain]
    found = [*(getattr(summary, key) for key in (*SPLITS, "unlabeled", "duplicates")), len(summary.skipped)]
    assert sum(found) == summary.found
    return found


def warned(data, text):
    return any(text in warning for warning in data.summary["warnings"])


def test_the_built_in_pair(tmp_path, capsys):
    data = ingest(tmp_path, "builtin:mnist5k", "builtin:optdigits")
    assert counts(data, "source") == [3500, 500, 1000, 0, 0, 0]
    assert counts(data) == [1258, 180, 359, 0, 0, 0]
    assert data.summary.source.per_class["7"] == {"train": 350, "validation": 50, "test": 100}
    assert (data.classes, data.image_size) == (tuple("0123456789"), 16)
    assert data.picks == Picks("small", flip=False, color_matters=False, cutout=0.125)
    assert data.subset("target", "train").take().max() == 255
    assert "picked flip=false: " in capsys.readouterr().err
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "contact_sheet.png",
        "decoded.npz",
        "source",
        "summary.json",
        "target",
    ]


@pytest.mark.parametrize(
    "options", [{"image_size": 1}, {"fit": "pad", "crop_fraction": 0.8, "background": "red"}]
)
def test_rows_are_what_prediction_would_load(tmp_path, source, options):
    target = folder(tmp_path / "target", {"a": 4, "b": 3}, shape=(9, 14, 4))
    before = {path: path.read_bytes() for path in target.rglob("*.png")}
    data = ingest(tmp_path / "out", source, target, **options)
    preprocessing = Preprocessing.from_dict(data.summary["preprocessing"])
    assert (preprocessing.size, preprocessing.resize) == ((1, 1) if "image_size" in options else (16, 20))
    train = data.subset("target", "train")
    for row, image, label in zip(train.rows, train.take(), train.labels, strict=True):
        path = Path(data.paths("target")[row])
        np.testing.assert_array_equal(image, load_image(path, preprocessing))
        assert data.classes[label] == path.parent.name
    assert {path: path.read_bytes() for path in target.rglob("*.*")} == before


def test_classes_are_joined_by_name(tmp_path):
    source = folder(tmp_path / "s", dict.fromkeys(["10", "2", "1", "Äpfel", "Mug", "only"], 1))
    decomposed = unicodedata.normalize("NFD", "Äpfel")
    target = folder(tmp_path / "t", dict.fromkeys(["10", "02", decomposed, "mug", "0"], 1), first=50)
    data = ingest(tmp_path / "out", source, target)
    assert data.classes == ("1", "2", "10", "Mug", "only", "Äpfel", "0")
    labels = np.load(data.folder / "target/labels.npy")
    found = {
        Path(path).parent.name: data.classes[at]
        for path, at in zip(data.paths("target"), labels, strict=True)
    }
    assert found == {"10": "10", "02": "2", decomposed: "Äpfel", "mug": "Mug", "0": "0"}
    assert warned(data, "only in the source: '1', 'only'")
    assert warned(data, "only in the target: '0'")


@pytest.mark.parametrize(
    ("layout", "expected"),
    [
        ({"x": 5, "y": 5}, [7, 1, 2, 0, 0, 0]),
        ({"a": 1}, [1, 0, 0, 0, 0, 0]),
        ({"": 10}, [0, 0, 0, 10, 0, 0]),
        ({"photos": 10}, [0, 0, 0, 10, 0, 0]),
        ({"train": 10, "test/a": 2, "test/b": 1}, [0, 0, 3, 10, 0, 0]),
    ],
)
def test_kinds_of_target(tmp_path, source, layout, expected):
    data = ingest(tmp_path / "out", source, folder(tmp_path / "target", layout))
    assert counts(data) == expected
    assert data.classes_differ == ("x" in layout)
    assert seeds(data, "train")


@pytest.mark.parametrize("max_images", [None, 17])
def test_hidden_labels_affect_nothing(tmp_path, source, max_images):
    def stored(seed):
        names = np.random.default_rng(seed).permutation(list("ab" * 15 + "c" * 6))
        for index, name in enumerate(names):  # the last six are copies, often under another label
            save(tmp_path / f"t{seed}" / name / f"{index}.png", noise(index % 30))
        data = ingest(
            tmp_path / f"out{seed}",
            source,
            tmp_path / f"t{seed}",
            target_labels="none",
            max_images=max_images,
        )
        files = ("images", "splits", "labels", "scoring_labels")
        return (
            data.picks,
            counts(data),
            *(np.load(data.folder / f"target/{each}.npy").tolist() for each in files),
        )

    first, second = stored(0), stored(1)
    assert first[:-1] == second[:-1]
    assert first[-1] != second[-1]
    assert first[-2] == [NO_LABEL] * (max_images or 30)
    assert sum(first[1]) == 36


def test_only_the_seed_moves_the_split(tmp_path, source):
    target = folder(tmp_path / "target", {"a": 15, "b": 15})
    every = ingest(tmp_path / "all", source, target)
    few = ingest(tmp_path / "few", source, target, target_labels="3", image_size=5, threads=1)
    assert [seeds(few, split) for split in SPLITS] == [seeds(every, split) for split in SPLITS]
    assert counts(few) == counts(every) == [21, 3, 6, 0, 0, 0]
    assert seeds(ingest(tmp_path / "other", source, target, seed=1), "test") != seeds(every, "test")

    usable = few.subset("target", "train").labeled
    assert sorted(usable.labels) == [0, 0, 0, 1, 1, 1]
    assert (usable.labels == np.load(few.folder / "target/scoring_labels.npy")[usable.rows]).all()
    assert few.summary.target.labeled == 6
    assert not len(few.subset("target", "validation").labeled) + len(few.subset("target", "test").labeled)
    assert len(few.scoring_subset("target", "test").labeled) == 6


def test_copies_never_leak_and_are_reported(tmp_path):
    source = folder(tmp_path / "source", {"train/a": 3, "train/b": 3, "val/a": 1, "test/a": 1}, first=100)
    target = folder(tmp_path / "target", {"test/a": 2, "train/a": 5, "train/b": 5})
    extra = folder(tmp_path / "extra", {"test/z": 10}, first=50)
    Image.fromarray(noise(0)).save(target / "train/a/90.bmp")
    save(target / "train/b/91.png", noise(2))
    save(extra / "92.png", noise(1))
    save(source / "train/a/93.png", noise(1))
    data = ingest(tmp_path / "out", source, target, target_unlabeled=extra)
    assert counts(data) == [9, 1, 2, 10, 3, 0]
    assert seeds(data, "test") == {0, 1}
    assert not (seeds(data, "train") | seeds(data, "validation")) & {90, 92}
    assert len(seeds(data, "validation")) == 2
    assert data.classes == ("a", "b")
    assert warned(data, "1 images are duplicates with different labels")
    assert warned(data, "1 target test images are copies of source training images")


def test_groups_stay_together_across_manifests_and_copies(tmp_path, source):
    folder(tmp_path, {"": 30})
    save(tmp_path / "99.png", noise(0))
    rows = [f"{i}.png,{'ab'[i % 2]},{'' if i else 'test'},g{i // 3}" for i in range(24)]
    (tmp_path / "t.csv").write_text("\n".join(["path,label,split,group", *rows, "99.png,a,,g1"]))
    (tmp_path / "u.csv").write_text("path,group\n24.png,G0\n25.png,other\n")
    data = ingest(tmp_path / "out", source, tmp_path / "t.csv", target_unlabeled=tmp_path / "u.csv")
    assert seeds(data, "test") == {0, 1, 2, 3, 4, 5, 24}
    assert len({seed // 3 for seed in seeds(data, "validation")}) * 3 == len(seeds(data, "validation")) > 0


def test_bad_files_are_listed_until_they_are_many(tmp_path, source, capsys):
    target = folder(tmp_path / "target", {"a": 5, "b": 5})
    for index in range(10):
        (target / f"a/{index}.xml").write_text("<box/>")
    (target / "a/\x1b[2J.jpg").touch()
    data = ingest(tmp_path / "out", source, target)
    assert counts(data) == [7, 1, 2, 0, 0, 11]
    assert {"path": str(target / "a/\x1b[2J.jpg"), "reason": "empty file"} in data.summary.target.skipped
    assert "a/\\x1b[2J.jpg: empty file" in capsys.readouterr().err

    for index in range(4):
        (target / f"b/{index}.jpg").touch()
    with pytest.raises(InputError, match=r"--target=.*5 of the 15 images.*--ingest_max_unreadable"):
        ingest(tmp_path / "out", source, target)


@pytest.mark.parametrize(
    ("side", "size", "stem"), [(23, 16, "small"), (24, 32, "medium"), (96, 128, "large")]
)
def test_size_follows_the_coarser_domains_training_images(tmp_path, side, size, stem):
    source = folder(tmp_path / "source", {"a": 1, "b": 1}, shape=(100, 100))
    folder(tmp_path / "target", {"test/a": 40}, shape=(4, 4))
    data = ingest(tmp_path / "out", source, folder(tmp_path / "target", {"train/a": 3}, shape=(side, side)))
    assert (data.image_size, data.picks.stem) == (size, stem)
    assert data.subset("target", "test").take().shape == (40, size, size, 3)


def test_the_contact_sheet_shows_training_images_of_both_domains(tmp_path):
    colors = {"s/a": (9, 0, 0), "s/b": (0, 9, 0), "t/train/a": (0, 0, 9), "t/test/a": (9, 9, 0)}
    for name, color in colors.items():
        save(tmp_path / name / "0.png", np.full((4, 4, 3), color, np.uint8))
    ingest(tmp_path / "out", tmp_path / "s", tmp_path / "t")
    with Image.open(tmp_path / "out/contact_sheet.png") as sheet:
        shown = {color for _, color in sheet.getcolors(9999)}
    assert [color in shown for color in colors.values()] == [True, True, True, False]


def test_refusals(tmp_path, source, monkeypatch):
    (tmp_path / "empty").mkdir()
    with pytest.raises(InputError, match=r"--target=.*no images"):
        ingest(tmp_path / "out", source, tmp_path / "empty")
    with pytest.raises(InputError, match=r"--source=.*no labels"):
        ingest(tmp_path / "out", source / "a", source)
    with pytest.raises(InputError, match="train split has no labels"):
        ingest(tmp_path / "out", folder(tmp_path / "s", {"train": 2, "test/a": 1, "test/b": 1}), source)
    usage = shutil.disk_usage(tmp_path)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage)
    with pytest.raises(RunError, match="Make room"):
        ingest(tmp_path / "out", source, source)
    monkeypatch.setattr(checks, "MAX_CLASSES", 1)
    with pytest.raises(InputError, match="2 classes, and the limit is 1"):
        ingest(tmp_path / "out", source, source)


@pytest.mark.parametrize(
    "flags", [{"target_labels": "some"}, {"target_labels": "-1"}, {"ingest_background": "nope"}]
)
def test_bad_options(flags):
    with pytest.raises(InputError, match=f"--{next(iter(flags))} must be"):
        IngestOptions.from_flags(flags)


def test_the_declaration_imports_nothing_heavy():
    code = "import sys, components.ingest; print({'tensorflow', 'sklearn', 'scipy'} & set(sys.modules))"
    assert (
        subprocess.check_output([sys.executable, "-c", code], cwd=Path(__file__).parents[3]).strip()
        == b"set()"
    )
