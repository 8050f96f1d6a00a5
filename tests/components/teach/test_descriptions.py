import pytest

from components.core.errors import InputError
from components.teach import descriptions


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("delimiter", [",", ";", "\t"])
def test_descriptions_replace_names_and_add_classes(tmp_path, encoding, delimiter):
    rows = [("Description", "Class"), ('"a cracked, dark cell"', "ng"), ("", "7"), ("a café", "new")]
    (file := tmp_path / "words.csv").write_text("\r\n".join(map(delimiter.join, rows)), encoding)
    words = descriptions.read(str(file))
    assert descriptions.without_images(words, ["NG", "7"], ["NG", "7", "New"]) == ["New"]
    assert descriptions.prompts(words, ["NG", "leaf__rust", "New"]) == [
        "a photo of a cracked, dark cell",
        "a photo of leaf rust",
        "a photo of a café",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "No such file"),
        ("name,text\na,b\n", "must name the columns"),
        ("class,description\na,one\nA,two\n", "line 3 describes 'A' a second time"),
        ("class,description\na,dark, cracked\n", "in quotes"),
    ],
)
def test_a_table_in_doubt_is_refused(tmp_path, text, message):
    if text:
        (tmp_path / "words.csv").write_text(text)
    with pytest.raises(InputError, match=f"--class_descriptions=.*{message}"):
        descriptions.read(str(tmp_path / "words.csv"))


def test_punctuation_is_spelled_out_where_it_alone_tells_classes_apart():
    found = descriptions.prompts({}, ["A+", "A-", "A", "t-shirt", "<5", ">5"])
    wanted = ["A plus", "A minus", "A", "t-shirt", "less-than 5", "greater-than 5"]
    assert [x.removeprefix("a photo of ") for x in found] == wanted
