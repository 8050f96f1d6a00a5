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
    assert (one[0]["verdict"], one[0]["estimate"], one[1]["fitted_to"]) == ("check", None, None)


def test_test_labels_reach_the_verdict_but_not_the_model(tmp_path):
    right, wrong = (
        assessed(tmp_path / str(index), target=target)
        for index, target in enumerate((PLENTY, relabeled(PLENTY, 2)))
    )
    assert (right[0]["verdict"], wrong[0]["verdict"]) == ("ship", "do_not_ship")
    assert right[1:] == wrong[1:] and (right[1]["fitted_to"], right[1]["labels"]) == ("labels", 60)


def test_a_model_that_has_not_learned_the_source_is_not_to_be_shipped(tmp_path):
    source = PLENTY + rows("test", 0, 1, 90)
    found, *_ = assessed(tmp_path, source=source, target=release.unlabeled(PLENTY))
    assert found["verdict"] == "do_not_ship" and "not even learned" in found["reasons"][0]


@pytest.mark.parametrize(
    ("stage", "key", "target", "verdict"),
    [("retrain", "warnings", release.hidden(PLENTY), "check"), ("ingest", "doubts", PLENTY, "check")],
)
def test_a_stages_warning_is_quoted_and_is_part_of_the_recipe(tmp_path, stage, key, target, verdict):
    make_run(tmp_path, target=target)
    part = STAGE.reads[stage] if stage == "ingest" else lambda folder, _: read_json(folder / "summary.json")
    before, summary = part(tmp_path / stage, {}), tmp_path / stage / "summary.json"
    write_json(summary, read_json(summary) | {key: ["Something is odd."]})
    found = read_json(release.run_stage(STAGE, tmp_path) / "verdict.json")
    assert found["verdict"] == verdict and any("Something is odd." in reason for reason in found["reasons"])
    assert part(tmp_path / stage, {}) != before


@pytest.mark.parametrize(("agreement", "warned"), [(0.9, ""), (0.5, "disagree on 50%")])
def test_teachers_at_odds_are_warned_of(tmp_path, agreement, warned):
    make_run(tmp_path, target=release.hidden(PLENTY))
    (teach := tmp_path / "teach").mkdir()
    summary = {"used": True, "classes": COLORS, "committee": {}, "signs": {"agreement": agreement}}
    write_json(teach / "summary.json", summary)
    np.save(teach / "soft_labels.npy", np.eye(3)[[row[1] for row in PLENTY]])
    _, *reasons = read_json(release.run_stage(STAGE, tmp_path) / "verdict.json")["reasons"]
    assert [warned in reason for reason in reasons] == [True] * bool(warned)
