import csv
import io
import os
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from components.core.errors import InputError
from components.data.readers import manifests
from components.data.readers.listing import Location
from components.data.tables import delimited

CLEAN = "path,label,split,group\nÄpfel/a.jpg,Äpfel,train,1\nmug/b c.png,mug,test,2\nmug/d.png,,,\n"
ROWS = [
    ("Äpfel/a.jpg", "Äpfel", "train", "1"),
    ("mug/b c.png", "mug", "test", "2"),
    ("mug/d.png", None, None, None),
]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    root = tmp_path_factory.mktemp("manifest")
    for path, *_ in ROWS:
        (root / path).parent.mkdir(exist_ok=True)
        (root / path).touch()

    def read(content):
        (root / "m.csv").write_bytes(content.encode() if isinstance(content, str) else content)
        listing = manifests.read(Location(str(root / "m.csv"), root))
        rows = [(os.path.relpath(e.path, root), e.label, e.split, e.group) for e in listing.entries()]
        assert listing.count == len(rows)
        return rows

    return read


FORMS = {
    "clean": CLEAN,
    "backslashes": CLEAN.replace("/", "\\"),
    "other case in paths": CLEAN.replace("mug/b c.png", "MUG/B c.PNG"),
    "decomposed paths": CLEAN.replace("Äpfel/", unicodedata.normalize("NFD", "Äpfel/")),
    "other column names": CLEAN.replace("path,label,split,group", "File Name,Class,Subset,patient_id"),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "title like a header": "Images\n\n" + CLEAN,
    "comment and repeated header": CLEAN.replace("mug/d", "# more\npath,label,split,group\nmug/d"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "index column": "".join(f"{i or 'id'},{line}\n" for i, line in enumerate(CLEAN.splitlines())),
    "short row": CLEAN.replace(",,,", ""),
    "missing values from R": CLEAN.replace(",,,", ",NA,NA,NA"),
    "capital splits": CLEAN.replace("train", "Training").replace("test", "TEST"),
    "spaces around quotes": CLEAN.replace(",mug,", ' , "mug" ,'),
}


@pytest.mark.parametrize("content", FORMS.values(), ids=FORMS)
def test_forms_give_the_clean_result(read, content):
    assert read(content) == ROWS


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(
    labels=st.lists(st.text("abÄé€1 ,;|\"'=#", max_size=6), min_size=3, max_size=3),
    order=st.permutations(range(4)),
    delimiter=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n", "\r"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    above=st.lists(st.sampled_from([[], ["Photos, May; final"], ["Label", "", "", ""]]), max_size=3),
    blank=st.sampled_from([[], [""] * 4]),
    space=st.sampled_from(["", " ", "\N{NO-BREAK SPACE}"]),
)
def test_any_way_of_saving_reads_back(
    read, labels, order, delimiter, encoding, newline, quoting, above, blank, space
):
    rows = [
        (path, label.strip() or None, *rest) for (path, _, *rest), label in zip(ROWS, labels, strict=True)
    ]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerows(above)
    for row in [("path", "label", "split", "group"), *rows]:
        writer.writerows([[f"{space}{row[at] or ''}{space}" for at in order], blank])
    assert read(text.getvalue().encode(encoding)) == rows


def test_plain_lists_need_no_header(read):
    assert read("mug/d.png;mug\n") == read("mug\tmug/d.png\n") == [("mug/d.png", "mug", None, None)]
    assert read("mug/d.png\n") == read("path\nmug/d.png\n") == [("mug/d.png", None, None, None)]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no column of image paths"),
        ("where,label\nhere,x\n", "no column of image paths.*--manifest_path_column"),
        ("path,breed,coat\na.jpg,x,y\n", "'coat' is known as the label.*--manifest_label_column"),
        ("path,caption\n" + "".join(f"{n}.jpg,text {n}\n" for n in range(9)), "'caption' is known as"),
        ("mug/d.png 1 0 1\n", "no header"),
        ("path,label\nnone.jpg,x\n", "no such file as 'none.jpg'"),
        ("path,class,category\na.jpg,x,y\n", "'class' and 'category' could each be the label"),
        ("a.jpg,x,y\n", "no header"),
        ("title\npath,label\na.jpg,x,y\n", "line 3 has 3 cells"),
        ('path,label\na.jpg,"x\nb.jpg,y\nc.jpg,z', "line 2 .* quotation marks"),
        ("path,label\n,x\n", "line 2 has no path"),
        ("path,label,split\na.jpg,x,spare\n", "line 2 has the split 'spare'"),
        (b"PK\x03\x04\x14\0\0\0\x08", "Save it as CSV"),
        (b"path,label\na.jpg,\x81\n", "not text in"),
    ],
)
def test_doubts_are_refused_with_their_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_size_limit(read, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_BYTES", 10)
    with pytest.raises(InputError, match="larger than the limit"):
        read(CLEAN)


@pytest.mark.parametrize(
    ("label", "encoding", "garbled"),
    [
        ("кошка", "cp1251", "êîøêà"),
        ("狗", "gbk", "¹·"),
        ("ねこ", "shift_jis", "‚Ë‚±"),
        ("café", "cp1252", "café"),
    ],
)
def test_a_file_that_is_not_unicode_warns_until_its_encoding_is_named(tmp_path, label, encoding, garbled):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "m.csv").write_bytes(
        f"path,label\na.jpg,{label}\nb.jpg,x{label}y{label}\nc.jpg,dog\n".encode(encoding)
    )
    guessed = manifests.read(Location(str(tmp_path / "m.csv"), tmp_path))
    (warning,) = guessed.warnings
    assert garbled in warning
    assert "--manifest_encoding" in warning
    named = manifests.read(Location(str(tmp_path / "m.csv"), tmp_path, encoding=encoding))
    assert (label in named.labels, named.warnings) == (True, ())
    with pytest.raises(InputError, match="not text in ascii"):
        manifests.read(Location(str(tmp_path / "m.csv"), tmp_path, encoding="ascii"))


@pytest.mark.parametrize("encoding", ["cp1251", "utf-8-sig", "utf-16"])
def test_only_a_byte_order_mark_overrules_a_named_encoding(tmp_path, encoding):
    (tmp_path / "a.jpg").touch()
    (tmp_path / "m.csv").write_bytes("path,label\na.jpg,кошка\n".encode(encoding))
    assert manifests.read(Location(str(tmp_path / "m.csv"), tmp_path, encoding="cp1251")).labels == {"кошка"}


@pytest.mark.parametrize("padding", ["", "\n"])
def test_bytes_that_windows_1252_lacks_are_not_taken_for_utf_16(read, padding):
    with pytest.raises(InputError, match="--manifest_encoding"):
        read(f"path,label\na.jpg,ケーキ\n{padding}".encode("shift_jis"))


def test_a_named_encoding_holds_for_bytes_that_are_valid_utf_8_too(tmp_path):
    (tmp_path / "m.csv").write_bytes("path,label\na.jpg,猫\nb.jpg,路\n".encode("gbk"))
    for name in ("a.jpg", "b.jpg"):
        (tmp_path / name).touch()
    assert manifests.read(Location(str(tmp_path / "m.csv"), tmp_path, encoding="gbk")).labels == {"猫", "路"}
