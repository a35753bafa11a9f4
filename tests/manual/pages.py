"""The manual's pages, as a Markdown parser sees them."""

import re
from collections import Counter
from functools import cache
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


class Block(NamedTuple):
    where: str
    language: str
    text: str


def name_of(path):
    return str(path.relative_to(ROOT))


@cache
def _tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text())


def blocks(page):
    fences = [token for token in _tokens(page) if token.type == "fence"]
    return [Block(f"{name_of(page)}:{fence.map[0] + 1}", fence.info, fence.content) for fence in fences]


def links(page):
    for token in _tokens(page):
        for part in token.children or [token]:
            if part.type == "link_open":
                yield part.attrs["href"]
            elif part.type == "image":
                yield part.attrs["src"]
            elif part.type in ("html_block", "html_inline"):
                yield from re.findall(r'(?:href|src)="([^"]*)"', part.content)


def anchors(page):
    """As GitHub makes them: a heading that repeats gets a number."""
    tokens, seen = _tokens(page), Counter()
    for index, token in enumerate(tokens):
        if token.type == "heading_open":
            title = "".join(part.content for part in tokens[index + 1].children)
            anchor = re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
            yield f"{anchor}-{seen[anchor]}" if seen[anchor] else anchor
            seen[anchor] += 1
