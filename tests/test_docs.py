"""The documentation's links resolve, and its generated pages match the code."""

import re
import runpy
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

ROOT = Path(__file__).resolve().parents[1]
DOCS = sorted((ROOT / "docs").rglob("*.md"))


def nodes(page):
    tokens = MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
    return SyntaxTreeNode(tokens).walk()


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    titles = (node.children[0].content for node in nodes(page) if node.type == "heading")
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def relative_links(page):
    """Yield the file and the anchor of each link or picture that stays within the repository."""
    for node in nodes(page):
        if node.type in ("link", "image"):
            addresses = [node.attrs.get("href") or node.attrs["src"]]
        elif node.type in ("html_block", "html_inline"):
            addresses = re.findall(r'(?:href|src)="([^"]*)"', node.content)
        else:
            continue
        for address in map(urlsplit, addresses):
            if not address.scheme:
                file = (page.parent / unquote(address.path)).resolve() if address.path else page
                yield file, unquote(address.fragment)


def broken_links(page):
    return [
        (file.name, anchor)
        for file, anchor in relative_links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]


@pytest.mark.parametrize("page", [*sorted(ROOT.glob("*.md")), *DOCS], ids=lambda page: page.name)
def test_every_relative_link_and_anchor_resolves(page):
    assert broken_links(page) == []


def test_a_missing_file_anchor_or_picture_counts_as_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text('# A `title`\n\n[a](#a-title) [b](#other) [c](gone.md) <img src="gone.png">\n')
    assert broken_links(page) == [("page.md", "other"), ("gone.md", ""), ("gone.png", "")]


def test_the_readme_links_to_every_page():
    linked = {file for file, _ in relative_links(ROOT / "README.md")}
    assert set(DOCS) - linked == set()


@pytest.mark.parametrize("name", ["commands.md", "settings.md"])
def test_the_generated_reference_is_current(name):
    pages = runpy.run_path(str(ROOT / "scripts/update-reference"))["PAGES"]
    path = ROOT / "docs/reference" / name
    assert path.read_text(encoding="utf-8") == pages[path](), "Run scripts/update-reference."
