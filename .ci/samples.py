"""Exports one small network of each kind into a folder, with the answers that `runtimes.py` must get."""

import dataclasses
import sys
import tempfile
from pathlib import Path

import keras
import numpy as np

import export
from export.head import plain_decision
from models import PUBLISHED, NetworkSpec, backbones, build_network
from models.build import build
from models.spec import ModelSpec
from tests.models.pretrained import write_mobilenet, write_resnet, write_transformer


def write(model: keras.Model, folder: Path) -> None:
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(256, size=(4, *model.input_shape[1:]), dtype=np.uint8)
    images[0], plain = 0, plain_decision(model)
    decision = dataclasses.replace(
        plain, weights=np.array([1, 1, 1e4]), axes=plain.axes + 0.01, least_contrast=2
    )
    export.write_onnx(model, folder / "model.onnx", decision=decision)
    export.write_int8(folder / "model.onnx", folder / "model.int8.onnx", [images])
    export.write_tflite(model, folder / "model.tflite", decision)
    export.check_parity(model, images, folder / "model.onnx", folder / "model.tflite", decision=decision)
    labels = export.Classifier(folder / "model.onnx").decide(images)[1]
    np.savez(folder / "reference.npz", images=images, probabilities=model(images).numpy(), label=labels)


out, cell = Path(sys.argv[1]), PUBLISHED["darts_v2"]
keras.utils.set_random_seed(0)
write(build_network(cell, NetworkSpec(16, 3, 3, 8, standardize=True)), out / "cells")
with tempfile.TemporaryDirectory() as scratch:
    for name, writer in {
        "resnet": write_resnet,
        "mobile": write_mobilenet,
        "transformer": write_transformer,
    }.items():
        spec = ModelSpec.probe(backbones.load(writer(Path(scratch, name))), 56)
        write(build(spec, NetworkSpec(56, 3)).randomized(), out / name)
