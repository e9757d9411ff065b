"""The samples in the manual and the docstrings run, and its links and anchors resolve."""

import doctest
import re
import shlex
import shutil
from collections import Counter
from pathlib import Path

import pytest
from helpers.commands import CUSTOMERS_PATH, cli_fixture  # noqa: F401
from PIL import Image

import ckmeans

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def read_prose(page):
    """Return the text of `page` without its fenced code blocks."""
    return re.sub(r"^ *```.*?^ *```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def list_anchors(page):
    """Return the anchors that GitHub generates for the headings of `page`."""
    anchors, counts = [], Counter()
    for heading in re.findall(r"^#+ +(.*)", read_prose(page), re.MULTILINE):
        text = re.sub(r"\]\(.*?\)", "", heading).strip().lower()
        anchor = re.sub(r"[^\w -]", "", text).replace(" ", "-")
        anchors.append(f"{anchor}-{counts[anchor]}" if counts[anchor] else anchor)
        counts[anchor] += 1
    return anchors


def find_broken_links(page):
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        has_headings = anchor and target.suffix == ".md"
        if not target.exists() or (has_headings and anchor not in list_anchors(target)):
            broken_links.append(link)
    return broken_links


@each_page
def test_samples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    samples = re.findall(
        r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE
    )
    if not samples:
        pytest.skip("no Python on this page")
    exec(compile("\n".join(samples), page.name, "exec"), {"__name__": "__main__"})


def test_shell_samples_run(cli):
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(CUSTOMERS_PATH, "new.csv")
    Image.radial_gradient("L").convert("RGB").save("photo.jpg")
    text = "\n".join(page.read_text("utf-8") for page in PAGES)
    blocks = re.findall(r"^```sh\n(.*?)^```", text, re.DOTALL | re.MULTILINE)
    commands = re.findall(r"(?:^|&& )ckmeans (.*)", "\n".join(blocks), re.MULTILINE)
    assert commands
    for command in commands:
        cli.run(*shlex.split(command, comments=True))


@pytest.mark.parametrize("name", ["KMeans", "select_k"])
def test_docstring_examples_give_their_output(name):
    docstring = getattr(ckmeans, name).__doc__
    example = doctest.DocTestParser().get_doctest(docstring, dict(vars(ckmeans)), name, None, 0)
    results = doctest.DocTestRunner().run(example)
    assert results.attempted
    assert not results.failed


@each_page
def test_links_and_anchors_resolve(page):
    assert find_broken_links(page) == []


def test_broken_links_and_anchors_are_detected(tmp_path):
    (tmp_path / "other.md").write_text("# `n_init`, again\n## A\n## A\n```sh\n# comment\n```\n")
    valid = ["#title", "other.md", "other.md#n_init-again", "other.md#a-1", "https://example.org"]
    broken = ["#a", "missing.md", "other.md#title", "other.md#comment"]
    page = tmp_path / "page.md"
    page.write_text("# Title\n" + " ".join(f"[text]({link})" for link in valid + broken))
    assert find_broken_links(page) == broken
