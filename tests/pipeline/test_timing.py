import re
import types

import pytest

from components.core.errors import InputError
from components.core.stage import Forecast
from pipeline.engine import timing
from pipeline.engine.timing import Clock

FORECASTS = {"search": Forecast(200, 0, claim=0.5), "retrain": Forecast(400, 50), "export": Forecast(20)}


@pytest.fixture(autouse=True)
def now(monkeypatch):
    monkeypatch.setattr(timing, "time", types.SimpleNamespace(monotonic=lambda: 10))


@pytest.mark.parametrize("minutes", [1.5, 5, 60])
def test_the_shares_fill_the_time_and_each_stage_has_its_least(minutes):
    clock = Clock(minutes, started=0)
    shares = {name: clock.allowance(name, FORECASTS).deadline - 10 for name in FORECASTS}
    assert 0.9 * 60 * minutes < 10 + sum(shares.values()) <= 60 * minutes
    assert all(shares[name] >= each.least for name, each in FORECASTS.items())
    assert shares["export"] == 20


def test_a_rehearsal_passes_unused_time_on_and_lengthens_what_can_use_it():
    forecasts = {"teach": Forecast(200, 20, claim=20), "retrain": Forecast(600, 100, more=4200)}
    for minutes, retraining, change in ((10, 388, "cut"), (20, 976, "lengthened"), (120, 4800, "lengthened")):
        taken = timing.rehearsed(minutes, 0, forecasts)
        assert taken["teach"] == forecasts["teach"]
        assert taken["retrain"].usual == pytest.approx(retraining)
        assert taken["retrain"].note.startswith(change)


def test_too_short_a_limit_names_one_that_is_accepted(capsys):
    with pytest.raises(InputError, match="too short") as refusal:
        Clock(1, started=0).announce(FORECASTS)
    Clock(float(re.findall(r"--max_minutes=([\d.]*\d)", str(refusal.value))[-1]), started=0).announce(
        FORECASTS
    )
    assert "Expected time: up to" in capsys.readouterr().err


def test_a_run_without_a_limit_says_what_it_expects(capsys):
    Clock(None, started=0).announce(FORECASTS)
    assert "Expected time: about 10" in capsys.readouterr().err


def test_with_nothing_to_do_no_limit_is_too_short_and_no_time_is_expected(capsys):
    for minutes in (0.1, 20):
        Clock(minutes, started=0).announce({})
    assert not capsys.readouterr().err
