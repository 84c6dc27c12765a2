"""A pytest plugin that runs a test on each of pyhalide's engines.

Mark the test with `@pytest.mark.each_engine`, or give it the fixture `pyhalide_engine`. When such a
test fails on two arrays, its report says by coordinate where they differ.

This lies outside the package, so that pytest starts without importing it, or NumPy.
"""

from __future__ import annotations

import ast
import textwrap
from collections.abc import Generator, Sequence
from typing import Any

import pytest

_ENGINES = ("algorithm", "reference", "vm", "native")
_FIXTURE = "pyhalide_engine"


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.getgroup("pyhalide").addoption(
        "--pyhalide-engines",
        metavar="NAMES",
        help=f"the engines to run marked tests on (default: {','.join(_ENGINES)})",
    )


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", "each_engine(*names): run the test on each of pyhalide's engines, or on these"
    )
    _chosen(config)


def _checked(names: Sequence[str], source: str) -> Sequence[str]:
    for name in names:
        if name not in _ENGINES:
            raise pytest.UsageError(f"{source} takes {', '.join(_ENGINES)}, not {name!r}.")
    return names


def _chosen(config: pytest.Config) -> Sequence[str]:
    option = config.getoption("pyhalide_engines")
    return _ENGINES if option is None else _checked(option.split(","), "--pyhalide-engines")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    marker = metafunc.definition.get_closest_marker("each_engine")
    if marker and _FIXTURE not in metafunc.fixturenames:
        metafunc.fixturenames.append(_FIXTURE)
    if _FIXTURE in metafunc.fixturenames:
        wanted = _checked(marker.args, "each_engine") if marker and marker.args else _ENGINES
        engines = [name for name in wanted if name in _chosen(metafunc.config)]
        metafunc.parametrize(_FIXTURE, engines, indirect=True)


@pytest.fixture
def pyhalide_engine(request: pytest.FixtureRequest) -> str:
    """The name of the engine that `realize` uses in this run of the test."""
    return str(request.param)


def _engine_of(item: pytest.Item) -> str | None:
    """A test that is left with no engine has a placeholder of pytest's, and is skipped."""
    engine = item.callspec.params.get(_FIXTURE) if hasattr(item, "callspec") else None
    return engine if isinstance(engine, str) else None


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, Any, None]:
    """Around the test's fixtures too, so that what they realize uses the same engine."""
    with pytest.MonkeyPatch.context() as patch:
        if engine := _engine_of(item):
            patch.setenv("PYHALIDE_ENGINE", engine)
        yield


def pytest_runtest_setup(item: pytest.Item) -> None:
    if item.get_closest_marker("each_engine") and not _engine_of(item):
        pytest.fail("each_engine needs a test that pytest can parametrize, unlike a TestCase's.")
    if _engine_of(item) == "native":
        from pyhalide.engines import native

        if not native.is_available():
            pytest.skip("pyhalide's native engine needs a C compiler")


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, Any, None]:
    report = (yield).get_result()
    engine = _engine_of(item)
    if engine and report.failed and call.excinfo and call.excinfo.errisinstance(AssertionError):
        explanation = _mismatch(call.excinfo)
        if explanation and hasattr(report.longrepr, "addsection"):
            report.longrepr.addsection(f"on pyhalide's {engine} engine, x first", explanation)


def _mismatch(failure: pytest.ExceptionInfo[BaseException]) -> str | None:
    """Of the two arrays that the failing statement names, or else that NumPy was given."""
    import numpy as np

    from pyhalide import Buffer
    from pyhalide.oracle import explain_mismatch

    options: dict[str, Any] = {}
    pair: list[Any] = []
    for entry in failure.traceback:
        variables, module = entry.frame.f_locals, entry.frame.f_globals.get("__name__", "")
        if module.startswith("pyhalide."):
            return None  # it has explained itself
        if module.startswith("numpy.testing"):
            options |= {key: variables[key] for key in ("rtol", "atol") if key in variables}
            for names in (("actual", "desired"), ("x", "y")):
                if not pair and all(name in variables for name in names):
                    pair = [variables[name] for name in names]
            continue
        named = {
            name: variables.get(name, entry.frame.f_globals.get(name)) for name in _compared(entry)
        }
        arrays = [value for value in named.values() if isinstance(value, (Buffer, np.ndarray))]
        pair = arrays if len(arrays) == 2 else []
    if not pair or not all(np.ndim(one) and np.asarray(one).dtype.kind in "biuf" for one in pair):
        return None
    return explain_mismatch(*pair, **options)


def _compared(entry: Any) -> list[str]:
    """The variables that a statement uses whole, in order. `a[0]` and `a + 1` are not `a`."""
    try:
        tree = ast.parse(textwrap.dedent(str(entry.statement)))
    except (SyntaxError, OSError, IndexError, AssertionError):  # its source is not to be had
        return []
    names: list[ast.Name] = []
    pending: list[ast.AST] = [tree]
    while pending:
        node = pending.pop()
        if isinstance(node, ast.Name):
            names.append(node)
        elif isinstance(node, ast.Attribute) and node.attr not in ("all", "tolist"):
            continue
        elif not isinstance(node, (ast.Subscript, ast.BinOp, ast.UnaryOp)):
            pending += ast.iter_child_nodes(node)
    return [name.id for name in sorted(names, key=lambda name: (name.lineno, name.col_offset))]
