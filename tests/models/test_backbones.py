import functools
import json

import keras
import numpy as np
import pytest

import export
from components.features import hub
from export.onnx_layers import translate
from models import NetworkSpec, backbones, cost
from models.build import build, build_prefix
from models.spec import Cells, ModelSpec, Prefix
from tests.components.domains import TINY_CELL
from tests.models.pretrained import write_mobilenet, write_resnet, write_siglip, write_transformer

IMAGES, FRAME = np.random.default_rng(0).integers(0, 256, (5, 56, 56, 3), np.uint8), NetworkSpec(56, 3)
V4, EFFICIENT = (
    functools.partial(write_mobilenet, architecture=x) for x in ("mobilenetv4_conv_small", "efficientnet_b0")
)


@pytest.mark.parametrize(
    ("write", "cut", "cells"),
    [
        (write_transformer, 2, 0),
        (write_transformer, 1, 2),
        (write_siglip, 3, 0),
        (write_siglip, 2, 1),
        (write_resnet, 3, 1),
        (write_mobilenet, 4, 0),
        (V4, 3, 0),
        (EFFICIENT, 4, 0),
    ],
)
def test_a_model_on_a_backbone_is_stock_keras_and_exports_without_tf2onnx(tmp_path, write, cut, cells):
    backbone = backbones.load(write(tmp_path / "network"))
    spec = ModelSpec(56, backbone, cut, cut, Cells(TINY_CELL, cells, 4) if cells else None)
    build(spec, FRAME).randomized().save(tmp_path / "model.keras")
    model, files = (
        keras.saving.load_model(tmp_path / "model.keras"),
        [tmp_path / x for x in ("m.onnx", "saved", "m.tflite")],
    )
    assert all(type(layer).__module__.startswith("keras.") for layer in model.layers)
    files[0].write_bytes(translate(model).SerializeToString())
    export.write_saved_model(model, files[1])
    export.write_tflite(model, files[2])
    assert max(export.check_parity(model, IMAGES, *files)) < 1e-5
    export.write_int8(files[0], tmp_path / "int8.onnx", [IMAGES])
    np.testing.assert_allclose(export.Classifier(tmp_path / "int8.onnx")(IMAGES), model(IMAGES), atol=0.05)


@pytest.mark.parametrize(
    ("write", "cut"), [(write_transformer, 2), (write_siglip, 3), (write_resnet, 2), (V4, 4)]
)
def test_the_rest_on_the_prefixs_features_is_the_whole_wherever_it_is_parted(tmp_path, write, cut):
    backbone = backbones.load(write(tmp_path))
    for start in range(1, cut + 1):
        spec = ModelSpec(56, backbone, cut, start)
        prefix = build_prefix(spec.prefix)
        shape = prefix.layers[-1].input.shape[1:]
        features = np.reshape(prefix(IMAGES), (-1, *shape)).astype(np.float32)
        whole, rest = (build(spec, FRAME, each).randomized() for each in (None, shape))
        np.testing.assert_allclose(rest(features), whole(IMAGES), atol=1e-6)


@pytest.mark.parametrize(("limit", "expected"), [(56, 48), (84, 80), (168, 160), (450, 448), (9, 16)])
def test_a_size_is_rounded_down_to_whole_patches_and_never_refused(tmp_path, limit, expected):
    assert backbones.load(write_transformer(tmp_path / "a", patch=16)).sizes(limit)[-1] == expected
    assert backbones.load(write_resnet(tmp_path / "b")).sizes(limit)[-1] == limit


def test_a_spec_is_stored_as_json_and_refuses_what_cannot_be_built(tmp_path):
    known = {"net": backbones.load(write_resnet(tmp_path / "net"))}
    for spec in (ModelSpec(56, known["net"], 3, 1), ModelSpec(8, cells=Cells(TINY_CELL, 2, 4))):
        assert ModelSpec.from_dict(json.loads(json.dumps(spec.to_dict())), known) == spec
    good = ModelSpec(56, known["net"], 3, 1).to_dict()
    for change in ({"cut": 5}, {"trainable_from": 4}, {"size": "56"}, {"backbone": "x"}, {"backbone": None}):
        with pytest.raises(ValueError, match="`"):
            ModelSpec.from_dict(good | change, known)


@pytest.mark.parametrize(
    ("write", "setting", "message"),
    [
        (write_transformer, {"use_swiglu_ffn": True}, "another activation"),
        (write_resnet, {"downsample_in_bottleneck": True}, "strides in other places"),
        (write_resnet, {"stem_type": "deep"}, "not understood: stem_type"),
    ],
)
def test_a_setting_that_would_not_be_followed_is_refused(tmp_path, write, setting, message):
    backbone = backbones.load(write(tmp_path))
    with pytest.raises(ValueError, match=message):
        backbone.refuse_unknown(backbone.config | setting)


def test_attention_is_counted(tmp_path):
    model = build_prefix(Prefix(backbones.load(write_transformer(tmp_path)), 28, 1, "map"))
    patches, projections, scores, perceptron = 4 * 588 * 16, 4 * 5 * 16**2, 2 * 5 * 5 * 16, 5 * 2 * 16 * 32
    assert cost.multiply_adds(model) == patches + projections + scores + perceptron


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "features", "expected"),
    [  # from transformers and timm in PyTorch, on the same pixels
        ("facebook/dinov2-small", [0, 1, 2, 3], [-1.3287, 1.3991, -0.7884, -0.9669]),
        ("timm/resnet18.a1_in1k", [473, 133, 170, 73], [3.74264, 3.62513, 3.03014, 2.78252]),
        (
            "timm/mobilenetv4_conv_small.e2400_r224_in1k",
            [346, 610, 295, 875],
            [1.10928, 0.92854, 0.83149, 0.76253],
        ),
        ("timm/mobilenetv3_large_100.ra_in1k", [657, 190, 176, 770], [5.10009, 3.89495, 3.89317, 3.28116]),
        ("timm/efficientnet_b0.ra_in1k", [638, 1164, 861, 34], [3.07, 3.00751, 3.00062, 2.94857]),
    ],
)
def test_the_real_networks_compute_what_their_authors_code_does(name, features, expected):
    network, (rows, columns) = hub.fetch("pretrained", name), np.indices((112, 112))
    image = (np.stack([2 * columns, 2 * rows, rows * columns // 8], -1) % 256).astype(np.uint8)
    model = build_prefix(prefix := ModelSpec.probe(network, 112).prefix)
    np.testing.assert_allclose(
        model(image[None]).numpy()[0, features], expected, atol=1e-4 if "timm" in name else 1e-3
    )
    assert prefix.multiply_adds == pytest.approx(cost.multiply_adds(model), rel=0.3)
    assert hub.license_of(network) == "apache-2.0"
