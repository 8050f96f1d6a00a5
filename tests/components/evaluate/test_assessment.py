import numpy as np
import pytest

from components.core.files import read_json, write_json
from components.evaluate import STAGE
from tests.components import release
from tests.components.release import COLORS, clean, make_run, rows

PLENTY = clean("train", 20) + clean("validation", 20) + clean("test", 20)


def relabeled(table, split=None):
    """With wrong labels, in one split or in all."""
    return [(row[0], (row[1] + 1) % 3, *row[2:]) if split in (None, row[0]) else row for row in table]


def assessed(root, **data):
    folder = make_run(root, **data) / "evaluate"
    with np.load(folder / "statistics.npz") as statistics:
        arrays = {name: array.tolist() for name, array in statistics.items()}
    return read_json(folder / "verdict.json"), read_json(folder / "metrics.json")["calibration"], arrays


def test_hidden_labels_change_nothing_but_the_scores(tmp_path):
    one, other, none = (
        assessed(tmp_path / str(index), source=PLENTY, target=target)
        for index, target in enumerate(
            (release.hidden(PLENTY), release.hidden(relabeled(PLENTY)), release.unlabeled(PLENTY))
        )
    )
    assert one == other == none
    assert one[0]["labels"] == 0 and one[1]["fitted_to"] == "estimate"


def test_test_labels_reach_the_verdict_but_not_the_model(tmp_path):
    right, wrong = (
        assessed(tmp_path / str(index), target=target)
        for index, target in enumerate((PLENTY, relabeled(PLENTY, 2)))
    )
    assert (right[0]["verdict"], wrong[0]["verdict"]) == ("ship", "do_not_ship")
    assert right[1:] == wrong[1:] and (right[1]["fitted_to"], right[1]["labels"]) == ("labels", 60)


def test_a_model_that_shows_the_signs_of_a_failed_run_is_not_to_be_shipped(tmp_path):
    """Half right on the source, a class never recognized, and half of all answers one class."""
    mixed_up = [(split, 0, 1, False) for split in range(3)] * 20 + [
        (split, 2, 1, False) for split in range(3)
    ] * 10
    source = mixed_up + [(split, color, color, False) for split in range(3) for color in (1, 1, 2)] * 10
    found, *_ = assessed(tmp_path, source=source, target=release.unlabeled(source))
    assert found["verdict"] == "do_not_ship"
    for sign in (
        "right on 50% of 60",
        "none of the labeled images of 'red'",
        "'green' for 83%",
        "never answers 'red'",
    ):
        assert any(sign in reason for reason in found["reasons"])


@pytest.mark.parametrize(
    ("stage", "key", "verdict"),
    [("retrain", "warnings", "check"), ("ingest", "doubts", "check"), ("search", "warnings", "ship")],
)
def test_a_stages_warning_is_weighed_and_is_part_of_the_recipe(tmp_path, stage, key, verdict):
    make_run(tmp_path, target=PLENTY)
    (tmp_path / "search").mkdir()
    write_json(tmp_path / "search/summary.json", {})
    part = STAGE.reads_only.get(stage, lambda folder, checksums: read_json(folder / "summary.json"))
    before, summary = part(tmp_path / stage, {}), tmp_path / stage / "summary.json"
    write_json(summary, read_json(summary) | {key: ["Something is odd."]})
    found = read_json(release.run_stage(STAGE, tmp_path) / "verdict.json")
    assert found["verdict"] == verdict and any("Something is odd." in reason for reason in found["reasons"])
    assert part(tmp_path / stage, {}) != before


def test_the_estimate_is_null_only_without_a_shared_class(tmp_path):
    other = assessed(tmp_path / "other", target=rows("train", 3, 0, 9), classes=(*COLORS, "pink"))[0]
    assert (other["verdict"], other["estimate"]) == ("check", None)
    tiny = assessed(tmp_path / "tiny", target=rows("train", None, 0))[0]
    assert tiny["verdict"] != "ship" and tiny["estimate"]["high"] - tiny["estimate"]["low"] > 0.5


def test_an_update_is_never_told_to_train_for_longer(tmp_path):
    summary = make_run(tmp_path) / "retrain/summary.json"
    write_json(summary, read_json(summary) | {"first_steps": 70})
    assert read_json(release.run_stage(STAGE, tmp_path) / "verdict.json")["steps"] == 0
