"""The manual's links, and its coverage of the public names."""

import re
from pathlib import Path

import numpy as np
import pytest

import dpreduce as dr

CHECKOUT = Path(__file__).parents[2]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w\- ]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_every_link_leads_somewhere(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M)
    for path, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


@pytest.mark.backend("host")
def test_the_examples_of_operators_run():
    page, names = (CHECKOUT / "docs/operators.md").read_text(), {"np": np, "dr": dr}
    exec("".join(re.findall(r"^```python\n(.*?)^```", page, re.S | re.M)), names)
    np.testing.assert_allclose(names["level"], dr.recurrence(0.9, names["x"], axis=0))
    np.testing.assert_array_equal(names["flags"], [5, 10])
    np.testing.assert_allclose(names["balance"], [1150, 1207.5, 1317.875])


def test_the_manual_names_every_public_function():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in PAGES)))
    assert {*dr.__all__, *dr.linalg.__all__} <= words
