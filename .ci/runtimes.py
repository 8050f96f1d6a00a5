"""Runs exported files in another runtime: `runtimes.py onnxruntime|opencv|litert FILE,FILE FOLDER ...`."""

import sys
from pathlib import Path

import numpy as np


def onnxruntime(path: Path, images: np.ndarray) -> list[np.ndarray]:
    import onnxruntime

    return onnxruntime.InferenceSession(str(path)).run(None, {"images": images})


def opencv(path: Path, images: np.ndarray) -> list[np.ndarray]:
    import cv2

    network, found = cv2.dnn.readNetFromONNX(str(path)), []
    for image in images:
        network.setInput(image[None])
        found.append([each.ravel().copy() for each in network.forward(["probabilities", "label"])])
    return [np.array(each) for each in zip(*found, strict=True)]


def litert(path: Path, images: np.ndarray) -> list[np.ndarray]:
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(str(path))
    if interpreter.get_output_details()[0]["dtype"] != np.float32:
        sys.exit("The probabilities are not the first output.")
    found = [interpreter.get_signature_runner()(images=image[None]) for image in images]
    return [np.concatenate([each[name] for each in found]) for name in ("probabilities", "label")]


run = {each.__name__: each for each in (onnxruntime, opencv, litert)}[sys.argv[1]]
for folder in map(Path, sys.argv[3:]):
    reference = np.load(folder / "reference.npz")
    for name in sys.argv[2].split(","):
        probabilities, labels = run(folder / name, reference["images"])
        gap = np.abs(probabilities - reference["probabilities"]).max()
        print(f"{run.__name__}: {folder.name}/{name} differs by {gap:.1g}, and gives {labels.ravel()}")
        if not gap < (0.05 if "int8" in name else 1e-4) or (labels.ravel() != reference["label"]).any():
            sys.exit("That is too much.")
