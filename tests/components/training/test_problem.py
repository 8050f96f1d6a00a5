import pytest

from components.core.errors import InputError
from components.training.options import RetrainOptions
from components.training.problem import RetrainProblem
from tests.components.domains import dataset

OTHER = {"target_classes": ["cat", "dog"]}


@pytest.mark.parametrize(
    ("data", "options", "expected"),
    [
        ({}, {}, ("both", "self_training", ("0", "1"), 60, 60, False)),
        ({"labeled": 0}, {}, ("both", "anchored", ("0", "1"), 60, 0, True)),
        ({"labeled": 0}, {"survey": 0}, ("both", "self_training", ("0", "1"), 60, 0, True)),
        ({"labeled": 2}, {}, ("both", "anchored", ("0", "1"), 60, 2, True)),
        ({"labeled": 2}, {"adaptation": "none"}, ("source", "none", ("0", "1"), 60, 0, False)),
        ({}, {"on": "source", "adaptation": "dann"}, ("source", "dann", ("0", "1"), 60, 0, True)),
        ({}, {"on": "target"}, ("target", "self_training", ("0", "1"), 0, 60, False)),
        (OTHER, {}, ("target", "self_training", ("cat", "dog"), 0, 60, False)),
        (OTHER, {"on": "both"}, ("both", "self_training", ("0", "1", "cat", "dog"), 60, 60, False)),
        (OTHER | {"labeled": 0}, {}, ("source", "none", ("0", "1"), 60, 0, False)),
        (
            {"target_classes": ["1", "x"], "labeled": 0},
            {},
            ("both", "anchored", ("0", "1"), 60, 0, True),
        ),
    ],
)
def test_what_is_learned_follows_the_labels(tmp_path, data, options, expected):
    problem = RetrainProblem.make(RetrainOptions(**options), dataset(tmp_path, **data))
    assert (
        problem.on,
        problem.adaptation,
        problem.classes,
        *problem.labels.values(),
        problem.adapts,
    ) == expected


@pytest.mark.parametrize(("adaptation", "domain"), [("none", "source"), ("batch_norm", "target")])
def test_batch_norm_takes_the_targets_statistics_only_when_adapting(tmp_path, adaptation, domain):
    problem = RetrainProblem.make(RetrainOptions(adaptation=adaptation), dataset(tmp_path, labeled=0))
    assert (problem.target, problem.train.images.filename.parent.name) == (None, domain)


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ({"labeled": 0}, {"on": "target"}, "needs target labels"),
        (OTHER | {"labeled": 0}, {"on": "both"}, "only --retrain_on=source"),
        (OTHER | {"labeled": 0}, {"adaptation": "dann"}, "none of them"),
        ({}, {"on": "target", "adaptation": "dann"}, "needs both domains"),
        ({"labeled": 1}, {"on": "target"}, "needs two classes"),
        ({}, {"stem": "large"}, "too small.*--image_size"),
        ({}, {"reductions": "1;2"}, "such as 1,2"),
    ],
)
def test_impossible_combinations_are_refused(tmp_path, data, options, message):
    with pytest.raises(InputError, match=message):
        RetrainProblem.make(RetrainOptions(**options), dataset(tmp_path, **data))


def test_steps_replace_epochs_and_the_cap_cuts_them():
    lengths = [RetrainOptions(epochs=3, **more).length(65) for more in ({}, {"steps": 20}, {"max_steps": 7})]
    assert [(length.steps, length.steps_per_epoch) for length in lengths] == [(9, 3), (20, 3), (7, 3)]
