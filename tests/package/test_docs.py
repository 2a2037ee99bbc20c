"""The manual's links and examples, and its coverage of the public names."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

import dpreduce as dr

CHECKOUT = Path(__file__).parents[2]
MANUAL = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/*.md"))]
PAGES = [*MANUAL, CHECKOUT / "CHANGELOG.md", *sorted(CHECKOUT.glob("docs/*/*.md"))]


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


def blocks(page, *languages):
    found = re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(), re.S | re.M)
    return [(language, text) for language, text in found if language in languages]


def with_examples(*languages):
    """Each page with such examples is a test of the back end that they need."""
    return [
        pytest.param(
            page,
            id=page.stem,
            marks=pytest.mark.backend("sycl" if "\nimport dpnp" in page.read_text() else "host"),
        )
        for page in MANUAL
        if blocks(page, *languages)
    ]


@pytest.mark.parametrize("page", with_examples("python", "console"))
def test_every_example_prints_what_the_manual_says(page, tmp_path, capsys):
    for library in re.findall(r"^import (dask|xarray|torch)", page.read_text(), re.M):
        pytest.importorskip(library)
    names, printed, promised = {"__name__": "__main__"}, [], []
    for language, text in blocks(page, "python", "console"):
        if language == "console":
            command, *output = text.splitlines()
            words = [sys.executable, "-m", *command.removeprefix("$ ").split()]
            done = subprocess.run(words, cwd=tmp_path, capture_output=True, text=True)
            printed += (done.stdout + done.stderr).splitlines()
            promised += output
        elif script := re.match(r"# (\w+\.py)", text):
            (tmp_path / script[1]).write_text(text)
        else:
            exec(text, names)
            printed += capsys.readouterr().out.splitlines()
            promised += re.findall(r"^ *print\(.*\)  # (.*)", text, re.M)
    assert promised
    assert printed == promised


def test_the_cpp_examples_come_from_programs_that_are_built():
    programs = "".join(path.read_text() for path in CHECKOUT.glob("examples/*.cpp"))
    shown = "".join(text for page in MANUAL for _, text in blocks(page, "cpp"))
    assert shown
    assert [line for line in shown.splitlines() if line.strip(" .") not in programs] == []


def test_the_manual_names_every_public_function():
    words = set(re.findall(r"\w+", " ".join(page.read_text() for page in MANUAL)))
    assert {*dr.__all__, *dr.linalg.__all__} <= words
