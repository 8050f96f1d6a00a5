"""The summary's lines on how often the export gives each answer."""

import numpy as np
import pytest

from components.quality.stored import FOLDER, Stored
from pipeline.engine import summary
from tests.components.data.samples import folder, ingest


@pytest.mark.parametrize(
    ("images", "absent"), [(40, [("Next to never", "c (see --target_classes)")]), (8, [])]
)
def test_a_class_seems_absent_only_among_enough_images(tmp_path, monkeypatch, images, absent):
    source = folder(tmp_path / "source", dict.fromkeys("abc", 3), first=100)
    data = ingest(tmp_path / "ingest", source, folder(tmp_path / "target", {"": images}))
    stored, count = Stored(tmp_path / "evaluate", data, data.classes), len(data.subset("target", "train"))
    (stored.stage / FOLDER).mkdir(parents=True)
    np.save(stored.path("target", "train"), np.eye(3)[[0] + [1] * (count - 1)])
    monkeypatch.setattr(Stored, "of", lambda stage, data: stored)
    shares = f"b: {1 - 1 / count:.0%}, a: {1 / count:.0%} (of {count} training images)"
    assert summary._answers(tmp_path) == [("Its answers", shares), *absent]
