import re
from pathlib import Path

import models

PAGE = (Path(__file__).parents[2] / "docs/python.md").read_text("utf-8").partition("## The networks")[2]


def test_the_snippets_run():
    names = {}
    for snippet in re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL):
        exec(snippet, names)
    assert names["history"].history["accuracy"][-1] > 0.3
    assert names["logits"].shape == (16, 10)


def test_the_page_lists_the_public_names():
    assert sorted(re.findall(r"^\| `(\w+)` \|", PAGE, re.MULTILINE)) == sorted(models.__all__)
