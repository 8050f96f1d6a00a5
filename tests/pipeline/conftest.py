from pathlib import Path

import pytest


@pytest.fixture
def bench(tmp_path, monkeypatch, capfd):
    from tests.pipeline import fakes
    from tests.pipeline.bench import Bench

    fakes.install(monkeypatch)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FAKE_LOG", str(tmp_path / "log"))
    monkeypatch.delenv("TF_CONFIG", raising=False)
    Path("a").write_text("source images")
    Path("b").write_text("target images")
    return Bench(capfd)


@pytest.fixture(scope="session")
def flat_run(tmp_path_factory):
    """A finished run on a flat folder of stripes, to be copied before it is changed."""
    from tests.pipeline.real import FlatRun

    return FlatRun(tmp_path_factory.mktemp("flat"))
