import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
from PIL import Image

from components import evaluate, export
from components import ingest as stage
from components.core.errors import InputError
from components.core.records import Trained
from components.core.stage import Context, Parent
from components.data.store import Dataset
from components.ingest import IngestOptions, tones
from export.standalone import Model
from pipeline import predict
from pipeline.engine.shipped import Shipped, read_export
from tests.components import release
from tests.components.data.samples import folder, ingest, noise, settings


def blocks(seed):
    levels = noise(seed, (4, 4))
    levels[0, :2] = 0, 255
    return np.kron(levels, np.ones((4, 4), "u1"))


def domain(root, convert, suffix=".tif", names=("a", "b"), first=0, **options):
    for seed in range(first, first + 24):
        path = root / names[seed % len(names)] / f"{seed}{suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        values = convert(blocks(seed), seed)
        tifffile.imwrite(path, values, **options) if suffix == ".tif" else Image.fromarray(values).save(path)
    return root


def plain(root):
    return domain(root, lambda x, _: x, ".png", first=100)


def assert_pictures(data, name):
    expected = [blocks(int(Path(path).stem)) for path in data.paths(name)]
    assert len(expected) == 24
    np.testing.assert_allclose(data.everything(name).take()[..., 0], expected, atol=1)


def thermal(x, _):
    return 29_000 + x.astype("u2")


def kelvin(x, _):
    return 290 + x / np.float32(12)


def warnings_of(data):
    return " ".join(data.summary["warnings"])


@pytest.mark.parametrize(
    ("convert", "suffix"),
    [
        (thermal, ".png"),
        (kelvin, ".tif"),
        (lambda x, _: x.astype("u2") * 16, ".png"),
        (lambda x, _: x.astype("i2") - 400, ".tif"),
        (lambda x, seed: np.where(x, x / 255e3, -9999 * (seed % 2)), ".tif"),
    ],
)
def test_each_domain_gets_its_own_range(tmp_path, convert, suffix):
    source = domain(tmp_path / "s", lambda x, _: 1000 + 2 * x.astype("u2"), first=100)
    data = ingest(tmp_path / "out", source, domain(tmp_path / "t", convert, suffix))
    assert_pictures(data, "source")
    assert_pictures(data, "target")
    assert data.preprocessing_of("source")["decoding"]["ranges"] == {"integer": (1000, 1510)}


def test_arrays_get_a_range_too(tmp_path):
    np.savez(tmp_path / "t.npz", x=[kelvin(blocks(seed), 0) for seed in range(9)])
    data = ingest(tmp_path / "out", plain(tmp_path / "s"), tmp_path / "t.npz")
    assert data.summary.target.ranges == {"float": (290, 311.25)}


def test_only_training_images_set_the_range_and_it_moves_no_split(tmp_path):
    domain(tmp_path / "t/train", thermal)
    domain(tmp_path / "t/test", lambda x, _: thermal(x, _) + 50, first=50)
    source = plain(tmp_path / "s")
    found, given = (ingest(tmp_path / str(x), source, tmp_path / "t", range=x) for x in (None, "28000,30000"))
    assert found.preprocessing["decoding"]["ranges"] == {"integer": [29_000, 29_255]}
    assert found.paths("target") == given.paths("target")
    assert given.everything("target").take().min() == 128


def glyphs(x, _):
    return np.dstack([np.full_like(x, 255)] * 3 + [x])


def framed(x, _):
    return np.pad(thermal(x, _) // 4, 4, constant_values=60_000)


@pytest.mark.parametrize(
    ("convert", "suffix", "cure"),
    [
        (glyphs, ".png", {"background": "black"}),
        (lambda x, _: np.dstack([x, x, x, 0 * x]), ".tif", {"bands": "1,2,3"}),
        (lambda x, seed: x + np.float32(1e5 * seed), ".tif", {"range": "each"}),
        (framed, ".png", {"range": "7250,7314"}),
    ],
)
def test_decoding_that_erases_the_pictures_stops_the_run(tmp_path, convert, suffix, cure):
    source, target = plain(tmp_path / "s"), domain(tmp_path / "t", convert, suffix)
    with pytest.raises(InputError, match=f"--target=.* decoding erases .*--ingest_{next(iter(cure))}"):
        ingest(tmp_path / "out", source, target)
    assert (
        ingest(tmp_path / "out", source, target, **cure).everything("target").take().std((1, 2, 3)).min() > 30
    )


@pytest.mark.parametrize(
    ("convert", "warning"),
    [
        (lambda x, seed: 127 + noise(seed, (16, 16)) % 2, "24 images, such as"),
        (lambda x, seed: thermal(x if seed % 2 else noise(seed, (16, 16)) % 2, 0), "are nearly flat"),
        (lambda x, seed: thermal(blocks(seed % 4), 0), "20 of its 24 images are duplicates"),
    ],
)
def test_flat_pictures_and_copies_only_warn(tmp_path, convert, warning):
    data = ingest(tmp_path / "out", plain(tmp_path / "s"), domain(tmp_path / "t", convert, ".png"))
    assert warning in warnings_of(data)
    assert "erases" not in warnings_of(data)


def test_an_update_keeps_the_decoder_of_the_first_release(tmp_path, monkeypatch):
    data = plain(tmp_path / "s"), domain(tmp_path / "t", lambda x, _: x * np.uint16(16))
    (tmp_path / "old").mkdir()
    with monkeypatch.context() as patch:
        patch.setattr(IngestOptions, "decoding", lambda *_: None)
        patch.setattr(tones, "ranges_of", lambda _: {})
        patch.setattr(tones, "check", lambda *_: None)
        old = ingest(tmp_path / "old/ingest", *data)
    for newer in (old.folder / "decoded.npz", *old.folder.glob("*/ids.npy")):
        newer.unlink()
    (tmp_path / "new").mkdir()
    Trained([], {}, "", "both", "none", 1).write(tmp_path)
    parent = Parent(1, {"ingest": old.folder, "retrain": tmp_path})
    stage.STAGE.run(Context(settings(*data), tmp_path / "new", {}, parent=parent))
    new = Dataset(tmp_path / "new")
    assert "decoding" not in new.preprocessing
    assert (new.summary.target.new, new.everything("target").take().max()) == (0, 16)


@pytest.mark.parametrize(("convert", "suffix"), [(thermal, ".png"), (kelvin, ".tif")])
def test_the_export_applies_the_targets_range(tmp_path, convert, suffix, capsys):
    run = release.make_run(tmp_path / "run")
    source = domain(tmp_path / "s", lambda x, _: x * np.uint16(16), names=release.COLORS[:3], first=100)
    target = domain(tmp_path / "t", convert, suffix, names=release.COLORS[:3])
    shutil.rmtree(run / "ingest")
    release.run_stage(stage.STAGE, run, source=str(source), target=str(target), image_size=8)
    for each in (evaluate.STAGE, export.STAGE):
        release.run_stage(each, run)
    data = Dataset(run / "ingest")
    path, stored = Path(data.paths("target")[0]), data.everything("target").take(0)
    np.testing.assert_array_equal(Shipped(read_export(run), 1).pixels(path)[0], stored)
    np.testing.assert_array_equal(Model(run / "export").pixels(path), stored)
    if convert is thermal:
        assert predict.main([f"--model={run}", data.paths("source")[0]]) == 0
        assert "its answer means nothing" in capsys.readouterr().err


@pytest.mark.parametrize(("labels", "kept"), [("all", 12), ("2", 4)])
def test_a_cap_keeps_the_usable_labels(tmp_path, labels, kept):
    target = folder(tmp_path / "t", {"a": 6, "b": 6, "unlabeled": 150})
    data = ingest(tmp_path / "out", plain(tmp_path / "s"), target, max_images=20, target_labels=labels)
    assert (data.summary.target.labeled, len(data.paths("target"))) == (kept, 20)


def test_a_cap_is_blind_to_hidden_labels(tmp_path):
    source, kept = plain(tmp_path / "s"), []
    for name, counts in (("one", {"a": 30, "b": 30}), ("other", {"b": 5, "a": 55})):
        data = ingest(
            tmp_path / f"{name}.out",
            source,
            folder(tmp_path / name, counts),
            max_images=20,
            target_labels="none",
        )
        kept.append([Path(path).name for path in data.paths("target")])
    assert kept[0] == kept[1]
