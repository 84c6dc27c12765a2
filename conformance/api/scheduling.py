"""Small pipelines to schedule, and ways to see what a schedule made of them."""

import re
from types import SimpleNamespace

import pytest

BLURRED = [
    [46, 50, 62, 82, 110],
    [126, 130, 142, 162, 190],
    [246, 250, 262, 282, 310],
    [406, 410, 422, 442, 470],
]


def blur(hl):
    """g sums a 2 x 2 window of squares, by way of f. `on` is true, and `n` is 2."""
    x, y, xo, xi, yo, yi, t = hl.vars("x y xo xi yo yi t")
    on, n = hl.Param(hl.Bool(), "on", True), hl.Param(hl.Int(32), "n", 2)
    source, f, g = hl.funcs("source f g")
    source[x, y] = x * x + 5 * y * y + 10 * y
    f[x, y] = source[x - 1, y] + source[x + 1, y] + 5
    g[x, y] = f[x, y] + f[x, y + 1] + 2
    return SimpleNamespace(**locals())


def scheduled(pipeline, schedule):
    exec(schedule, vars(pipeline))
    return pipeline


def outline(capfd, func):
    """The loop nest on one line, without constant bounds or what keeps names unique."""
    capfd.readouterr()
    func.print_loop_nest()
    noise = r"\$\d+|\.?( in \[.*\])?:|\(\.\.\.\) = \.\.\."
    lines = re.sub(noise, "", re.sub(r" in \[.*\]<", "<", capfd.readouterr().err))
    return "; ".join(line.strip() for line in lines.splitlines() if line.strip())


def stores(capfd, run):
    """Each traced store that `run` makes, in order, as in "f(1,2) g(<0,1>,<2,2>)"."""
    capfd.readouterr()
    run()
    found = re.findall(r"^Store (\w+)[$\d]*\.0(\(.*\)) = ", capfd.readouterr().out, re.MULTILINE)
    return " ".join(name + site.replace(" ", "") for name, site in found)


def refusals(*rows):
    """Each row is a line of a program, and words from the error that its last statement raises."""
    return pytest.mark.parametrize(("line", "words"), rows, ids=[line for line, _ in rows])


def check_refused(pipeline, line, words, error=None):
    *accepted, refused = line.split("; ")
    scheduled(pipeline, "; ".join(accepted))
    with pytest.raises(error or pipeline.hl.HalideError, match=words):
        scheduled(pipeline, refused)
