"""The real tensorflow-datasets, with data sets of our own and a server on the loopback address."""

import functools
import http.server
import socket
import threading

import numpy as np
import pytest

from components.core.errors import InputError
from components.core.runtime import start_tensorflow
from components.core.shared_options import RuntimeOptions
from components.data.readers import tfds as reader
from components.ingest import STAGE
from tests.components.data.samples import folder, ingest, noise, settings


@pytest.fixture(scope="module")
def builder():
    start_tensorflow(RuntimeOptions())
    import tensorflow_datasets as tfds

    class ServedPets(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")
        url = None

        def _info(self):
            features = {"photo": tfds.features.Image(), "pet": tfds.features.ClassLabel(names=["dog", "cat"])}
            return tfds.core.DatasetInfo(builder=self, features=tfds.features.FeaturesDict(features))

        def _split_generators(self, manager):
            images = np.load(manager.download(self.url))
            rows = {"train": range(10), "test": range(10, 14), "extra": range(14, 15)}
            return {name: self._generate_examples(images, each) for name, each in rows.items()}

        def _generate_examples(self, images, rows):
            return ((row, {"photo": images[row], "pet": row % 2 if row else -1}) for row in rows)

    return ServedPets


@pytest.fixture
def source(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return folder(tmp_path / "source", {"cat": 3, "dog": 3}, first=100)


def test_downloads_once_and_ingests(tmp_path, builder, source, capsys):
    images = noise(0, (15, 8, 8, 3))
    np.save(tmp_path / "pets.npy", images)
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        builder.url = f"http://127.0.0.1:{server.server_port}/pets.npy"
        digests = STAGE.outside(settings(source, "tfds:served_pets"), tmp_path, {})
        server.shutdown()
    assert STAGE.outside(settings(source, "tfds:served_pets"), tmp_path, {}) == digests

    data = ingest(tmp_path / "out", source, "tfds:served_pets", image_size=8)
    test = data.subset("target", "test")
    found = {
        image.tobytes(): data.classes[label] for image, label in zip(test.take(), test.labels, strict=True)
    }
    assert found == {images[row].tobytes(): ["dog", "cat"][row % 2] for row in range(10, 14)}
    assert (data.summary.target.found, data.summary.target.unlabeled) == (14, 1)
    assert "target: these splits are not used: extra." in data.summary["warnings"]
    assert not capsys.readouterr().out


def test_a_silent_server_is_given_up(tmp_path, builder, source, monkeypatch):
    monkeypatch.setattr(reader, "TIMEOUT_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as server:
        builder.url = f"http://127.0.0.1:{server.getsockname()[1]}/pets.npy"
        monkeypatch.setattr(builder, "url_infos", {builder.url: None})  # as the catalog's data sets have
        with pytest.raises(InputError, match=r"could not be fetched.*timed out.*TFDS_DATA_DIR"):
            STAGE.outside(settings(source, "tfds:served_pets"), tmp_path, {})


def test_an_unknown_name_is_refused(tmp_path, source):
    with pytest.raises(InputError, match=r"--target=tfds:no_such_set: .*not known"):
        STAGE.outside(settings(source, "tfds:no_such_set"), tmp_path, {})
