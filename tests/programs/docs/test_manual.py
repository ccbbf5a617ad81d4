"""The manual's links lead somewhere, and the README leads to every page."""

import re

from conftest import ROOT

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """Each as a file and an anchor, which may be empty."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = target.partition("#")
        yield (page.parent / name).resolve() if name else page, anchor


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
            for heading in re.findall(r"^#+ (.+)", prose(page), re.M)}


def test_every_link_finds_its_file_and_heading():
    assert [f"{page.name}: {file.name}#{anchor}"
            for page in (README, *PAGES) for file, anchor in links(page)
            if not file.exists() or anchor and anchor not in anchors(file)] == []


def test_the_readme_lists_every_page():
    assert PAGES and set(PAGES) <= {file for file, _ in links(README)}
