import os

import pytest

from components.data import folders
from components.data.images import UnreadableImage
from components.data.listing import Location


def touch(root, *files):
    for file in files:
        (root / file).parent.mkdir(parents=True, exist_ok=True)
        (root / file).touch()


def test_walk_sorts_and_passes_over_litter_and_loops(tmp_path):
    root = tmp_path / "data"
    litter = ["__MACOSX/a/x.jpg", "a/._1.jpg", ".DS_Store", "b/Thumbs.db", "a/.ipynb_checkpoints/1.jpg"]
    touch(root, "b/2.jpg", "a/deep/3.jpg", "a/1.jpg", "../elsewhere/4.jpg", *litter)
    links = {
        "a/up": root,
        "a/above": tmp_path,
        "self": "self",
        "c": tmp_path / "elsewhere",
        "dead.jpg": "gone",
    }
    for name, target in links.items():
        (root / name).symlink_to(target)
    (tmp_path / "elsewhere/back").symlink_to(root)
    os.mkfifo(root / "pipe.jpg")
    found = [path.relative_to(root).as_posix() for path in folders.walk(root)]
    assert found == ["a/1.jpg", "a/deep/3.jpg", "b/2.jpg", "c/4.jpg", "dead.jpg"]


LAYOUTS = {
    "flat": {"1.jpg": (None, None), "2.jpg": (None, None)},
    "classes": {"cat/1.jpg": ("cat", None), "dog/day/2.jpg": ("dog", None), "3.jpg": (None, None)},
    "no extensions": {"cat/1": ("cat", None), "dog/2": ("dog", None)},
    "splits": {
        "Train/cat/1.jpg": ("cat", "train"),
        "VALID/cat/day/2.jpg": ("cat", "validation"),
        "test/dog/3.jpg": ("dog", "test"),
        "unlabeled/day/4.jpg": (None, None),
        "Unlabelled/9.jpg": (None, None),
    },
    "flat splits": {"train/1.jpg": (None, "train"), "test/2.jpg": (None, "test")},
    "image folders": {"train/n1/images/1.jpg": ("n1", "train"), "val/images/2.jpg": (None, "validation")},
    "wrapped": {"set/images/cat/1.jpg": ("cat", None), "set/images/dog/2.jpg": ("dog", None)},
    "wrapped splits": {"set/train/cat/1.jpg": ("cat", "train"), "set/train/dog/2.jpg": ("dog", "train")},
    "vehicles": {"bus/1.jpg": ("bus", None), "train/day/2.jpg": ("train", None)},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_layouts(tmp_path, layout):
    touch(tmp_path, *layout)
    listing = folders.read(Location(str(tmp_path), tmp_path))
    found = {os.path.relpath(each.path, tmp_path): (each.label, each.split) for each in listing.entries()}
    assert found == layout
    assert listing.count == len(layout)
    assert listing.labels == {label for label, _ in layout.values()} - {None}


def test_other_folders_beside_the_splits_are_no_classes(tmp_path):
    touch(tmp_path, "train/cat/1.jpg", "test/cat/2.jpg", "figures/plot.png")
    listing = folders.read(Location(str(tmp_path), tmp_path))
    assert listing.labels == {"cat"}
    with pytest.raises(UnreadableImage, match="outside the train"):
        next(listing.entries()).load()
