from components.training import forecasts
from components.training.search_options import SearchOptions
from pipeline.presets import PRESETS


def test_an_iteration_of_the_papers_search_is_foreseen_within_a_factor_of_two():
    """It was measured at 3.8 s, on a core where `Speed.training` was 1.7."""
    sizes = {name: PRESETS["digits"][f"search_{name}"] for name in ("cells", "channels", "batch_size")}
    step = forecasts.search_step(SearchOptions(**sizes), 32, "classes")
    assert 0.5 < 1.7 * step / 3.8 < 2
    assert 3 < forecasts.search_step(SearchOptions(**sizes), 32, "rot4") / step <= 4
