"""Manifests as other tools write them."""

import json
import os

import pytest

from components.core.errors import InputError
from components.data.readers import manifests
from components.data.readers.listing import Location

FILES = {"my images/001.png": "cat", "my images/a.b.png": "hot dog", "my images/3.png": "cat"}
FOUND = list(FILES.items())
IDS = {"001": "cat", "a.b": "hot dog", "3": "cat"}


@pytest.fixture
def read(tmp_path):
    def read(name, text, files=FILES, **facts):
        for file in (*files, name):
            (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / file).touch()
        (tmp_path / name).write_text(text)
        listing = manifests.read(Location(str(tmp_path / name), tmp_path, **facts))
        return [(os.path.relpath(each.path, tmp_path), each.label) for each in listing.entries()]

    return read


def lines(header, row, items=FILES):
    return header + "".join(row.format(*item, n=n) + "\n" for n, item in enumerate(items.items()))


def task(key, label):
    answer = {"result": [{"type": "choices", "value": {"choices": [label]}}]}
    cancelled = {"was_cancelled": True, "result": []}
    return {"data": {"image": f"/data/upload/7/0a1b2c3d-{key}.png"}, "annotations": [cancelled, answer]}


FORMS = {
    "spaces": ("list.txt", lines("", "{} {}")),
    "spaces below a header": ("list.txt", lines("path label\n", "{}   {}")),
    "spaces and splits": ("list.txt", lines("", "{} {} test")),
    "spaces and splits below a header": ("list.txt", lines("path label split\n", "{} {} val")),
    "ids beside addresses": ("m.csv", lines("image_id,url,label\n", "{},http://a.example/x{n}.png,{}", IDS)),
    "bare ids beside addresses": ("m.csv", lines("id,url,label\n", "{},http://a.example/x{n}.png,{}", IDS)),
    "where they are from": ("m.csv", lines("path,label,dataset\n", "{},{},vienna")),
    "a JSON object of records": ("m.json", json.dumps({path: {"label": x} for path, x in FOUND})),
    "in a folder of lists": ("lists/train.txt", lines("", "{} {}")),
    "names alone": ("m.csv", lines("file,label\n", "{}.png,{}", IDS)),
    "ids": ("m.csv", lines("id_code,diagnosis\n", "{},{}", IDS)),
    "ids without their zeros": ("m.csv", lines("id,label\n", "{},{}", IDS).replace("001", "1")),
    "ids without a header": ("m.csv", lines("", "{};{}", IDS)),
    "ids and spaces": ("list.txt", lines("# id and class\n", "{} {}", IDS)),
    "ids, spaces and splits": ("list.txt", lines("", "{} {} test", IDS)),
    "labels before ids": ("list.txt", lines("", "{1} {0}", IDS)),
    "labels before names": ("list.txt", lines("label file\n", "{1} {0}.png", IDS)),
    "own names": ("m.csv", lines("Bild;Tier\n", "{};{}")),
    "own names and ids": ("m.csv", lines("Tier;Nummer\n", "{1};{0}", IDS)),
    "own name for the label": ("m.csv", lines("filename,breed\n", "{},{}")),
    "row numbers": ("m.csv", lines("id,Bild,label\n", "{n},{},{}")),
    "from another machine": ("m.csv", lines("path,label\n", "C:\\data\\{},{}")),
    "one-hot": ("m.csv", "id,y,cat,hot dog\n001,0,1,0\na.b,0,0,1\n3,0,1,0\n"),
    "Label Studio's CSV": (
        "m.csv",
        lines("annotator,choice,id,image\n", "1,{1},{n},/data/upload/1/{0}.png", IDS),
    ),
    "Label Studio's local files": (
        "m.csv",
        lines("choice,image\n", "{1},/data/local-files/?d=my%20images/{0}.png", IDS),
    ),
    "Label Studio's JSON": ("m.json", json.dumps([task(*item) for item in IDS.items()], indent=1)),
    "JSON Lines": ("m.jsonl", lines("\n", '{{"file_name": "{}", "label": "{}", "more": {{"a": [1]}}}}')),
    "JSON Lines called JSON": ("m.json", lines("", '{{"image": "{}", "labels": ["{}"]}}')),
    "a JSON object": ("m.json", json.dumps(FILES)),
}


@pytest.mark.parametrize(("name", "text"), FORMS.values(), ids=FORMS)
def test_forms(read, name, text):
    assert read(name, text) == FOUND


def test_a_label_may_end_in_train(read):
    assert {label for _, label in read("list.txt", lines("", "{} toy train"))} == {"toy train"}


def test_a_header_alone_is_an_empty_table(read):
    assert read("m.csv", "path,label,split,group\n") == []


def test_flags_name_the_columns(read):
    text = lines("mask;photo of it;label;animal\n", "mask.png;{};x;{}")
    assert read("m.csv", text, path_columns=("photo of it",), label_columns=("kind", "Animal")) == FOUND
    assert read("m.csv", lines("", "{},x,{}"), label_columns=("3",)) == FOUND
    with pytest.raises(InputError, match="--manifest_label_column names 'aminal', and its columns are"):
        read("m.csv", text, path_columns=("2",), label_columns=("aminal",))


def test_an_id_in_two_folders_needs_the_flag(read, tmp_path):
    text, files = lines("id,label\n", "{},{}", IDS), [*FILES, "masks/3.png"]
    with pytest.raises(InputError, match=r"line 4 .* masks/3\.png or my images/3\.png.*--image_folder"):
        read("m.csv", text, files)
    assert read("m.csv", text, files, images=str(tmp_path / "my images")) == FOUND


@pytest.mark.parametrize(
    ("text", "files"),
    [
        ("cat/1.png,a\ncat/2.png,a\ncat/3.png,a\n", ["all/cat/1.png", "all/cat/2.png", "all/dog/3.png"]),
        ("id,label\n1,a\n2,a\n3,a\n", ["train_images/1.png", "train_images/2.png", "test_images/3.png"]),
        ("1.png,a\n2.png,a\n3.png,a\n", ["1.png", "2.png", "old/3.png"]),
    ],
)
def test_a_namesake_never_stands_in_for_a_missing_file(read, text, files):
    paths = [path for path, _ in read("train.csv", text, files)]
    assert paths[:2] == files[:2]
    assert paths[2] != files[2]


def test_wrong_paths_are_refused_from_a_sample(read, tmp_path):
    text = "my images/3.png,cat\n" * 300 + "".join(f"gone/{n}.png,cat\n" for n in range(5000))
    read("m.csv", text)
    looked_at = []
    location = Location(str(tmp_path / "m.csv"), tmp_path, max_unreadable=0.3)
    with pytest.raises(InputError, match=r"of the 200 images tried .* 'gone/"):
        list(manifests.identify(location, looked_at.append))
    assert not looked_at


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("m.jsonl", '{"path": "a.png"}\n{"path"\n', "line 2 is not JSON"),
        ("m.json", "[" * 100_000, "is not JSON"),
        ("m.jsonl", "[1]\n", "line 1 is no record"),
        ("m.jsonl", '{"path": "3", "label": ["a", "b"]}', "line 1 has the labels 'a', 'b'"),
        ("m.jsonl", '{"path": "3", "label": {"name": "a"}}', "is a record"),
    ],
    ids=range(5),
)
def test_bad_records(read, name, text, message):
    with pytest.raises(InputError, match=message):
        read(name, text)


NUMBERED = {f"images/{n}.png": str(n % 2) for n in range(8)}


@pytest.mark.parametrize("row", ["{1},{n}", "{1} {n}", "{n},{1}", "{n} {1}", "{1} {0}"])
def test_numbered_classes_are_told_from_numbered_images(read, row):
    assert read("m.txt", lines("", row, NUMBERED), NUMBERED) == list(NUMBERED.items())


def test_row_numbers_are_no_labels(read):
    with pytest.raises(InputError, match="no such file"):
        read("m.txt", lines("", "{n} {0}", NUMBERED), NUMBERED)


def test_a_label_before_a_path_with_spaces(read):
    assert read("m.txt", lines("", "cat {0}")) == [(path, "cat") for path in FILES]


def test_a_late_label_with_a_space(read):
    planes = {f"{n:07}": "707-320" if n < 150 else "Cessna 172" for n in range(152)}
    found = read("m.txt", lines("", "{} {}", planes), [f"{name}.jpg" for name in planes])
    assert found == [(f"{name}.jpg", label) for name, label in planes.items()]


def test_ids_with_several_numbers_beside_their_masks(read, tmp_path):
    files = [f"{folder}/{name}.png" for folder in ("images", "lists/trimaps") for name in ("pug_1", "rex_1")]
    given = "lists/list.txt", "#Image CLASS-ID SPECIES\n#ID: 1:37\npug_1 2 1 1\nrex_1 3 2 1\n", files
    with pytest.raises(InputError, match="--manifest_label_column=2"):
        read(*given)
    with pytest.raises(InputError, match=r"seems to hold masks.*--image_folder"):
        read(*given, label_columns=("2",))
    found = read(*given, label_columns=("2",), images=str(tmp_path / "images"))
    assert found == [("images/pug_1.png", "2"), ("images/rex_1.png", "3")]


def test_a_taxonomy_gives_its_last_level(read):
    def tasks(*branches):
        answers = [[{"result": [{"value": {"taxonomy": [branch]}}]}] for branch in branches]
        return json.dumps(
            [{"data": {"image": x}, "annotations": y} for x, y in zip(FILES, answers, strict=True)]
        )

    assert read("m.json", tasks(["pet", "cat"], ["hot dog"], ["pet", "cat"])) == FOUND
    assert read("m.csv", lines("image;label\n", '{};[{{"taxonomy": [["any", "{}"]]}}]')) == FOUND
    with pytest.raises(InputError, match="'food > other', which ends as 'pet > other'"):
        read("m.json", tasks(["pet", "other"], ["food", "other"], ["pet"]))


def test_ids_and_addresses_alone_have_no_labels(read):
    text = lines("id,url\n", "{},http://a.example/x{n}.png", IDS)
    assert read("m.csv", text) == [(path, None) for path in FILES]


def test_label_studio_rewrites_the_names_of_uploads(read):
    text = json.dumps([task("my_cat_2", "cat")])
    assert read("m.json", text, ["my cat (2).png"]) == [("my cat (2).png", "cat")]
    with pytest.raises(InputError, match="could be"):
        read("m.json", text, ["my_cat_2.png"])
