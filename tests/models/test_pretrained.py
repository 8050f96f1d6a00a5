import keras
import numpy as np
import pytest

import export
from components.teach import hub
from export.onnx_layers import translate
from models import NetworkSpec, cost
from models.network import on_stem
from models.pretrained.network import Pretrained, Stem
from tests.components.domains import TINY_CELL
from tests.models.pretrained import write_resnet, write_transformer

IMAGES = np.random.default_rng(0).integers(0, 256, (5, 60, 60, 3), np.uint8)


@pytest.mark.parametrize(
    ("write", "cut", "cells"), [(write_transformer, 2, 0), (write_transformer, 1, 2), (write_resnet, 3, 1)]
)
def test_a_network_on_a_stem_is_stock_keras_and_exports_without_tf2onnx(tmp_path, write, cut, cells):
    stem = Stem(Pretrained(write(tmp_path / "network")), cut, 60, pooled=not cells)
    on_stem(stem, TINY_CELL, NetworkSpec(1, 3, cells, 4, features=1)).save(tmp_path / "model.keras")
    model = keras.saving.load_model(tmp_path / "model.keras")
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    assert not stem.model().trainable_weights
    (tmp_path / "model.onnx").write_bytes(translate(model).SerializeToString())
    export.write_saved_model(model, tmp_path / "saved")
    assert max(export.check_parity(model, IMAGES, tmp_path / "model.onnx", tmp_path / "saved")) < 1e-5
    export.write_int8(tmp_path / "model.onnx", tmp_path / "int8.onnx", [IMAGES])
    np.testing.assert_allclose(export.Classifier(tmp_path / "int8.onnx")(IMAGES), model(IMAGES), atol=0.05)


def test_attention_is_counted(tmp_path):
    model = Stem(Pretrained(write_transformer(tmp_path)), 1, 28).model()
    patches, projections, scores, perceptron = 4 * 588 * 16, 4 * 5 * 16**2, 2 * 5 * 5 * 16, 5 * 2 * 16 * 32
    assert cost.multiply_adds(model) == patches + projections + scores + perceptron


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [  # from transformers and timm in PyTorch, on the same pixels
        ("facebook/dinov2-small", [0, 1, 2, 3], [-1.3287, 1.3991, -0.7884, -0.9669]),
        ("timm/resnet18.a1_in1k", [473, 133, 170, 73], [3.7426, 3.6251, 3.0301, 2.7825]),
    ],
)
def test_the_real_networks_compute_what_their_authors_code_does(name, features, expected):
    network, (rows, columns) = hub.fetch("pretrained", name), np.indices((112, 112))
    image = (np.stack([2 * columns, 2 * rows, rows * columns // 8], -1) % 256).astype(np.uint8)
    found = Stem(network, network.depth, 112, pooled=True).model()(image[None]).numpy()[0]
    np.testing.assert_allclose(found[features], expected, atol=1e-3)
    assert hub.license_of(network) == "apache-2.0"
