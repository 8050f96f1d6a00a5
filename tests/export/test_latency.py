import itertools

import pytest

from export import inference, latency


@pytest.fixture
def timed(monkeypatch):
    """Measures a model of 100 ms beside a yardstick of 1 ms, on a clock that only they move."""

    def measure(model_factors, yardstick_factor=1.0, **options):
        now, factors = [0.0], itertools.cycle(model_factors)

        def spend(seconds):
            now[0] += seconds

        class Model:
            image_shape = (1, 1, 3)

            def __init__(self, path, threads):
                pass

            def __call__(self, image):
                spend(0.1 * next(factors))

        monkeypatch.setattr(inference, "Classifier", Model)
        monkeypatch.setattr(latency, "_yardstick", lambda: lambda: spend(0.001 * yardstick_factor))
        monkeypatch.setattr(latency, "_clock", lambda: now[0])
        return latency.measure_latency("model.onnx", **options)

    return measure


def test_median_and_95th_percentile_of_known_times(timed):
    measured = timed([1] * 9 + [5], threads=2)
    assert (measured.median_ms, measured.p95_ms, measured.yardstick_ms) == pytest.approx((100, 500, 1))
    assert measured.threads == 2 and measured.cpu


def test_busy_spells_add_nothing(timed):
    assert timed([1, 1, 2, 2, 2]).median_ms == pytest.approx(100)


def test_a_load_that_never_lets_up_is_corrected_by_an_earlier_yardstick(timed):
    assert timed([1.5], 2.0).median_ms == pytest.approx(150)
    assert timed([1.5], 2.0, yardstick_ms=1.0).median_ms == pytest.approx(100, rel=0.02)
