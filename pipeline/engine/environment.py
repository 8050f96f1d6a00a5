"""What a result may depend on beyond options and data. It is recorded, never hashed."""

import contextlib
import functools
import os
import platform
from collections.abc import Mapping
from importlib import metadata
from typing import Any

import pipeline
from components.core import cluster, runtime
from components.core.shared_options import RuntimeOptions
from export import latency
from pipeline.engine import devices

_LIBRARIES = (
    "tensorflow",
    "keras",
    "keras-tuner",
    "tensorflow-datasets",
    "numpy",
    "pillow",
    "scikit-learn",
    "tf2onnx",
    "onnx",
    "onnxruntime",
)


def describe(options: RuntimeOptions) -> dict[str, Any]:
    gpus = devices.gpus()
    return {
        "versions": _versions(),
        "system": f"{platform.system()} {platform.machine()}",
        "cpu": latency.cpu_name(),
        "threads": runtime.thread_count(options),
        "onednn": os.environ.get("TF_ENABLE_ONEDNN_OPTS"),
        "gpus": len(gpus),
        "gpu_names": gpus,
        "deterministic": options.deterministic,
        "cpu_replicas": options.cpu_replicas,
        "workers": cluster.current().size,
    }


def differences(old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    """For example `["keras was 3.15.0, now 3.16.0", "threads was 2, now 8"]`."""
    old, new = ({**each.get("versions", {}), **each, "versions": None} for each in (old, new))
    return [f"{key} was {old[key]}, now {new[key]}" for key in old if key in new and old[key] != new[key]]


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"adaptnas": pipeline.__version__, "python": platform.python_version()}
    for name in _LIBRARIES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            versions[name] = metadata.version(name)
    return versions
