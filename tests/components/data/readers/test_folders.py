import os

import pytest

from components.core.errors import InputError
from components.data.readers import folders, walking
from components.data.readers.listing import Location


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
    found = [path.relative_to(root).as_posix() for path in walking.walk(root)]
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

NO = (None, None)


def pets(*places):
    """A cat and a dog in each folder, with the split that it stands for."""
    return {f"{folder}/{pet}/1.jpg": (pet, split) for folder, split in places for pet in ("cat", "dog")}


HARDER_LAYOUTS = {
    "doubled": pets(("training_set/training_set", "train"), ("test_set/test_set", "test")),
    "doubled plainly": pets(("train/train", "train"), ("test/test", "test")),
    "prefixed": pets(("seg_train/seg_train", "train"), ("seg_test/seg_test", "test"))
    | {"seg_pred/seg_pred/1.jpg": NO},
    "camel case and years": pets(("TrainData", "train"), ("val2017", "validation"), ("Test Images", "test")),
    "run together": pets(("trainset", "train"), ("testingdata", "test")),
    "own words": pets(("pets_train", "train"), ("final_test", "test")),
    "parts": pets(("train_1", "train"), ("train_2", "train")),
    "wrappers at every level": pets(("a/b/train/images/all", "train"), ("a/b/test/jpg", "test")),
    "a wrapper beside a split": pets(("a/a/train", "train"), ("a/a/valid", "validation"))
    | {"test/test/1.jpg": (None, "test")},
    "a wrapper beside unlabeled images": pets(("labeled", None)) | {"unlabeled/1.jpg": NO},
    "evaluation": pets(("training", "train"), ("validation", "validation"), ("evaluation", "test")),
    "one class in capitals": pets(("train", "train")) | {"test/Cat/1.jpg": ("Cat", "test")},
    "a flat test folder": pets(("train/train", "train")) | {"test1/test1/1.jpg": (None, "test")},
    "a dummy class": pets(("train", "train")) | {"test/unknown/1.jpg": (None, "test")},
    "one class in a split": pets(("train", "train")) | {"test/cat/day/1.jpg": ("cat", "test")},
    "a cover picture": pets(("photos", None)) | {"cover.jpg": NO},
    "no label": pets(("set", None)) | {"set/no_label/1.jpg": NO, "set/Unlabeled images/1.jpg": NO},
    "splits inside classes": {
        f"{pet}/{split}/1.jpg": (pet, split) for pet in ("cat", "dog") for split in ("train", "test")
    },
    "kinds of train": {f"{name}/1.jpg": (name, None) for name in ("freight_train", "test tube", "contest")},
    "only such kinds": {f"{name}/1.jpg": (name, None) for name in ("freight_train", "test_tube")},
    "documents": pets(("data", None)) | {"docs/x.jpg": NO, "assets/x.jpg": NO, "unlabeled/1.jpg": NO},
    "documents beside any name": pets(("pets", None)) | {"docs/x.jpg": NO},
    "any name beside the data": pets(("data/train", "train"), ("data/test", "test")) | {"paper/x.jpg": NO},
    "segmentations": pets(("cub/images", None)) | dict.fromkeys(pets(("cub/segmentations", None)), NO),
    "masks of flat images": {"images/1.jpg": NO, "annotations/trimaps/1.png": NO},
    "extra": pets(("train", "train")) | dict.fromkeys([*pets(("extra", None)), "samples/1.jpg"], NO),
    "batches": pets(("train", "train")) | {f"test/trunk0{n}/1.jpg": (None, "test") for n in (0, 1)},
    "masks as a class": {f"{name}/1.jpg": (name, None) for name in ("masks", "faces")},
    "data as a class": {f"{name}/1.jpg": (name, None) for name in ("data", "docs", "code", "art")},
    "trains in splits": {
        f"{split}/{name}/1.jpg": (name, split) for split in ("train", "test") for name in ("train", "bus")
    },
}


def read(root, **facts):
    return folders.read(Location(str(root), root, **facts))


def found_in(listing, root):
    return {os.path.relpath(each.path, root): (each.label, each.split) for each in listing.entries()}


@pytest.mark.parametrize("name", LAYOUTS | HARDER_LAYOUTS)
def test_layouts(tmp_path, name):
    layout = (LAYOUTS | HARDER_LAYOUTS)[name]
    touch(tmp_path, *layout)
    listing = read(tmp_path)
    assert found_in(listing, tmp_path) == layout
    assert listing.count == len(layout)
    assert listing.labels == {label for label, _ in layout.values()} - {None}


def test_the_inner_of_two_levels_keep_their_splits(tmp_path):
    touch(tmp_path, *pets(*((f"{fold}/{split}", None) for fold in ("a", "b") for split in ("train", "test"))))
    with pytest.raises(InputError, match="'cat', 'dog' repeat in the folders 'a', 'b'"):
        read(tmp_path)
    found = {(each.label, each.split) for each in read(tmp_path, class_folders="inner").entries()}
    assert found == {(pet, split) for pet in ("cat", "dog") for split in ("train", "test")}


def test_classes_that_look_like_splits_get_a_warning(tmp_path):
    touch(tmp_path, *(f"{split}_{pet}/1.jpg" for split in ("train", "test") for pet in ("cats", "dogs")))
    assert "are read as classes" in read(tmp_path).warnings[0]


def test_other_folders_beside_the_splits_are_no_classes(tmp_path):
    touch(tmp_path, "train/cat/1.jpg", "test/cat/2.jpg", "figures/plot.png")
    listing = read(tmp_path)
    assert listing.labels == {"cat"}
    assert "outside the train" in next(listing.entries()).content.reason


def test_the_depth_is_limited(tmp_path):
    touch(tmp_path, "a/" * 100 + "1.jpg")
    assert len(list(walking.walk(tmp_path))) == 1
    touch(tmp_path, "a/" * 101 + "1.jpg")
    with pytest.raises(InputError, match="more than 100 deep"):
        read(tmp_path)


LABEL_FILES = {
    "a file in each split": (
        {
            "train/metadata.csv": "file_name,label\n1.jpg,cat\n",
            "test/metadata.jsonl": '{"file_name": "1.jpg", "label": "dog"}',
        },
        {"train/1.jpg": ("cat", "train"), "train/2.jpg": (None, "train"), "test/1.jpg": ("dog", "test")},
    ),
    "one-hot": (
        {"_classes.csv": "filename, Unlabeled, cat, dog\n1.jpg, 0, 0, 1\n2.jpg, 1, 0, 0\n3.jpg, 0, 0, 0\n"},
        {"1.jpg": ("dog", None), "2.jpg": NO, "3.jpg": NO},
    ),
    "boxes": (
        {"val/val_annotations.txt": "1.jpg\tn2\t0\t0\t9\t9\n"},
        {f"train/{x}/images/1.jpg": (x, "train") for x in ("n1", "n2")}
        | {"val/images/1.jpg": ("n2", "validation")},
    ),
    "ids by split": (
        {"train.csv": "id,label\n1,cat\n2,dog\n", "test.csv": "id\n1\n"},
        {
            "train_images/1.jpg": ("cat", "train"),
            "train_images/2.jpg": ("dog", "train"),
            "test_images/1.jpg": (None, "test"),
        },
    ),
    "folders that are no classes": (
        {"labels.csv": "id,label\n1,cat\n2,dog\n3,dog\n"},
        {
            "part1/1.jpg": ("cat", None),
            "part1/2.jpg": ("dog", None),
            "part2/3.jpg": ("dog", None),
            "part2/4.jpg": NO,
        },
    ),
    "numbered folders": ({"train.txt": "pets/cat/1.jpg 0\npets/dog/1.jpg 1\n"}, pets(("pets", None))),
    "captions": (
        {"metadata.csv": "file_name,text\ncat/1.jpg,a cat\n"},
        {"cat/1.jpg": ("cat", None), "dog/1.jpg": ("dog", None)},
    ),
    "splits by the files' names": (
        {"train.txt": "1.jpg cat\n", "val_labels.csv": "2.jpg,dog\n", "test.txt": "3.jpg cat\n"},
        {"1.jpg": ("cat", None), "2.jpg": ("dog", "validation"), "3.jpg": ("cat", "test")},
    ),
    "folds": (
        {"train1.txt": "1.jpg cat\n", "test2.txt": "1.jpg cat\n"},
        {"1.jpg": ("cat", None)},
    ),
    "namesakes by split": (
        {"train.csv": "id,label\n1,cat\n", "test.csv": "id,label\n1,dog\n"},
        {"pets_train/1.jpg": ("cat", "train"), "pets_test/1.jpg": ("dog", "test")},
    ),
    "one-hot with the names of columns": (
        {"_classes.csv": "filename, X, Y, label\n1.jpg, 0, 1, 0\n2.jpg, 0, 0, 1\n3.jpg, 0, 0, 0\n"},
        {"1.jpg": ("Y", None), "2.jpg": ("label", None), "3.jpg": NO},
    ),
    "WebDataset": (
        {"1.cls": "0", "2.cls": "7\n", "3.cls": "-1"},
        {"1.jpg": ("0", None), "2.jpg": ("7", None), "3.jpg": NO},
    ),
    "CVAT": ({"default.txt": "1.jpg\n2.jpg 1\n"}, {"images/1.jpg": NO, "images/2.jpg": ("1", None)}),
    "widths": ({"metadata.csv": "file_name,width\n1.jpg,640\n"}, {"1.jpg": NO}),
    "licenses": ({"metadata.csv": "file_name,license\n1.jpg,CC0\n"}, {"1.jpg": NO}),
    "numbered classes": ({"labels.txt": "0 cat\n1 dog\n"}, {"0.jpg": NO, "1.jpg": NO}),
    "classes in JSON": ({"labels.json": '["cat", "dog"]'}, {"1.jpg": NO}),
    "predictions": ({"answers.csv": "path,label\n1.jpg,cat\n"}, {"1.jpg": NO}),
    "a list of classes": ({"labels.txt": "cat\ndog\n"}, {"1.jpg": NO}),
}


@pytest.mark.parametrize(("tables", "expected"), LABEL_FILES.values(), ids=LABEL_FILES)
def test_label_files(tmp_path, tables, expected):
    touch(tmp_path, *expected)
    for name, text in tables.items():
        (tmp_path / name).write_text(text)
    listing = read(tmp_path)
    found = found_in(listing, tmp_path)
    assert {path: found[path] for path in found if path not in tables} == expected
    assert listing.count == len(found)
    assert listing.labels == {label for label, _ in expected.values()} - {None}


def test_a_label_file_in_doubt_stops_unless_labels_are_ignored(tmp_path):
    touch(tmp_path, "1.jpg")
    (tmp_path / "_classes.csv").write_text("filename,cat,dog\n1.jpg,1,1\n")
    with pytest.raises(InputError, match=r"_classes\.csv: line 2 has the labels 'cat', 'dog'"):
        read(tmp_path)
    assert not read(tmp_path, ignores_labels=True).labels


def test_label_files_must_agree(tmp_path):
    touch(tmp_path, "1.jpg")
    for name, label in (("coarse", "pet"), ("fine", "cat")):
        (tmp_path / f"{name}_labels.csv").write_text(f"1.jpg,{label}\n")
    with pytest.raises(InputError, match="'cat', and another label file gives 'pet'"):
        read(tmp_path)


def test_an_unknown_column_beside_folders_gets_a_warning(tmp_path):
    touch(tmp_path, "arm/1.jpg", "leg/2.jpg", "leg/3.jpg")
    (tmp_path / "skin_metadata.csv").write_text("image_id,dx\n1,mel\n2,nv\n3,nv\n")
    assert "--manifest_label_column" in read(tmp_path).warnings[0]
    assert read(tmp_path, label_columns=("dx",)).labels == {"mel", "nv"}


def test_the_flag_for_images_serves_label_files(tmp_path):
    touch(tmp_path, "train/1.jpg", "test/1.jpg")
    (tmp_path / "labels.csv").write_text("id,label\n1,cat\n")
    found = found_in(read(tmp_path, images=str(tmp_path / "train")), tmp_path)
    assert found == {"train/1.jpg": ("cat", "train"), "test/1.jpg": (None, "test")}


def test_a_label_file_reads_nothing_outside_its_folder(tmp_path):
    touch(tmp_path, "data/1.jpg", "data/2.jpg", "private.jpg")
    (tmp_path / "data/labels.csv").write_text("path,label\n1.jpg,a\n2.jpg,b\n../private.jpg,b\n")
    assert "not in the folder" in list(read(tmp_path / "data").entries())[-1].content.reason


@pytest.mark.parametrize(
    ("files", "message"),
    [
        (HARDER_LAYOUTS["segmentations"], "'segmentations' lie beside the data, and are left out"),
        (HARDER_LAYOUTS["batches"], "in test match no class of the training split, and count as unlabeled"),
        ([*pets(("train", None)), "test/0/1.jpg", "test/1/1.jpg"], "count as further classes"),
        ([*pets(("pets", None)), "paper/1.jpg"], "'cat', 'dog' of 'pets' are not read as classes"),
    ],
)
def test_folders_in_doubt_get_a_warning(tmp_path, files, message):
    touch(tmp_path, *files)
    (warning,) = read(tmp_path).warnings
    assert message in warning


def test_parts_beside_a_table_are_no_classes(tmp_path):
    touch(tmp_path, "skin_images_part_1/1.jpg", "skin_images_part_2/2.jpg")
    (tmp_path / "skin_metadata.csv").write_text("image_id,dx,sex\n1,mel,f\n2,nv,m\n")
    with pytest.raises(InputError, match=r"parts, not classes.*--manifest_label_column"):
        read(tmp_path)
    assert read(tmp_path, label_columns=("dx",)).labels == {"mel", "nv"}
