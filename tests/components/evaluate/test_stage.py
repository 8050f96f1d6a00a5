import numpy as np
import pytest

from components.core.errors import RunError
from components.core.files import read_json
from components.evaluate import STAGE
from tests.components import release
from tests.components.release import COLORS, TARGET, clean, make_run, rows


def metrics_of(root, **data):
    return read_json(make_run(root, **data) / "evaluate/metrics.json")


def test_figures_follow_names_not_positions(tmp_path, monkeypatch):
    monkeypatch.setattr("components.evaluate.passes._PIXELS_A_BATCH", 1)
    metrics = metrics_of(tmp_path)
    target = metrics["target"]
    assert (metrics["parameters"], metrics["multiply_adds"]) == (21, 64 * 9 + 9)
    assert (metrics["source"]["accuracy"], target["accuracy"], target["count"]) == (1, 15 / 18, 18)
    assert metrics["validation"]["target"]["accuracy"] == 6 / 8
    assert target["confusion"] == {
        "red": {"red": 5, "green": 2},
        "green": {"green": 5},
        "blue": {"blue": 5, "red": 1},
    }
    red = target["per_class"]["red"]
    assert (red["count"], red["recall"], red["precision"]) == (7, 5 / 7, 5 / 6)
    assert [(each["path"], each["label"], each["predicted"]) for each in target["mistakes"]] == [
        ("target/31.png", "blue", "red"),
        ("target/30.png", "red", "green"),
        ("target/29.png", "red", "green"),
    ]


def test_hidden_labels_are_scored_but_kept_from_gates(tmp_path):
    metrics = metrics_of(tmp_path, target=release.hidden(TARGET))
    validation = metrics["validation"]["target"]
    assert (metrics["target"]["accuracy"], validation["accuracy"]) == (15 / 18, 6 / 8)
    assert (validation["usable"]["accuracy"], validation["usable"]["count"]) == (None, 0)


@pytest.mark.parametrize(
    "target",
    [release.unlabeled(TARGET), clean("train"), rows("train", 3, 0) + rows("test", 3, 0, 4)],
    ids=["no labels", "empty splits", "other classes"],
)
def test_no_accuracy_is_invented(target, tmp_path):
    score = metrics_of(tmp_path, target=target, classes=(*COLORS, "pink"))["target"]
    assert (score["accuracy"], score["interval"], score["count"]) == (None, None, 0)
    assert not (score["confusion"] or score["per_class"] or score["mistakes"])
    assert sum(score["predicted"].values()) == score["images"]


def test_a_class_that_the_head_lacks_counts_as_mistakes_and_no_label_does_not_count(tmp_path):
    target = clean("train") + clean("test") + rows("test", 3, 0, 2) + rows("test", None, 0, 5)
    score = metrics_of(tmp_path, target=target, classes=(*COLORS, "pink"))["target"]
    assert (score["accuracy"], score["outside_head"], score["images"]) == (6 / 8, 2, 13)
    assert score["confusion"]["pink"] == {"red": 2}
    assert "2 of the target's 8" in read_json(tmp_path / "evaluate/summary.json")["warnings"][0]


def test_outputs_that_are_not_finite_stop_the_stage(tmp_path):
    make_run(tmp_path)
    model = release.color_network((0, 1, 2))
    model.weights[-1].assign(np.full(3, np.nan))
    model.save(tmp_path / "retrain/model.keras")
    with pytest.raises(RunError, match="not finite"):
        release.run_stage(STAGE, tmp_path)
