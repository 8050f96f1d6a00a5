"""Exports one small network of each kind into a folder, with the answers that `runtimes.py` must get."""

import sys
import tempfile
from pathlib import Path

import keras
import numpy as np
from models.network import on_stem
from models.pretrained.network import Pretrained, Stem

import export
from models import PUBLISHED, NetworkSpec, build_network
from tests.models.pretrained import write_resnet, write_transformer


def write(model: keras.Model, folder: Path) -> None:
    folder.mkdir(parents=True)
    images = np.random.default_rng(0).integers(256, size=(4, *model.input_shape[1:]), dtype=np.uint8)
    export.write_onnx(model, folder / "model.onnx")
    export.write_int8(folder / "model.onnx", folder / "model.int8.onnx", [images])
    export.write_tflite(model, folder / "model.tflite")
    export.check_parity(model, images, folder / "model.onnx", folder / "model.tflite")
    np.savez(folder / "reference.npz", images=images, probabilities=model(images).numpy())


out, cell = Path(sys.argv[1]), PUBLISHED["darts_v2"]
keras.utils.set_random_seed(0)
write(build_network(cell, NetworkSpec(16, 3, 3, 8, standardize=True)), out / "cells")
with tempfile.TemporaryDirectory() as scratch:
    for name, writer in (("resnet", write_resnet), ("transformer", write_transformer)):
        network = Pretrained(Path(writer(Path(scratch, name))), name)
        stem = Stem(network, network.depth, 56, pooled=True)
        features = stem.model().output_shape[-1]
        write(on_stem(stem, cell, NetworkSpec(1, 3, 0, 8, features=features)), out / name)
