import numpy as np
import pytest
import tensorflow as tf

from components.core.errors import RunError
from components.features.batched import Batched
from components.features.cache import Cache
from components.features.features import Features
from components.features.views import Views
from models import backbones
from models.build import build_prefix
from models.spec import Prefix
from tests.components.domains import dataset, stripes
from tests.models.pretrained import write_resnet, write_transformer

VIEWS = Views(seed=0, flip=True, keep_color=False)


@pytest.fixture
def parts(tmp_path):
    data = dataset(tmp_path / "data", stripes(50, size=32), stripes(50, seed=1, size=32))
    return Prefix(backbones.load(write_resnet(tmp_path / "network")), 32, 1, "map"), data


def test_features_are_the_same_from_the_cache_past_its_cap_and_in_any_batch(parts, tmp_path):
    batch, numbers = parts[1].subset("target", "train"), np.arange(30) % 4
    capped, ample = (
        Features(*parts, Cache(tmp_path / "a", 25_000), 1),
        Features(*parts, Cache(tmp_path / "b"), 2),
    )
    expected = ample.take(batch, VIEWS, numbers)
    ample._run = None
    np.testing.assert_array_equal(ample.take(batch[::-1], VIEWS, numbers[::-1]), expected[::-1])
    for index in range(30):
        np.testing.assert_array_equal(
            capped.take(batch[[index]], VIEWS, numbers[[index]])[0], expected[index]
        )
    held = {name: sum(path.stat().st_size for path in (tmp_path / name).iterdir()) for name in "ab"}
    assert held["a"] <= 25_000 + 4096 < held["b"]  # a database grows by whole pages


def test_views_turns_domains_and_seeds_each_have_their_own_features(parts, tmp_path):
    (prefix, data), zero, two = parts, np.zeros(1, int), np.full(1, 2)
    features, (source, target) = (
        Features(prefix, data, Cache(tmp_path), 1),
        (data.subset(d, "train")[:1] for d in ("source", "target")),
    )
    found = [
        features.take(source),
        features.take(target),
        features.take(source, turns=two),
        *(features.take(source, VIEWS, zero + number) for number in (1, 2, 3)),
        features.take(source, Views(1, True, False), two),
    ]
    assert len({each.tobytes() for each in found}) == len(found)
    mirrored = build_prefix(prefix)(source.take()[:, :, ::-1])
    np.testing.assert_allclose(found[3].reshape(1, -1), mirrored, rtol=2e-3, atol=1e-4)


def test_int8_rounds_training_images_a_little_and_held_out_ones_not_at_all(tmp_path, monkeypatch):
    monkeypatch.setattr("components.features.features._MOST_ROUNDING", np.inf)  # stripes hardly vary
    data = dataset(tmp_path / "data", stripes(50, size=28), stripes(50, seed=1, size=28))
    prefix = Prefix(backbones.load(write_transformer(tmp_path / "network")), 28, 2, "pooled")
    exact, rounded = (Features(prefix, data, Cache(tmp_path / "shared"), 1, int8) for int8 in (False, True))
    for split in ("train", "validation", "test"):
        images = data.subset("target", split)
        gap = np.abs(exact.take(images) - rounded.take(images)).max()
        assert 0 < gap < 0.2 if split == "train" else gap == 0


@pytest.mark.parametrize("write", [write_resnet, write_transformer])
def test_the_batches_of_a_gpu_give_the_same_features_in_any_company(write, tmp_path, monkeypatch):
    data = dataset(tmp_path / "data", stripes(50, size=28), stripes(50, seed=1, size=28))
    prefix, images = Prefix.whole(backbones.load(write(tmp_path / "network")), 28), data.everything("target")
    expected = Features(prefix, data, Cache(tmp_path, 0), 1).take(images)
    monkeypatch.setattr("models.device.on_gpu", lambda: True)
    monkeypatch.setattr("components.features.features.Classifier", None)
    batched = Features(prefix, data, Cache(tmp_path, 0), 2, int8=True)
    np.testing.assert_allclose(found := batched.take(images), expected, rtol=2e-3, atol=2e-3)
    np.testing.assert_allclose(batched.take(images[7:10]), found[7:10], rtol=1e-3, atol=1e-5)
    assert not batched.in_int8


def test_a_gpu_takes_no_rounded_features_from_the_cache(tmp_path, monkeypatch):
    data = dataset(tmp_path / "data", stripes(50, size=28), stripes(50, seed=1, size=28))
    prefix = Prefix.whole(backbones.load(write_transformer(tmp_path / "network")), 28)
    images, cache = data.subset("target", "train"), Cache(tmp_path / "cache")
    monkeypatch.setattr("components.features.features._MOST_ROUNDING", np.inf)
    rounded = Features(prefix, data, cache, 1, int8=True).take(images)
    monkeypatch.setattr("models.device.on_gpu", lambda: True)
    exact = Features(prefix, data, Cache(tmp_path, 0), 1).take(images)
    assert not np.array_equal(rounded, exact)
    np.testing.assert_array_equal(Features(prefix, data, cache, 1, int8=True).take(images), exact)


def test_a_full_gpu_names_the_flags_to_lower(monkeypatch):
    def full(images):
        raise tf.errors.ResourceExhaustedError(None, None, "OOM")

    monkeypatch.setattr("models.device.called", lambda *_: full)
    with pytest.raises(RunError, match=r"518 px.*--image_size"):
        Batched(None)(np.zeros((1, 518, 518, 3), np.uint8))
