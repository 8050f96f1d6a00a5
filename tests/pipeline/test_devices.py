import pytest

from pipeline import run
from pipeline.engine import devices
from tests.pipeline.real import write_domains


@pytest.fixture
def smi(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)

    def install(script):
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "nvidia-smi").chmod(0o755)

    return install


def test_an_idle_gpu_is_named_with_the_cure_unless_it_is_hidden(smi, monkeypatch):
    smi("echo Tesla T4")
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert "and-cuda" not in devices.unused_gpu()
    monkeypatch.setattr("platform.machine", lambda: "x86_64")
    assert all(text in devices.unused_gpu() for text in ("Tesla T4", "tensorflow[and-cuda]"))
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    assert devices.unused_gpu() is None


def test_no_warning_without_a_gpu(smi):
    assert devices.unused_gpu() is None
    smi("echo No devices were found; exit 6")
    assert devices.unused_gpu() is None


def test_the_warning_comes_before_the_data_is_read(smi, tmp_path, capsys):
    smi("echo Tesla T4")
    devices.start.cache_clear()
    assert (
        run.main([*write_domains(tmp_path), "--target_classes=no such", f"--workdir={tmp_path / 'run'}"]) == 2
    )
    said = capsys.readouterr().err
    assert said.index("Tesla T4") < said.index("ingest: running")
