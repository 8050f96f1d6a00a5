"""Archives and Parquet."""

import io
import json
import shutil
import tarfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest

from components.core.errors import InputError
from components.data.readers import archives
from components.data.readers.listing import Location
from components.data.readers.registry import reader_for
from tests.components.data.samples import folder, ingest


def read(path, **facts):
    location = Location(str(path), path.parent / "scratch", **facts)
    shutil.rmtree(location.scratch, ignore_errors=True)
    location.scratch.mkdir()
    with reader_for("source", location) as reader:
        return reader.read(location)


@pytest.mark.parametrize("kind", ["zip", "tar", "gztar", "xztar"])
def test_an_archive_gives_what_its_folder_does(tmp_path, kind):
    files = folder(tmp_path / "files", {"set/Äpfel": 6, "set/dog": 6})
    packed = shutil.make_archive(tmp_path / "photos", kind, files)
    plain, data = (ingest(tmp_path / name, each, files) for name, each in (("a", files), ("b", packed)))
    assert data.classes == plain.classes == ("dog", "Äpfel")
    assert data.paths("source") == [path.replace(str(files), packed) for path in plain.paths("source")]
    assert (data.everything("source").take() == plain.everything("source").take()).all()
    assert not (tmp_path / "b/scratch").exists()


def test_no_member_leaves_the_scratch_space(tmp_path):
    with tarfile.open(tmp_path / "a.tar", "w") as tar:
        link = tarfile.TarInfo("out")
        link.type, link.linkname = tarfile.SYMTYPE, str(tmp_path)
        tar.addfile(link)
        for name in ("../../up.png", f"{tmp_path}/absolute.png", "out/through.png", "..\\..\\back.png"):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    listing = read(tmp_path / "a.tar")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.tar", "scratch"]
    assert listing.count == 2
    assert "are not read: out, ../../up.png" in listing.warnings[-1]


def test_the_unpacked_size_is_checked_first(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "a.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name in "ab":
            archive.writestr(f"{name}.png", bytes(6000))
    monkeypatch.setattr(archives, "MAX_BYTES", 10_000)
    with pytest.raises(InputError, match="more than the limit of 10 kB"):
        read(tmp_path / "a.zip")
    assert not any((tmp_path / "scratch").iterdir())


@pytest.mark.parametrize("kind", ["zip", "gztar"])
def test_half_an_archive_is_refused(tmp_path, kind):
    packed = tmp_path / shutil.make_archive(tmp_path / "a", kind, folder(tmp_path / "files", {"a": 99}))
    packed.write_bytes(packed.read_bytes()[: packed.stat().st_size // 2])
    with pytest.raises(InputError, match="cannot be unpacked"):
        read(packed)


def shard(path, **labels):
    count = len(next(iter(labels.values())))
    table = pyarrow.table({"img": [{"bytes": bytes([n]), "path": None} for n in range(count)], **labels})
    features = {name: {"names": ["cat", "dog"], "_type": "ClassLabel"} for name in labels}
    table = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pyarrow.parquet.write_table(table, path)
    return path


@pytest.mark.parametrize("name", ["data/{}-00000-of-00001.parquet", "default/{}/0000.parquet"])
def test_the_hubs_parquet(tmp_path, name):
    shard(tmp_path / "hub" / name.format("train"), pet=[1, 0])
    shard(tmp_path / "hub" / name.format("test"), pet=[-1])
    (tmp_path / "hub/banner.png").touch()
    found = [(each.content, each.label, each.split) for each in read(tmp_path / "hub").entries()]
    assert found == [(b"\0", None, "test"), (b"\0", "dog", "train"), (b"\1", "cat", "train")]


def test_parquet_in_doubt(tmp_path):
    path = shard(tmp_path / "hub/small/train.parquet", fine=[0], coarse=[1])
    with pytest.raises(InputError, match=r"'fine', 'coarse' could each .* --manifest_label_column"):
        read(path)
    assert read(path, label_columns=("coarse",)).labels == {"dog"}
    shard(tmp_path / "hub/large/train.parquet", coarse=[1])
    with pytest.raises(InputError, match="several sets"):
        read(tmp_path / "hub", label_columns=("coarse",))
    path.write_text("version https://git-lfs")
    with pytest.raises(InputError, match="not a readable Parquet file"):
        read(path)


def test_a_tar_that_breaks_off_between_members_is_refused(tmp_path):
    with tarfile.open(path := tmp_path / "a.tar", "w", format=tarfile.USTAR_FORMAT) as tar:
        for name in ("a/1.png", "b/1.png"):
            tar.addfile(tarfile.TarInfo(name), io.BytesIO())
    path.write_bytes(path.read_bytes()[:600])
    with pytest.raises(InputError, match="cut short"):
        read(path)


def test_parquet_columns_called_label_and_split_are_just_that(tmp_path):
    rows = {"image": [b"a", b"b"], "label": ["cat", "dog"], "style": [0, 0], "split": ["train", "test"]}
    facts = {"huggingface": json.dumps({"info": {"features": {"style": {"names": ["art"]}}}})}
    pyarrow.parquet.write_table(pyarrow.table(rows, metadata=facts), path := tmp_path / "a.parquet")
    assert [(each.label, each.split) for each in read(path).entries()] == [("cat", "train"), ("dog", "test")]


def test_shards_of_an_unknown_split_get_a_warning(tmp_path):
    (root := tmp_path / "data").mkdir()
    for name in ("train", "blurred"):
        pyarrow.parquet.write_table(pyarrow.table({"image": [b"a"], "label": [0]}), root / f"{name}.parquet")
    assert "count as training data: blurred.parquet" in read(root).warnings[0]


@pytest.mark.parametrize(("other", "label"), [(1, "-1"), (0, None)])
def test_minus_one_is_a_class_only_beside_one(tmp_path, other, label):
    rows = {"image": [b"a", b"b", b"c"], "label": [-1, 1, other]}
    pyarrow.parquet.write_table(pyarrow.table(rows), path := tmp_path / "a.parquet")
    listing = read(path)
    assert (next(listing.entries()).label, len(listing.labels)) == (label, 2)
    assert bool(listing.warnings) == (label is None)


def test_minus_one_as_text_is_no_class_either(tmp_path):
    rows = {"image": [b"a", b"b", b"c"], "label": ["-1", "cat", "dog"]}
    pyarrow.parquet.write_table(pyarrow.table(rows), path := tmp_path / "a.parquet")
    listing = read(path)
    assert [each.label for each in listing.entries()] == [None, "cat", "dog"]
    assert (listing.labels, listing.warnings) == ({"cat", "dog"}, ("the label -1 is read as no label.",))


def test_a_class_that_the_schema_names_minus_one_stays(tmp_path):
    facts = {"huggingface": json.dumps({"info": {"features": {"label": {"names": ["-1", "0", "1"]}}}})}
    rows = {"image": [b"a", b"b", b"c"], "label": [0, 1, -1]}
    pyarrow.parquet.write_table(pyarrow.table(rows, metadata=facts), path := tmp_path / "a.parquet")
    assert [each.label for each in read(path).entries()] == ["-1", "0", None]
