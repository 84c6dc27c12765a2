"""A lowered program as a listing."""

from __future__ import annotations

import re
from collections.abc import Iterator
from html import escape

from pyhalide import ir
from pyhalide.views.page import page

_LOOPS = frozenset(kind.value for kind in ir.LoopKind)
_STORAGE = frozenset(("allocate", "free", "realize", "produce"))

_TOKEN = re.compile(
    r"""(?P<string>(?<![\w$])'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*")
      | (?P<number>\b\d+(?:\.\d*)?(?:e[-+]?\d+)?f?\b|\b(?:true|false)\b)
      | (?P<type>\b(?:u?int\d+|b?float\d+|bool|index)(?:x\d+)?\b(?![.$']))
      | (?P<keyword>(?<=\ )(?:from|count|where|in)(?=\ ))
      | (?P<name>(?:\#|[^\W\d])[\w$.]*(?:'\d+)?)""",
    re.VERBOSE,
)
_OPENING_WORD = re.compile(r"[a-z_]+(?= |:$)")

_STYLE = """
main { font: 13px/1.55 ui-monospace, SFMono-Regular, Menlo, Consolas, monospace; }
.line, summary { padding-left: 3.2em; text-indent: -2em; overflow-wrap: anywhere; }
.line:hover, summary:hover { background: var(--hover); }
summary { list-style: none; cursor: pointer; }
summary::-webkit-details-marker { display: none; }
summary::before {
  content: "\\25B8"; display: inline-block; width: 1.2em; margin-left: -1.2em; text-indent: 0;
  color: var(--faint);
}
details[open] > summary::before { content: "\\25BE"; }
details:not([open]) > summary::after { content: " \\2026"; color: var(--faint); }
.body { margin-left: .3em; padding-left: .9em; border-left: 1px solid var(--rule); }
.keyword { color: var(--red); }
.loop { color: var(--purple); font-weight: 600; }
.storage { color: var(--green); font-weight: 600; }
.number { color: var(--blue); }
.type { color: var(--green); }
.string { color: var(--faint); }
.same { background: var(--mark); border-radius: 2px; }
"""
_CONTROLS = '<button id="expand">Expand all</button><button id="collapse">Collapse all</button>'
_SCRIPT = """
for (const [id, open] of [["expand", true], ["collapse", false]]) {
  document.getElementById(id).onclick = () =>
    document.querySelectorAll("details").forEach(block => block.open = open);
}
const uses = new Map();
for (const name of document.querySelectorAll(".name")) {
  if (!uses.has(name.textContent)) uses.set(name.textContent, []);
  uses.get(name.textContent).push(name);
}
for (const [event, isOn] of [["mouseover", true], ["mouseout", false]]) {
  document.addEventListener(event, ({target}) => {
    if (!target.matches(".name")) return;
    uses.get(target.textContent).forEach(name => name.classList.toggle("same", isOn));
  });
}
"""


def as_text(name: str, program: ir.Program) -> str:
    """The program as a function called `name`, with its blocks indented."""
    buffers = (
        f"{'out ' * buffer.is_output}{buffer.memory}: {buffer.memory.type}[{len(buffer.mins)}d]"
        for buffer in program.buffers
    )
    params = (f"{var.name}: {var.type}" for var in program.params)
    body = "".join(f"  {line}\n" for line in ir.show(program.body).split("\n"))
    return f"func {name}({', '.join((*params, *buffers))}):\n{body}"


def as_html(name: str, program: ir.Program) -> str:
    """The same listing as a page. Blocks fold, and pointing at a name marks all its uses."""
    body = "\n".join(_nested(as_text(name, program).removesuffix("\n").split("\n")))
    return page(name, body, controls=_CONTROLS, style=_STYLE, script=_SCRIPT)


def _nested(lines: list[str]) -> Iterator[str]:
    indents = [len(line) - len(line.lstrip(" ")) for line in lines]
    open_blocks: list[int] = []
    for line, indent, following in zip(lines, indents, (*indents[1:], 0), strict=True):
        if following > indent:
            open_blocks.append(indent)
            yield f'<details open><summary>{_marked(line[indent:])}</summary><div class="body">'
        else:
            yield f'<div class="line">{_marked(line[indent:])}</div>'
        while open_blocks and open_blocks[-1] >= following:
            open_blocks.pop()
            yield "</div></details>"


def _marked(line: str) -> str:
    parts, done = [], 0
    if opening := _OPENING_WORD.match(line):
        word, done = opening.group(), opening.end()
        role = "loop" if word in _LOOPS else "storage" if word in _STORAGE else "keyword"
        parts.append(f'<span class="{role}">{word}</span>')
    for token in _TOKEN.finditer(line, done):
        parts.append(escape(line[done : token.start()]))
        parts.append(f'<span class="{token.lastgroup}">{escape(token.group())}</span>')
        done = token.end()
    return "".join((*parts, escape(line[done:])))
