"""Layouts and tables that are easy to misread: each is read right, or refused with its cause."""

import io
import json
import tarfile

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

from components import ingest
from components.core.errors import InputError
from components.core.stage import Context, Round, Settings
from components.data.classes import class_key
from components.data.store import Dataset, stored_pixels
from components.ingest import near_copies

KINDS = ("nut", "bolt", "gear")
PARTS = [(f"i{at:02}", KINDS[at % 3]) for at in range(30)]
TRUTH = dict(PARTS)


def pixels(key, copy=0):
    """The copies of a key differ by one gray level here and there."""
    coarse = np.random.default_rng(list(key.encode())).integers(250, size=(4, 4), dtype=np.uint8)
    return np.kron(coarse, np.ones((8, 8), np.uint8)) + np.random.default_rng(copy).integers(
        2, size=(32, 32), dtype=np.uint8
    )


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def images(folder, pattern="{kind}/{key}.png", parts=PARTS):
    for key, kind in parts:
        put(folder / pattern.format(key=key, kind=kind), pixels(key))
    return folder


def table(folder, header, row, name="table.csv"):
    rows = (row(at, key, kind) for at, (key, kind) in enumerate(PARTS))
    return put(images(folder, "{key}.png") / name, "\n".join([*filter(None, [header]), *rows]))


def ingested(root, source, target=None, rounds=(), **flags):
    target = target or images(root / "field", "{key}.png", [(f"t{key}", kind) for key, kind in PARTS])
    source = list(map(str, source)) if isinstance(source, list) else str(source)
    flags |= {"source": source, "target": str(target), "pretrained": "none"}
    settings = Settings(flags)
    (folder := root / "run/ingest").mkdir(parents=True, exist_ok=True)
    ingest.STAGE.run(Context(settings, folder, {}, rounds=[Round(file, True) for file in rounds]))
    return Dataset(folder)


def labels(data, domain="source"):
    """By the key in each image's name."""
    found = zip(data.paths(domain), np.load(data.folder / domain / "labels.npy"), strict=True)
    return {path[path.rindex("i") :][:3]: (*data.classes, None)[label] for path, label in found}


def masked(root, pattern):
    for key, kind in PARTS:
        put(root / pattern.format(key=key, kind=kind), pixels(key) // 128 * 255)
    return root


def shards(root, *names):
    root.mkdir()
    for name in names:
        with tarfile.open(root / name, "w") as archive:
            for key, kind in PARTS:
                archive.add(put(root.parent / "one.png", pixels(key)), f"{key}.in.png")
                archive.add(put(root.parent / "one.cls", kind), f"{key}.out.cls")
    return root


def two_levels(root):
    return images(images(root, "old/{kind}/{key}.png", PARTS[:15]), "new/{kind}/{key}.png", PARTS[15:])


COCO = {
    "images": [{"id": key, "file_name": f"{key}.png"} for key, _ in PARTS],
    "annotations": [{"image_id": key, "category_id": KINDS.index(kind)} for key, kind in PARTS],
    "categories": [{"id": at, "name": kind} for at, kind in enumerate(KINDS)],
}
RIGHT = {
    "masks beside": lambda d: masked(images(d), "{kind}/{key}-seg_1.png"),
    "masks below": lambda d: masked(images(d, "{kind}/images/{key}.png"), "{kind}/masks/{key}.png"),
    "ground truth": lambda d: masked(images(d, "{kind}/{kind}/{key}.png"), "{kind}/{kind} GT/{key}.png"),
    "two groups": lambda d: table(
        d, "path,label,video,video_id", lambda at, key, kind: f"{key}.png,{kind},{at},{at}"
    ),
    "synsets": lambda d: (
        put(d / "synsets.txt", "\n".join(KINDS))
        and table(d, "", lambda at, key, _: f'"{key}".png {at % 3}', "default.txt").parent
    ),
    "corrections": lambda d: table(
        d, "annotator,label,choice,image", lambda _, key, kind: f"1,nut,{kind},{key}.png"
    ),
    "fiftyone": lambda d: (
        put(
            images(d, "data/{key}.png") / "labels.json",
            {"classes": KINDS, "labels": {x: KINDS.index(y) for x, y in PARTS}},
        ).parent
    ),
    "coco": lambda d: put(images(d, "{key}.png") / "coco.json", COCO),
    "edge impulse": lambda d: (
        put(
            images(d, "{key}.png") / "info.labels",
            {"version": 1, "files": [{"path": f"{x}.png", "label": {"label": y}} for x, y in PARTS]},
        ).parent
    ),
    "webdataset": lambda d: shards(d, "a.tar") / "a.tar",
}


@pytest.mark.parametrize("name", RIGHT)
def test_every_image_gets_its_own_label(name, tmp_path):
    data = ingested(tmp_path, RIGHT[name](tmp_path / "d"))
    found = {
        key: label
        for key in TRUTH
        for path, label in zip(data.paths("source"), np.load(data.folder / "source/labels.npy"), strict=True)
        if f"/{key}." in path
    }
    assert len(data.paths("source")) == 30 and {x: data.classes[y] for x, y in found.items()} == TRUTH


REFUSED = {
    "hold several classes": lambda d: table(
        d, "path,label", lambda at, key, kind: f"{key}.png,{kind}{';gear' * (at == 3)}"
    ),
    "look like measurements": lambda d: table(d, "path,label", lambda at, key, _: f"{key}.png,{at / 7}"),
    "have 0 for every class": lambda d: table(
        d, "path,a,b", lambda at, key, _: f"{key}.png,{int(at < 4)},{int(at > 25)}"
    ),
    "repeat in the folders": two_levels,
    "the other classes again": lambda d: images(images(d), "all/{kind}/{key}.png"),
    "first letters": lambda d: images(d, "{kind[0]}/{kind}/{key}.png"),
    "are dates": lambda d: images(
        d, "{kind}/{key}.png", [(key, f"2024-03-0{at % 3 + 1}") for at, (key, _) in enumerate(PARTS)]
    ),
    "second copy": lambda d: images(images(d), parts=[("x", "nut - Copy")]),
    "differ only in case": lambda d: table(d, "path,label", lambda at, key, _: f"{key}.png,{'Qqz'[at % 3]}"),
    "train split has only": lambda d: images(
        images(d, "test/{kind}/{key}.png"), "train/nut/{key}.png", [("x", ""), ("y", "")]
    ),
    "labels.xlsx is not read": lambda d: put(images(d, "{key}.png") / "labels.xlsx", "").parent,
    "Give each image one class": lambda d: put(
        images(d, "{key}.png") / "coco.json",
        COCO | {"annotations": [{"image_id": "i00", "category_id": x} for x in (0, 1)]},
    ),
    "the shards a.tar": lambda d: shards(d, "a.tar", "b.tar"),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_doubt_is_refused_with_its_cause(cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        ingested(tmp_path, REFUSED[cause](tmp_path / "d"))


def test_a_flag_says_which_of_two_levels_are_the_classes(tmp_path):
    source = two_levels(tmp_path / "d")
    assert labels(ingested(tmp_path, source, class_folders="inner")) == TRUTH
    assert ingested(tmp_path, source, class_folders="outer").classes == ("new", "old")


def test_a_class_named_mask_stays(tmp_path):
    for kind in ("mask", "plain"):
        for at in range(5):
            put(tmp_path / f"d/{kind}/{at}.png", pixels(f"{kind}{at}"))
    assert len(ingested(tmp_path, tmp_path / "d").paths("source")) == 10


def test_signs_and_missing_values_in_a_table(tmp_path):
    spelled = ("#4 nut", "bolt", "-1")
    source = table(tmp_path / "d", "label,id", lambda at, key, _: f"{spelled[at % 3]},{key}")
    assert labels(ingested(tmp_path, source)) == {
        x: (*spelled[:2], None)[at % 3] for at, x in enumerate(TRUTH)
    }


def test_which_spellings_are_one_class():
    for same in (
        ("back_pack", "Back Pack", "back-pack", "backpack"),
        ("7", "07", "7.0", "7,0"),
        ("t 1", "t_1"),
    ):
        assert len(set(map(class_key, same))) == 1
    different = ("1", "1,000", "-1", "1_2", "12", "t-1", "t1", "B", "B-", "B+")
    assert len(set(map(class_key, different))) == len(different)


def test_a_round_is_read_as_any_table(tmp_path):
    tasks = [
        {
            "data": {"image": f"/data/upload/1/0123abcd-t{key}.png", "label": "nut"},
            "annotations": [{"result": [{"value": {"choices": [kind]}}]}],
        }
        for key, kind in PARTS[:20]
    ]
    rounds = (
        put(tmp_path / "a.json", tasks),
        put(tmp_path / "b.csv", "path,label\nti20.png,gear\nti21.png,NA"),
    )
    found = labels(ingested(tmp_path, images(tmp_path / "d"), rounds=rounds), "target")
    assert found == dict.fromkeys(TRUTH) | dict(PARTS[:21])


def test_parquet_takes_names_from_its_card_and_splits_and_groups_from_columns(tmp_path):
    def write(name, **columns):
        files = [io.BytesIO() for _ in PARTS]
        for file, (key, _) in zip(files, PARTS, strict=True):
            Image.fromarray(pixels(name + key)).save(file, "PNG")
        (tmp_path / "d").mkdir(exist_ok=True)
        content = {"image": [file.getvalue() for file in files], "labels": [0, 1, 2] * 10, **columns}
        pyarrow.parquet.write_table(pyarrow.table(content), tmp_path / f"d/{name}.parquet")

    def feature(name, values):
        return {"name": name, "dtype": {"class_label": {"names": dict(enumerate(values))}}}

    (
        write("train", patient_id=[at // 3 for at in range(30)], domain=[0, 1] * 15),
        write("test"),
        write("test_ood"),
    )
    card = {"dataset_info": {"features": [feature("labels", KINDS), feature("domain", "xy")]}}
    put(tmp_path / "d/README.md", f"---\n{json.dumps(card)}\n---\n")
    data = ingested(tmp_path, tmp_path / "d")
    assert set(data.classes) == set(KINDS) and data.summary.source.test == 30
    held = [
        int(data.paths("source")[row].rpartition("[")[2][:-1]) // 3
        for row in data.subset("source", "validation").rows
    ]
    assert len(held) == 3 * len(set(held)) > 0


@pytest.mark.parametrize(
    ("pattern", "alike"),
    [
        ("{kind}/{key}_{copy}.png", True),
        ("{kind}/{key}/{copy}.png", False),
        ("{kind}/{key}_frame{copy}.png", False),
        ("{kind}/{key}_jpg.rf.{copy:032}.png", False),
    ],
)
def test_near_copies_share_a_split(pattern, alike, tmp_path):
    for (key, kind), copy in ((part, copy) for part in PARTS for copy in range(3)):
        own = pixels(key, copy) if alike else pixels(f"{key} {copy}")
        put(tmp_path / "d" / pattern.format(key=key, kind=kind, copy=copy), own)
    data, splits = ingested(tmp_path, tmp_path / "d"), {}
    for path, split in zip(data.paths("source"), np.load(data.folder / "source/splits.npy"), strict=True):
        splits.setdefault(next(key for key in TRUTH if f"/{key}" in path), set()).add(split)
    assert {frozenset(each) for each in splits.values()} == {frozenset([split]) for split in range(3)}


def test_names_and_looks_that_a_class_shares_move_no_image(tmp_path):
    for kind, number in ((f"k{kind}", number) for kind in range(12) for number in range(10)):
        split = "test" if number > 7 else "train"
        put(tmp_path / f"d/{split}/{kind.upper()}/{kind}_crop_{number}.png", pixels(kind, number))
    found = ingested(tmp_path, tmp_path / "d").summary["source"]
    assert (found.train, found.validation, found.test) == (86, 10, 24)


def test_near_copies_across_the_targets_own_splits_are_a_doubt(tmp_path):
    images(tmp_path / "t/train", parts=[(f"t{key}", kind) for key, kind in PARTS])
    put(tmp_path / "t/test/nut/ti00_aug_1.png", pixels("other"))
    data = ingested(tmp_path, images(tmp_path / "d"), tmp_path / "t")
    assert data.summary.target.test == 1 and "1 held-out target" in data.summary["doubts"][0]


@pytest.mark.parametrize(("scenes", "named", "groups"), [(3, False, 3), (9, False, 9), (3, True, 24)])
def test_frames_of_a_scene_are_one_group_unless_the_data_names_its_own(scenes, named, groups, tmp_path):
    files = {f"{x}-{y}.png": pixels(f"scene {x}", y) for x in range(scenes) for y in range(8)}
    for name, own in files.items():
        put(tmp_path / "t" / name, own)
    (table := tmp_path / "t/list.csv").write_text("path,group\n" + "".join(f"{x},g{x[:3]}\n" for x in files))
    data = ingested(tmp_path, images(tmp_path / "d"), table if named else tmp_path / "t")
    assert len(set(data.groups("target"))) == groups


def test_saved_again_a_source_image_in_the_targets_test_split_is_a_doubt(tmp_path):
    source = images(tmp_path / "d")
    images(tmp_path / "t/train", parts=[(f"t{key}", kind) for key, kind in PARTS])
    for key, kind in PARTS:
        put(tmp_path / f"t/test/{kind}/{key}.png", pixels(key, 1))
    data = ingested(tmp_path, source, tmp_path / "t")
    assert data.summary["doubts"][0].startswith(f"{data.summary.source.train} target test images are copies")


def test_a_fixed_camera_makes_no_group():
    thumbnails = np.stack(
        [near_copies.thumbnail(Image.fromarray(pixels("a", x)).convert("RGB")) for x in range(50)]
    )
    assert (near_copies.by_pixels(thumbnails, np.full(50, 64)) == -1).all()


def test_several_sources_are_pooled_and_told_apart(tmp_path):
    data = ingested(
        tmp_path, [images(tmp_path / "a", parts=PARTS[:12]), images(tmp_path / "b", parts=PARTS[12:])]
    )
    assert labels(data) == TRUTH
    assert data.sources().tolist() == [path.startswith(str(tmp_path / "b")) for path in data.paths("source")]


@pytest.mark.parametrize("convert", [np.float32, np.int64, lambda x: x / 255])
def test_dark_arrays_are_stored_alike_in_any_type(convert, tmp_path):
    dark = np.stack([pixels(key) // 12 for key in TRUTH])
    np.savez(tmp_path / "a.npz", x=convert(dark), y=list(TRUTH.values()))
    data = ingested(tmp_path, tmp_path / "a.npz")
    order = [int(path.rpartition("[")[2][:-1]) for path in data.paths("source")]
    np.testing.assert_array_equal(stored_pixels(tmp_path / "run", "source")[..., 0], dark[order])
