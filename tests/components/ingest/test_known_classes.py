import pytest

from components.core.errors import InputError
from tests.components.data.samples import folder, ingest


@pytest.fixture
def domains(tmp_path):
    source = folder(tmp_path / "source", {"cat": 5, "dog, big": 5, "horse": 5})
    return tmp_path / "out", source, folder(tmp_path / "target", {"cat": 5, "horse": 5}, first=100)


def test_the_sources_other_classes_are_left_out_whatever_the_hidden_labels(domains):
    data = ingest(*domains, target_classes='CAT, "dog, big"', target_labels="none")
    assert data.classes_of("source") == ("cat", "dog, big")
    assert (len(data.everything("source")), len(data.everything("target"))) == (10, 10)


@pytest.mark.parametrize(
    ("classes", "labels", "message"),
    [
        ("cat,hors", "none", "Did you mean 'horse'"),
        ("cat", "none", "two or more"),
        ('cat,"dog, big"', "all", "lacks 'horse'"),
    ],
)
def test_a_list_that_cannot_be_right_is_refused(domains, classes, labels, message):
    with pytest.raises(InputError, match=message):
        ingest(*domains, target_classes=classes, target_labels=labels)
