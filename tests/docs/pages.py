"""The manual's pages, as blocks of code, headings and links."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

_FENCED = re.compile(r"^```(\w*)\n(.*?)^```\n", re.MULTILINE | re.DOTALL)
_FILE_NAME = re.compile(r"(?:#|//) (\w+\.\w+)\n")


@dataclass(frozen=True)
class Block:
    """`output` is the text block that comes straight after it."""

    line: int
    language: str
    text: str
    output: str | None

    @property
    def file_name(self):
        """What a comment on its first line calls it."""
        named = _FILE_NAME.match(self.text)
        return named and named[1]


def blocks_of(page):
    text = page.read_text(encoding="utf-8")
    for found in _FENCED.finditer(text):
        following = _FENCED.match(text, found.end() + 1)
        output = following[2] if following and following[1] == "text" else None
        yield Block(text.count("\n", 0, found.start()) + 1, found[1], found[2], output)


def _prose(page):
    return _FENCED.sub("", page.read_text(encoding="utf-8"))


def anchors_of(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", _prose(page), re.MULTILINE)
    plain = (re.sub(r"\]\(.*?\)|[^\w -]", "", heading) for heading in headings)
    return {heading.lower().replace(" ", "-") for heading in plain}


def links_of(page):
    """The file and the anchor of each link that stays within the project."""
    for target in re.findall(r"\]\((.*?)\)", re.sub(r"`.*?`", "", _prose(page))):
        if "://" not in target:
            path, _, anchor = target.partition("#")
            yield (page.parent / path).resolve() if path else page, anchor
