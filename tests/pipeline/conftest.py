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
