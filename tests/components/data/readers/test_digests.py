import os
import shutil

import pytest

from components.core.errors import InputError
from components.data.readers import digests
from components.data.readers.listing import Location
from tests.components.data.samples import folder, noise, save


@pytest.fixture
def root(tmp_path):
    root = folder(tmp_path / "data", {"a": 2, "b": 2})
    (root / "m.csv").write_text("path,label\na/0.png,a\nb/2.png,b\n")
    (tmp_path / "cache").mkdir()
    return root


def digest(root, name=""):
    return digests.data_digest("source", Location(str(root / name), root.parent / "cache"))


@pytest.mark.parametrize("name", ["", "m.csv"])
def test_place_times_and_litter_do_not_count(root, name):
    moved = shutil.copytree(root, root.with_name("moved"))
    os.utime(moved / "a/0.png", (0, 0))
    (moved / "a/.DS_Store").touch()
    assert digest(moved, name) == digest(root, name)


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("", lambda root: save(root / "a/0.png", noise(9))),
        ("", lambda root: save(root / "a/9.png", noise(9))),
        ("", lambda root: (root / "a/1.png").rename(root / "b/1.png")),
        ("m.csv", lambda root: save(root / "a/0.png", noise(9))),
        ("m.csv", lambda root: (root / "a/0.png").unlink()),
        ("m.csv", lambda root: (root / "m.csv").write_text("path,label\na/0.png,b\nb/2.png,b\n")),
    ],
)
def test_one_change_counts(root, name, change):
    before = digest(root, name)
    change(root)
    assert digest(root, name) != before


def test_only_changed_files_are_read_again(root, monkeypatch):
    monkeypatch.setattr(digests, "SETTLED_SECONDS", 0)
    before, read, file_digest = digest(root), [], digests.file_digest
    monkeypatch.setattr(digests, "file_digest", lambda path: read.append(path.name) or file_digest(path))
    assert (digest(root), read) == (before, [])

    stat = (root / "a/0.png").stat()
    while (root / "a/0.png").stat().st_ctime_ns == stat.st_ctime_ns:
        (root / "a/0.png").write_bytes(bytes(stat.st_size))
    os.utime(root / "a/0.png", ns=(stat.st_atime_ns, stat.st_mtime_ns))
    assert digest(root) != before
    assert read == ["0.png"]


def test_a_damaged_cache_is_dropped(root):
    before = digest(root)
    (root.parent / "cache/file_digests.sqlite").write_text("not a database" * 99)
    assert digest(root) == before


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("{root}/gone", "no such file or folder"),
        ("{root}/a/0.png", "kind of file"),
        ("{root}/..", "run folder is inside"),
        ("builtin:cifar", "builtin:mnist5k or builtin:optdigits"),
    ],
)
def test_refusals_name_the_flag(root, name, message):
    with pytest.raises(InputError, match=f"^--source=.*{message}"):
        digests.data_digest("source", Location(name.format(root=root), root.parent / "cache"))
