import numpy as np
import pytest

from components.core.files import write_json
from components.data.store import DOMAINS, NO_LABEL
from components.data.teacher import SOFT_LABELS, Teacher
from components.labeling import labeling
from components.labeling.task import Task
from components.selection.judge import ENSEMBLE, LABELS, TEACHER, Judge
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from components.tune.trials import without_guesses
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


def judge_of(folder, labeled, taught=False, count=300, **options):
    data = dataset(folder, target=stripes(count, seed=1), labeled=labeled)
    problem = RetrainProblem.make(
        RetrainOptions(cells=2, **options), data, blind_teacher(data) if taught else None
    )
    return Judge.make(without_guesses(problem), data, folder), data


@pytest.mark.parametrize(
    ("labeled", "taught", "name"),
    [
        (None, False, LABELS),
        (100, False, LABELS),
        (None, True, LABELS),
        (100, True, TEACHER),
        (20, True, TEACHER),
        (20, False, ENSEMBLE),
        (0, False, ENSEMBLE),
    ],
)
def test_the_target_judges_and_no_trial_learns_from_an_image_that_judges_it(tmp_path, labeled, taught, name):
    judge, data = judge_of(tmp_path, labeled, taught)
    assert (judge.name, judge.images.domain) == (name, "target")
    assert (judge.truth == NO_LABEL).any() == (name == ENSEMBLE)
    for others in filter(None, (judge.problem.target, judge.problem.train, data.subset("target", "test"))):
        assert not set(others.rows) & set(judge.images.rows)
    assert bool(judge.problem.labels["target"]) == (labeled != 0)


def test_a_judging_label_does_not_reach_a_trial_through_the_teacher(tmp_path):
    judge, data = judge_of(tmp_path, None, taught=True)
    held = judge.images[np.isin(judge.images.rows, data.subset("target", "train").rows)]
    stored, own = (
        x.soft_labels(held.rows, data.classes).argmax(1)
        for x in (Teacher(tmp_path / "teach"), judge.problem.teacher)
    )
    assert (stored == held.labels).all()
    assert (own == held.labels).mean() < 0.7


def test_a_model_of_the_source_alone_is_judged_on_the_target(tmp_path):
    judge, _ = judge_of(tmp_path, None, adaptation="none")
    assert (judge.name, judge.images.domain, judge.problem.target) == (LABELS, "target", None)


def test_without_labels_the_candidate_that_strays_from_the_others_loses():
    rng, truth = np.random.default_rng(0), np.arange(300) % 3
    said = [
        np.where(rng.random(300) < wrong, rng.integers(3, size=300), truth) for wrong in (0.6, 0.05, 0.2, 0.3)
    ]
    marks = Judge(ENSEMBLE, None, None, np.full(300, NO_LABEL)).marks(
        [0.05 + 0.85 * np.eye(3)[each] for each in said]
    )
    assert np.argsort([each.loss for each in marks]).tolist() == [1, 2, 3, 0]
