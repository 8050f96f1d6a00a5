import numpy as np
import pytest

from components.core.errors import InputError
from components.data.decoding.images import Decoding, Preprocessing, opened
from components.data.readers import npz
from components.data.readers.listing import Location
from tests.components.data.samples import noise

COLOR = noise(0, (4, 6, 5, 3))
GRAY, SQUARE = COLOR[..., 0], COLOR[:, :5, :, 0]
LABELS = np.array([2, 0, 1, 2])


@pytest.fixture
def read(tmp_path):
    def read(**arrays):
        np.savez_compressed(tmp_path / "a.npz", **arrays)
        return list(npz.read(Location(str(tmp_path / "a.npz"), tmp_path)).entries())

    return read


IMAGES = {
    "bytes": (COLOR, COLOR),
    "0 to 1": (COLOR / 255, COLOR),
    "-1 to 1": (COLOR / 127.5 - 1, COLOR),
    "0 to 255": (COLOR.astype("f4"), COLOR),
    "int64": (COLOR.astype("i8"), COLOR),
    "16 bits": (COLOR.astype("u2") * 257, COLOR),
    "binary": ((GRAY > 99).astype("u1"), (GRAY > 99) * 255),
    "channels first": (COLOR.transpose(0, 3, 1, 2), COLOR),
    "column order": (np.asfortranarray(COLOR), COLOR),
    "no channels": (GRAY, GRAY),
    "one channel": (GRAY[..., None], GRAY),
    "one channel first": (GRAY[:, None], GRAY),
    "flat": (SQUARE.reshape(4, -1), SQUARE),
}


@pytest.mark.parametrize(("saved", "expected"), IMAGES.values(), ids=IMAGES)
@pytest.mark.parametrize("version", [1, 2])
def test_images(read, saved, expected, version):
    expected = np.broadcast_to(
        expected if expected.ndim == 4 else expected[..., None], (*expected.shape[:3], 3)
    )
    np.testing.assert_array_equal([decoded(each, version) for each in read(x=saved)], expected)


def decoded(entry, version):
    with opened(entry.content, Preprocessing(1, 1, decoding=Decoding() if version == 2 else None)) as picture:
        return np.asarray(picture.rgb)


@pytest.mark.parametrize("version", [1, 2])
def test_a_dark_split_is_scaled_like_the_rest(read, version):
    assert decoded(read(x_train=GRAY, x_test=np.ones_like(GRAY))[-1], version).max() == 1


@pytest.mark.parametrize(
    ("saved", "expected"),
    [
        (LABELS, ["2", "0", "1", "2"]),
        (LABELS[:, None].astype(float), ["2", "0", "1", "2"]),
        (np.eye(3)[LABELS], ["2", "0", "1", "2"]),
        (np.eye(3)[LABELS][:, 1:], ["1", None, "0", "1"]),
        (["Äpfel", "b ", "", "b"], ["Äpfel", "b", None, "b"]),
        ([b"a", b"b", b"a", b"b"], ["a", "b", "a", "b"]),
        ([0, -1, np.nan, 1], ["0", None, None, "1"]),
        ([1, -1, -1, 1], ["1", "-1", "-1", "1"]),
    ],
)
def test_labels(read, saved, expected):
    assert [each.label for each in read(x=GRAY, y=saved)] == expected


def test_keys_and_class_names(read):
    entries = read(
        X_train=GRAY[:2], y_train=[0, 1], val_images=GRAY[:1], valY=[1], x_test=GRAY[:1], classes=["a", "b"]
    )
    found = [(each.split, each.label) for each in entries]
    assert found == [("train", "a"), ("train", "b"), ("validation", "b"), ("test", None)]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"x": GRAY, "y": np.array(list("abab"), object)}, "never unpickled"),
        ({"x": GRAY, "y": LABELS[:3]}, "for 4 images"),
        ({"x": GRAY, "y": np.ones((4, 2))}, "not one-hot"),
        ({"x": GRAY, "y": LABELS / 4}, "no classes"),
        ({"x": GRAY, "y": LABELS, "classes": ["a", "b"]}, "from 0 to 1"),
        ({"x": COLOR[..., None]}, "channels first or last"),
        ({"x": GRAY, "images": GRAY}, "Keep one"),
        ({"x_train": GRAY, "y": LABELS}, "Name them x_train and y_train"),
        ({"a": GRAY, "b": LABELS}, "are named a, b"),
    ],
)
def test_refusals(read, arrays, message):
    with pytest.raises(InputError, match=message):
        read(**arrays)


def test_a_cut_off_file_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", x=COLOR)
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:200])
    with pytest.raises(InputError, match="not a readable"):
        npz.read(Location(str(tmp_path / "a.npz"), tmp_path))
