import numpy as np
import pytest
from components.selection.trials import without_guesses

from components.core.files import write_json
from components.data.store import DOMAINS, NO_LABEL
from components.data.teacher import SOFT_LABELS, Teacher
from components.labeling import labeling
from components.labeling.task import Task
from components.selection.judge import ENSEMBLE, LABELS, TEACHER, Judge
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from tests.components.domains import dataset, stripes


def blind_teacher(data):
    """Its embeddings are noise, so it knows of an image only what a label has told it."""
    (folder := data.folder / "teach").mkdir()
    write_json(
        folder / "summary.json",
        {"classes": data.classes, "committee": {"pretrained": {"size": 8, "depth": 1}}},
    )
    for seed, domain in enumerate(DOMAINS):
        noise = np.random.default_rng(seed).normal(size=(len(data.everything(domain)), 32))
        np.save(folder / f"{domain}_embeddings.npy", noise)
    labeling.write(folder / SOFT_LABELS, Task.of(data, Teacher(folder)))
    return Teacher(folder)


def judge_of(folder, labeled, taught=False, turns=1, count=300, **options):
    data = dataset(folder, target=stripes(count, seed=1), labeled=labeled)
    problem = RetrainProblem.make(
        RetrainOptions(cells=2, **options), data, blind_teacher(data) if taught else None
    )
    return Judge.make(without_guesses(problem), data, folder, turns), data


@pytest.mark.parametrize(
    ("labeled", "taught", "name"),
    [
        (None, False, LABELS),
        (100, False, LABELS),
        (100, True, LABELS),
        (20, True, TEACHER),
        (20, False, ENSEMBLE),
        (0, False, ENSEMBLE),
    ],
)
@pytest.mark.parametrize("turns", [1, 4])
def test_the_target_judges_and_no_trial_learns_from_an_image_that_judges_it(
    tmp_path, labeled, taught, name, turns
):
    judge, data = judge_of(tmp_path, labeled, taught, turns)
    assert judge.name == name
    assert (judge.truth == NO_LABEL).any() == (name == ENSEMBLE)
    for fold in judge.folds:
        assert fold.images.domain == "target"
        for others in filter(None, (fold.problem.target, fold.problem.train, data.subset("target", "test"))):
            assert not set(others.rows) & set(fold.images.rows)
        assert bool(fold.problem.labels["target"]) == (labeled != 0)


def test_few_labels_all_judge_in_turns_and_many_need_one(tmp_path):
    few, data = judge_of(tmp_path / "few", 100, turns=4)
    known = data.subset("target", "train").labeled + data.subset("target", "validation").labeled
    assert sorted(row for fold in few.folds for row in fold.images.rows) == sorted(known.rows)
    assert len(judge_of(tmp_path / "many", None, turns=4, count=1000)[0].folds) == 1


def test_a_judging_label_does_not_reach_a_trial_through_the_teacher(tmp_path):
    judge, data = judge_of(tmp_path, 200, taught=True)
    (fold,), train = judge.folds, data.subset("target", "train")
    held = fold.images[np.isin(fold.images.rows, train.rows)]
    stored, own = (
        x.soft_labels(held.rows, data.classes).argmax(1)
        for x in (Teacher(tmp_path / "teach"), fold.problem.teacher)
    )
    assert (stored == held.labels).all()
    assert (own == held.labels).mean() < 0.7


def test_a_model_of_the_source_alone_is_judged_on_the_target(tmp_path):
    judge, _ = judge_of(tmp_path, None, adaptation="none")
    assert (judge.name, judge.folds[0].images.domain, judge.folds[0].problem.target) == (
        LABELS,
        "target",
        None,
    )


def test_without_labels_the_candidate_that_strays_from_the_others_loses():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    said = [
        np.where(rng.random(300) < wrong, rng.integers(3, size=300), truth) for wrong in (0.6, 0.05, 0.2, 0.3)
    ]
    marks = Judge(ENSEMBLE, (), np.full(300, NO_LABEL)).marks(
        [0.05 + 0.85 * np.eye(3)[each] for each in said]
    )
    assert np.argsort([each.loss.mean() for each in marks]).tolist() == [1, 2, 3, 0]
