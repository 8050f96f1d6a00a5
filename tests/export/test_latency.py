import itertools
from types import SimpleNamespace

import pytest

from export import latency, write_onnx
from tests.export.classifiers import classifier


def test_median_and_95th_percentile_of_known_times(tmp_path, monkeypatch):
    write_onnx(classifier(), tmp_path / "m.onnx")
    clock = itertools.accumulate(itertools.cycle([0.1] * 9 + [0.5]))
    monkeypatch.setattr(latency, "time", SimpleNamespace(perf_counter=clock.__next__))
    measured = latency.measure_latency(tmp_path / "m.onnx", threads=2)
    assert (measured.median_ms, measured.p95_ms) == pytest.approx((100, 500))
    assert measured.threads == 2 and measured.cpu
