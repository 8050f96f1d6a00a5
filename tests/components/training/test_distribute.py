import re

import numpy as np
import pytest

from tests.pipeline.real import TINY, finish, start, write_domains

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("form", ["tuned", "compiled"])
def test_two_devices_give_one_devices_update(tmp_path, form):
    finish(start(tmp_path / "results.npz", form, module="tests.components.training.two_devices"))
    with np.load(tmp_path / "results.npz") as results:
        for task in ("search", "sgd", "muon", "tuned"):
            one, two = results[f"{task}/one/move"], results[f"{task}/two/move"]
            assert np.linalg.norm(one - two) < 1e-3 * np.linalg.norm(one)
            np.testing.assert_allclose(
                results[f"{task}/two/metrics"], results[f"{task}/one/metrics"], rtol=1e-4
            )
            assert set(results[f"{task}/two/copies"]) == {2}


@pytest.mark.parametrize("precision", ["float16", "bfloat16"])
def test_a_run_on_two_devices_in_mixed_precision_ends_in_a_verified_export(tmp_path, precision):
    flags = ["--cpu_replicas=2", f"--mixed_precision={precision}", f"--workdir={tmp_path / 'run'}"]
    assert re.search(r"Target accuracy +100\.0%", finish(start(*TINY, *write_domains(tmp_path), *flags)))
