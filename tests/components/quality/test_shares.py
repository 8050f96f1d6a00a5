import numpy as np

from components.quality import shares


def test_shares_come_largest_first_and_name_what_seems_absent():
    found = shares.estimate(np.repeat([0, 1, 2], [6, 193, 1]), "abcd")
    assert list(found["shares"].items()) == [("b", 0.965), ("a", 0.03), ("c", 0.005), ("d", 0)]
    assert found["absent"] == ["c", "d"]


def test_a_handful_of_images_names_no_class_absent():
    assert shares.estimate(np.array([0, 1, 1]), "abcd")["absent"] is None
