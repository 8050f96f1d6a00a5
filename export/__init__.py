"""Turns any Keras image classifier into verified SavedModel and ONNX files, and runs the ONNX file.

Names load on first use, so running an ONNX file needs no TensorFlow.
"""

import importlib
import os
from typing import Any

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # onnxruntime reads it when it loads

_MODULES = {
    "Classifier": "inference",
    "ParityError": "parity",
    "check_parity": "parity",
    "measure_latency": "latency",
    "write_int8": "quantize",
    "write_onnx": "onnx_model",
    "write_saved_model": "saved_model",
    "write_tflite": "lite",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
