import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

from components.quality import drift, looks

CLASSES = ("a", "b", "c")


def images(count, rng):
    """Noise of varied brightness and contrast."""
    level, contrast = rng.uniform(80, 170, (count, 1, 1, 3)), rng.uniform(20, 80, (count, 1, 1, 1))
    return (level + contrast * rng.uniform(-1, 1, (count, 12, 12, 1))).astype(np.uint8)


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("drift") / drift.FILE
    subspace = drift.Subspace.of(rng.normal(size=(40, 8)))
    drift.Reference.of(looks.measure(images(300, rng)), np.array([100, 100, 100]), subspace).save(path)
    return drift.Reference.load(path)


def changes(reference, pixels, rng, classes=3):
    return reference.changes(looks.measure(pixels), rng.integers(classes, size=len(pixels)), CLASSES)


@pytest.mark.parametrize("count", [10, 200])
def test_new_images_of_the_target_seldom_raise_an_alarm(reference, count):
    rng = np.random.default_rng(1)
    assert sum(bool(changes(reference, images(count, rng), rng)) for _ in range(60)) <= 3


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda x: x // 2, "darker"),
        (lambda x: gaussian_filter(x, (0, 1, 1, 0)), "blurrier"),
        (lambda x: x.mean(3, keepdims=True).astype(np.uint8).repeat(3, 3), "grayer"),
    ],
)
def test_a_change_is_named(reference, change, words):
    rng = np.random.default_rng(1)
    assert f"The images are {words}." in changes(reference, change(images(200, rng)), rng)


def test_another_mix_of_answers_is_drift(reference):
    rng = np.random.default_rng(1)
    assert changes(reference, images(200, rng), rng, classes=2) == [
        "The answer is 'c' for 0% of them, against 33% before."
    ]


def test_images_that_are_all_alike_do_not_drift_from_themselves():
    traits = looks.measure(np.zeros((50, 1, 1, 3), np.uint8))
    reference = drift.Reference.of(traits, np.array([50, 0]), drift.Subspace.of(np.zeros((50, 4))))
    assert reference.changes(traits, np.zeros(50, int), "ab") == []


def test_the_odd_image_comes_first(reference):
    pixels = images(50, np.random.default_rng(1))
    pixels[17] = 255 - pixels[17] // 8
    assert reference.unusual(looks.measure(pixels), 3)[0][0] == 17


def test_only_less_familiar_features_are_a_sign():
    rng, scale = np.random.default_rng(0), np.repeat([1, 0.2], [4, 12])
    subspace = drift.Subspace.of(scale * rng.normal(size=(200, 16)))

    def traits(scale):
        return {"novelty": subspace.novelty(scale * rng.normal(size=(200, 16)))}

    reference, answers = drift.Reference.of(traits(scale), np.array([200]), subspace), np.zeros(200, int)
    assert reference.changes(traits(scale**2), answers, "a") == []
    assert reference.changes(traits(1), answers, "a") == ["The images are less familiar to the model."]
