import re

import pytest

from components.report import STAGE
from tests.browser import needs_browser, opened
from tests.components import release

LONG = "a_class_with_a_very_long_name_" * 3


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    root = tmp_path_factory.mktemp("run")
    release.make_export(root, classes=("red", LONG, "<img src=x>"))
    return release.run_stage(STAGE, root) / "index.html"


@needs_browser
@pytest.mark.parametrize("width", [360, 1280])
def test_the_first_screen_has_the_verdict_and_nothing_spills_sideways(report, width):
    with opened(report, width) as page:
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        for part in ("#verdict h2", "#verdict li", "#verdict .command"):
            box = page.locator(part).first.bounding_box()
            assert box["y"] + box["height"] < 800
        assert page.evaluate("document.documentElement.scrollHeight") < 4 * 800
        assert not re.search(
            r"source|teacher|held-out|\btarget\b", page.locator("#verdict ul").first.inner_text()
        )
        page.locator("details").evaluate_all("all => all.forEach(x => x.open = true)")
        widths = page.locator(".group img").evaluate_all("all => all.map(x => x.naturalWidth && x.width)")
        assert len(widths) == 24 and min(widths) >= 60
        spilling = "all => all.filter(x => x.scrollWidth > x.clientWidth + 1).map(x => x.textContent)"
        assert page.locator(".tiles span").evaluate_all(spilling) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        squeezed = (
            "all => all.filter(x => x.clientWidth < 40 && x.innerText.length > 5).map(x => x.innerText)"
        )
        assert page.locator("table:not(.matrix) td").evaluate_all(squeezed) == []
