"""Says what a run trains on, and notices a GPU that TensorFlow cannot use."""

import functools
import os
import platform
import subprocess
import sys

from components.core import runtime
from components.core.console import say, warn
from components.core.shared_options import RuntimeOptions
from export import latency


def gpus() -> list[str]:
    """Those that TensorFlow uses; none before it is loaded."""
    if not (tf := sys.modules.get("tensorflow")):
        return []
    details = map(tf.config.experimental.get_device_details, tf.config.list_physical_devices("GPU"))
    return [each.get("device_name", "GPU") for each in details]


@functools.cache
def start(options: RuntimeOptions) -> None:
    runtime.start_tensorflow(options)
    used, cpu = gpus(), f"{latency.cpu_name()}, threads: {runtime.thread_count(options)}"
    say(f"Devices: {', '.join(used) or 'no GPU'}; {cpu}")
    if not used and (warning := unused_gpu()):
        warn(warning)


def installed_gpu() -> str | None:
    """The name of the first that the driver knows, unless the user has hidden them."""
    if os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1"):
        return None
    try:
        command = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        names = subprocess.run(command, capture_output=True, text=True, timeout=10, check=True).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    return names.strip().partition("\n")[0] or None


def unused_gpu() -> str | None:
    if not (name := installed_gpu()):
        return None
    cure = "Install the CUDA libraries with `pip install 'tensorflow[and-cuda]'`, or update the driver"
    if sys.platform == "win32":
        cure = "TensorFlow has no GPU support on Windows itself: run under WSL2"
    elif platform.machine() != "x86_64":
        cure = "TensorFlow's wheels for ARM have no GPU support: use NVIDIA's build of it, or its container"
    return (
        f"This machine has a GPU ({name}) that TensorFlow cannot use, so the "
        f"run trains on the CPU. {cure}. CUDA_VISIBLE_DEVICES=-1 silences this."
    )
