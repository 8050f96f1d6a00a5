import signal
import tempfile

import huggingface_hub.constants
import pytest

from components.core import runtime
from components.core.shared_options import RuntimeOptions

_SCRATCH = tempfile.TemporaryDirectory()

# Before any test imports TensorFlow, so that tests get the kernels that a run does.
runtime.start_tensorflow(RuntimeOptions())

# A shell's background job inherits an ignored SIGINT, and some tests interrupt a run with it.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Only slow tests reach the hub or its cache, and no test leaves a network of its own on the machine."""
    values = {"HF_ASSETS_CACHE": f"{_SCRATCH.name}/assets"}
    if not item.get_closest_marker("slow"):
        values |= {"HF_HUB_CACHE": f"{_SCRATCH.name}/hub", "HF_HUB_OFFLINE": "1"}
    with pytest.MonkeyPatch.context() as patch:
        for name, value in values.items():
            patch.setenv(name, value)
            patch.setattr(huggingface_hub.constants, name, value)
        patch.setattr("huggingface_hub.utils._cache_assets.HF_ASSETS_CACHE", values["HF_ASSETS_CACHE"])
        return (yield)
