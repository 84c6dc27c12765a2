"""Which folders may import which, and what `import pyhalide` costs."""

import ast
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent

CORE = {
    "errors": set(),
    "_installation": set(),
    "_locks": set(),
    "_halide_side": set(),
    "_exchange": set(),
    "ir": set(),
    "_fast": set(),
    "graph": {"ir"},
    "analysis": {"ir", "graph"},
    "host": {"_locks", "ir", "graph"},
    "lower": {"ir", "graph", "analysis", "host"},
    "reference": {"ir", "graph"},
    "codegen": {"ir", "analysis"},
    "views": {"ir", "graph"},
}
CORE["engines"] = set(CORE)
CORE["aot"] = set(CORE)
CORE["api"] = set(CORE)
CORE["__init__"] = set(CORE)
# Each may import the core and those before.
TOOLS = [
    "workers",
    "imageio",
    "formats",
    "autodiff",
    "strategies",
    "source",
    "oracle",
    "replay",
    "fuzzing",
    "autoschedule",
    "tuning",
    "cli",
    "__main__",
]
MAY_IMPORT = {**CORE, **{tool: {*CORE, *TOOLS[:n]} for n, tool in enumerate(TOOLS)}}
MAY_IMPORT["__init__"] = {*CORE, *TOOLS}  # lazily, which a test below holds it to

SOURCES = {
    Path("pyhalide", path.relative_to(base)): path
    for base, folder in ((ROOT / "pyhalide", "."), (ROOT, "reference"))
    for path in sorted((base / folder).rglob("*"))
    if path.suffix in (".py", ".pyx", ".pxd", ".pxi", ".in")
}


def imported_names(installed_as, text):
    """The full name of everything that a file imports, inside functions too."""
    if installed_as.suffix != ".py":
        yield from re.findall(r"^\s*(?:from|c?import) +([\w.]+)", text, re.MULTILINE)
        return
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = installed_as.parts[: -node.level] if node.level else ()
            for alias in node.names:
                yield ".".join(filter(None, (*package, node.module, alias.name)))


def forbidden_imports(installed_as, text):
    layer = Path(installed_as.parts[1]).stem
    reached = {
        [*name.split("."), "__init__"][1]
        for name in imported_names(installed_as, text)
        if name.split(".")[0] == "pyhalide"
    }
    # What is not a layer is one of the names that the package exports.
    reached = {name if name in MAY_IMPORT else "__init__" for name in reached}
    if installed_as == Path("pyhalide/api/tools.py"):
        reached -= set(TOOLS)  # lazily too
    return reached - MAY_IMPORT[layer] - {layer, "errors"}


def test_imports_only_go_downwards():
    assert Path("pyhalide/reference/faults.py") in SOURCES
    found = {str(name): forbidden_imports(name, path.read_text()) for name, path in SOURCES.items()}
    assert {name: layers for name, layers in found.items() if layers} == {}


@pytest.mark.parametrize(
    ("file", "text", "layer"),
    [
        ("reference/a.py", "def f():\n    from pyhalide.lower.passes import x", "lower"),
        ("reference/a.py", "from pyhalide import analysis", "analysis"),
        ("codegen/c/a.py", "from ...graph import Func", "graph"),
        ("ir/a.py", "import pyhalide", "__init__"),
        ("engines/a.py", "from pyhalide import Func", "__init__"),
        ("_fast/a.pyx", "from pyhalide.ir cimport x", "ir"),
    ],
)
def test_an_import_that_goes_upwards_is_noticed(file, text, layer):
    assert forbidden_imports(Path("pyhalide", file), text) == {layer}


def python(*arguments, cwd=None):
    return subprocess.run([sys.executable, *arguments], capture_output=True, text=True, cwd=cwd)


def test_importing_the_package_leaves_the_heavy_parts_for_later():
    loaded = set(python("-c", "import sys, pyhalide; print(*sys.modules)").stdout.split())
    assert "pyhalide" in loaded
    heavy = {f"pyhalide.{layer}" for layer in ("lower", "codegen", "aot", "_fast", *TOOLS)}
    assert not loaded & {*heavy, "flatbuffers", "hypothesis", "imageio", "halide"}


def test_importing_the_package_leaves_what_few_programs_use_for_later():
    """Each of these takes a millisecond or more, and together they would add a third."""
    script = "import sys, numpy; was = {*sys.modules}; import pyhalide; print(*{*sys.modules}-was)"
    loaded = set(python("-c", script).stdout.split())
    assert "pyhalide.api.func" in loaded
    ours = """analysis.associativity analysis.rfactor analysis.rules api.generators engines.native
        engines.profiles host.dumps host.events host.externs host.memo host.tracing reference"""
    others = "argparse concurrent hashlib importlib.metadata logging subprocess tempfile"
    assert not loaded & {*(f"pyhalide.{name}" for name in ours.split()), *others.split()}


def test_a_first_call_on_the_vm_loads_only_what_the_pipeline_uses():
    script = "import sys, pyhalide as hl; hl.evaluate(hl.Expr(1) + 2); print(*sys.modules)"
    script = f"import os; os.environ['PYHALIDE_ENGINE'] = 'vm'; {script}"
    loaded = set(python("-c", script).stdout.split())
    assert "pyhalide.engines.vm" in loaded
    unused = "codegen.c engines.native engines.profiles host.externs host.memo host.tracing"
    assert not loaded & {f"pyhalide.{name}" for name in unused.split()}


def test_source_that_is_not_installed_says_so(tmp_path):
    shutil.copytree(ROOT / "pyhalide", tmp_path / "pyhalide", ignore=shutil.ignore_patterns("*.so"))
    # Without the site module, the editable install is out of sight.
    assert "hides any installed copy" in python("-S", "-c", "import pyhalide", cwd=tmp_path).stderr
