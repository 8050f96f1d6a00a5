"""Every format of boxes gives the pixels of the same crops as files."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import ExifTags, Image, ImageOps

from components import ingest
from components.core.errors import InputError
from components.data.decoding import formats
from components.data.decoding.images import Decoding, Preprocessing, load_image
from components.data.decoding.rasters import Raster
from components.data.readers.listing import Location
from components.data.readers.registry import reader_for
from components.data.store import Dataset
from pipeline import predict
from pipeline.label.page import SMALL, Album
from tests.components import release

WIDTH, HEIGHT = 80, 60
BOXES = [
    ("ant", 4, 6, 20, 10),
    ("bee", 30, 20, 16, 30),
    ("ant", 70, -5, 20, 25),
]  # the last crosses two edges
STEPS = Preprocessing((8, 12), (8, 12), decoding=Decoding(jpeg_side=8))


def picture(path, seed=0, turn=1):
    """Returns it upright."""
    path.parent.mkdir(parents=True, exist_ok=True)
    shape, exif = (HEIGHT, WIDTH) if turn < 5 else (WIDTH, HEIGHT), Image.Exif()
    exif[ExifTags.Base.Orientation] = turn
    Image.fromarray(np.random.default_rng(seed).integers(256, size=(*shape, 3), dtype="u1")).save(
        path, exif=exif
    )
    return ImageOps.exif_transpose(Image.open(path))


def cut(image):
    return [image.crop((x, max(0, y), min(WIDTH, x + w), y + h)) for _, x, y, w, h in BOXES]


def table(root, name="boxes.csv", images=("a.jpg",)):
    rows = [f"images/{image},{','.join(map(str, each))}\n" for each in BOXES for image in images]
    (root / name).write_text("path,label,x,y,width,height\n" + "".join(rows))
    return root / name


def coco(root, name="a.json", boxes=BOXES, frame=(WIDTH, HEIGHT)):
    own = [{"image_id": 7, "category_id": len(x) + (x == "bee"), "bbox": box} for x, *box in boxes]
    whole = {
        "images": [{"id": 7, "file_name": "a.jpg", "width": frame[0], "height": frame[1]}],
        "annotations": [*own, own[0] | {"iscrowd": 1}],
        "categories": [{"id": 3, "name": "ant"}, {"id": 4, "name": "bee"}],
    }
    (root / name).parent.mkdir(exist_ok=True)
    (root / name).write_text(json.dumps(whole))
    return root / name


def yolo(root):
    (root / "labels").mkdir()
    shares = (
        (int(n == "bee"), (x + w / 2) / WIDTH, (y + h / 2) / HEIGHT, w / WIDTH, h / HEIGHT)
        for n, x, y, w, h in BOXES
    )
    (root / "labels/a.txt").write_text("".join("{} {:.6f} {:.6f} {:.6f} {:.6f}\n".format(*x) for x in shares))
    (root / "data.yaml").write_text("names:\n  0: ant\n  1: bee\n")
    return root


def voc(root):
    one = "<object><name>{}</name><bndbox><xmin>{}</xmin><ymin>{}</ymin>"
    one += "<xmax>{}</xmax><ymax>{}</ymax></bndbox></object>"
    objects = "".join(one.format(name, x + 1, y + 1, x + w, y + h) for name, x, y, w, h in BOXES)
    size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
    (root / "Annotations").mkdir()
    (root / "Annotations/a.xml").write_text(f"<annotation>{size}{objects}</annotation>")
    picture(root / "SegmentationClass/a.png", seed=1)
    return root


FORMATS = {
    "table": table,
    "table in a folder": lambda root: table(root, "labels.csv").parent,
    "coco": coco,
    "coco in a folder": lambda root: coco(root, "images/_annotations.coco.json").parents[1],
    "coco as published": lambda root: coco(root, "annotations/instances_val2017.json").parents[1],
    "yolo": yolo,
    "yolo in an archive": lambda root: shutil.make_archive(root.with_name("packed"), "zip", yolo(root)),
    "voc": voc,
}


def listed(path, scratch, **options):
    with reader_for(None, location := Location(str(path), scratch, **options)) as reader:
        return list(reader.read(location).entries())


@pytest.mark.parametrize("turn", [1, 6])
@pytest.mark.parametrize("name", FORMATS)
def test_each_format_gives_the_crops_and_decodes_once(tmp_path, monkeypatch, name, turn):
    crops, decoded, decode = cut(picture(tmp_path / "d/images/a.jpg", turn=turn)), [], formats.decode
    monkeypatch.setattr(formats, "decode", lambda *given: decoded.append(1) or decode(*given))
    entries = listed(FORMATS[name](tmp_path / "d"), tmp_path)
    assert [x.label for x in entries] == ["ant", "bee", "ant"] and len({x.group for x in entries}) == 1
    assert entries[0].path.endswith("a.jpg#xywh=4,6,20,10")
    for entry, crop in zip(entries, crops, strict=True):
        np.testing.assert_array_equal(load_image(entry.content, STEPS), STEPS.fitted(crop))
    assert len(decoded) == 1


@pytest.mark.parametrize("turn", range(1, 9))
def test_boxes_and_deep_pictures_follow_the_orientation(tmp_path, turn):
    upright = picture(tmp_path / "a.jpg", turn=turn)
    stored = Image.open(tmp_path / "a.jpg")
    np.testing.assert_array_equal(Raster.of(np.asarray(stored), orientation=turn).upright().values, upright)
    if turn >= 5:  # a tool that ignores it gives the stored size
        (entry,) = listed(coco(tmp_path, boxes=BOXES[:1], frame=stored.size), tmp_path)
        crop = ImageOps.exif_transpose(stored.crop((4, 6, 24, 16)))
        np.testing.assert_array_equal(load_image(entry.content, STEPS), STEPS.fitted(crop))


def test_faults_are_named(tmp_path):
    picture(tmp_path / "images/a.jpg")
    assert "another size" in listed(coco(tmp_path, frame=(160, 120)), tmp_path)[0].content.reason
    (tmp_path / "t.csv").write_text("path,x,y,width,height\nimages/a.jpg,1,2,3,nan\n")
    with pytest.raises(InputError, match=r"line 2 has the box .*'nan'"):
        listed(tmp_path / "t.csv", tmp_path)
    (yolo(tmp_path) / "labels/a.txt").write_text("0 40 30 20 10\n")
    with pytest.raises(InputError, match=r"labels/a\.txt is not as YOLO"):
        listed(tmp_path, tmp_path)
    (tmp_path / "labels/a.txt").write_text("2 0.5 0.5 0.2 0.2\n")
    with pytest.raises(InputError, match="the class 2, and 2 classes have names"):
        listed(tmp_path, tmp_path)


BOX = "0 0.5 0.5 0.5 0.5\n"


@pytest.mark.parametrize(
    ("pictures", "files", "labels"),
    [
        ("cat/a dog/b", {"cat/a.txt": BOX, "dog/b.txt": BOX, "cat/classes.txt": "head"}, ["cat", "dog"]),
        ("crack/a good/a", {"crack/a.txt": BOX}, ["crack", "good"]),
        ("a b", {"a.txt": BOX, "b.txt": BOX, "labels.csv": "path,label\na.jpg,x\nb.jpg,y"}, ["x", "y"]),
        ("a b c", {"a.txt": BOX}, [None] * 3),
        ("a b", {"a.txt": "0.1 0.2 0.3 0.4", "b.txt": "a red part"}, [None] * 2),
        ("a b", {"labels/a.txt": "cat", "labels/b.txt": "3"}, [None] * 2),
    ],
)
def test_side_files_do_not_take_over_a_folder(tmp_path, pictures, files, labels):
    for seed, name in enumerate(pictures.split()):
        picture(tmp_path / f"{name}.jpg", seed)
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    assert [x.label for x in listed(tmp_path, tmp_path) if x.path.endswith(".jpg")] == labels
    asked = [x for x in listed(tmp_path, tmp_path, boxes=True) if "#xywh=20,15,40,30" in x.path]
    assert len(asked) == list(files.values()).count(BOX)


def test_yolos_other_lines_names_and_lists(tmp_path):
    upright = picture(tmp_path / "images/a.jpg")
    picture(tmp_path / "depth/a.png", seed=1)
    lines = (
        "0 .5 .5 .5 .5 0.9 1",
        "1 .25 .25 .75 .25 .75 .75 .3 .6",
        "0 .5 .5 .5 .5 .1 .1 2 .2 .2 2",
        ".5 .5 .5 .5",
    )
    (yolo(tmp_path) / "labels/a.txt").write_text("\n".join(lines))
    (tmp_path / "data.yaml").rename(tmp_path / "parts.yaml")
    (tmp_path / "val.txt").write_text("./images/a.jpg\n")
    entries = listed(tmp_path, tmp_path)
    assert [(x.label, x.split) for x in entries] == [(x, "validation") for x in ("ant", "bee", "ant", None)]
    for entry in entries:
        np.testing.assert_array_equal(
            load_image(entry.content, STEPS), STEPS.fitted(upright.crop((20, 15, 60, 45)))
        )


def test_predict_answers_as_for_the_crops_and_reports_an_empty_box(tmp_path, capsys):
    export = release.make_export(tmp_path / "run")
    for at, crop in enumerate(cut(picture(tmp_path / "images/a.jpg"))):
        crop.save(tmp_path / f"{at}.png")
    with table(tmp_path).open("a") as file:
        file.write("images/a.jpg,,90,0,5,5\n")
    printed = []
    for paths in [tmp_path / "boxes.csv"], sorted(tmp_path.glob("?.png")):
        assert predict.main([f"--model={export}", *map(str, paths)]) == 0
        out, err = capsys.readouterr()
        printed.append(list(csv.reader(out.splitlines())))
        assert ("#xywh=90,0,5,5: its box is empty" in err) == (len(printed) == 1)
    assert [row[1:3] for row in printed[0]] == [row[1:] for row in printed[1]]
    assert [row[3:] for row in printed[0]] == [
        ["x", "y", "width", "height"],
        *(list(map(str, x[1:])) for x in BOXES),
    ]
    assert printed[0][1][0] == str(tmp_path / "images/a.jpg")
    picture(tmp_path / "d/images/a.jpg")
    assert predict.main([f"--model={export}", str(yolo(tmp_path / "d"))]) == 0
    assert [row[1:] for row in csv.reader(capsys.readouterr().out.splitlines())] == [
        x[1:] for x in printed[0]
    ]


def test_a_pictures_crops_share_a_split_and_are_shown_in_it(tmp_path):
    names = [f"{at}.jpg" for at in range(30)]
    for seed, name in enumerate(names):
        picture(tmp_path / "images" / name, seed)
    data = {
        "source": str(table(tmp_path, images=names[:15])),
        "target": str(table(tmp_path, "t.csv", names[15:])),
    }
    (tmp_path / "answers.csv").write_text("path,label,x,y,width,height\nimages/15.jpg,bee,4,6,20,10\n")
    flags = {"pretrained": "none", "baseline": str(tmp_path / "answers.csv")}
    found = Dataset(release.run_stage(ingest.STAGE, tmp_path, **data, **flags))
    for domain in data:
        pictures, splits = [x.partition("#")[0] for x in found.paths(domain)], found._splits(domain)
        assert len(splits) == 45 and len(set(splits)) > 1
        assert len(set(zip(pictures, splits, strict=True))) == len(set(found.groups(domain))) == 15
    (row,) = np.flatnonzero(found.baseline(found.classes) == 1)
    assert found.paths("target")[row].endswith("15.jpg#xywh=4,6,20,10")
    assert [Album(found).pixels("target", row, side).shape for side in (SMALL, 999)] == [
        (10, 20, 3),
        (36, 44, 3),
    ]
