"""Runs the files in export folders in another runtime: `runtimes.py onnxruntime|opencv|litert FOLDER ...`."""

import sys
from pathlib import Path

import numpy as np


def onnxruntime(path: Path, images: np.ndarray) -> np.ndarray:
    import onnxruntime

    return onnxruntime.InferenceSession(str(path)).run(None, {"images": images})[0]


def opencv(path: Path, images: np.ndarray) -> np.ndarray:
    import cv2

    network, found = cv2.dnn.readNetFromONNX(str(path)), []
    for image in images:
        network.setInput(image[None])
        found.append(network.forward().ravel().copy())
    return np.array(found)


def litert(path: Path, images: np.ndarray) -> np.ndarray:
    from ai_edge_litert.interpreter import Interpreter

    serve = Interpreter(str(path)).get_signature_runner()
    return np.concatenate([serve(images=image[None])["probabilities"] for image in images])


run = {each.__name__: each for each in (onnxruntime, opencv, litert)}[sys.argv[1]]
for folder in map(Path, sys.argv[2:]):
    reference = np.load(folder / "reference.npz")
    for name in ["model.tflite"] if run is litert else ["model.onnx", "model.int8.onnx"]:
        gap = np.abs(run(folder / name, reference["images"]) - reference["probabilities"]).max()
        print(f"{run.__name__}: {folder.name}/{name} differs by {gap:.1g}")
        if not gap < (0.05 if "int8" in name else 1e-4):
            sys.exit("That is too much.")
