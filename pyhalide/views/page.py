"""What all the HTML views share. A page loads nothing from elsewhere."""

from __future__ import annotations

from html import escape

_STYLE = """
:root {
  color-scheme: light dark;
  --paper: #fdfdfc; --ink: #24292f; --faint: #6e7781; --rule: #d8dee4; --hover: #eef1f4;
  --red: #b3261e; --blue: #0550ae; --green: #116329; --purple: #7a3ec8; --mark: #ffe58a;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #15181c; --ink: #dbe1e8; --faint: #8b949e; --rule: #333a42; --hover: #20252b;
    --red: #ff8f87; --blue: #79c0ff; --green: #7ee787; --purple: #d2a8ff; --mark: #5c4a00;
  }
}
body { margin: 0; background: var(--paper); color: var(--ink); font: 14px system-ui, sans-serif; }
header {
  position: sticky; top: 0; display: flex; gap: .6em; align-items: center; padding: .6em 1.5em;
  background: var(--paper); border-bottom: 1px solid var(--rule);
}
h1 { flex: 1; margin: 0; font-size: 1.1em; }
button {
  padding: .25em .8em; border: 1px solid var(--rule); border-radius: 5px; cursor: pointer;
  background: var(--hover); color: inherit; font: inherit;
}
main { padding: 1em 1.5em; }
"""


def page(title: str, body: str, *, controls: str = "", style: str = "", script: str = "") -> str:
    """A whole document. `title` is text, and the rest is HTML, CSS and JavaScript."""
    return (
        '<!DOCTYPE html>\n<html lang="en">\n<head>\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"<title>{escape(title)}</title>\n<style>{_STYLE}{style}</style>\n</head>\n<body>\n"
        f"<header><h1>{escape(title)}</h1>{controls}</header>\n<main>\n{body}\n</main>\n"
        f"<script>{script}</script>\n</body>\n</html>\n"
    )
