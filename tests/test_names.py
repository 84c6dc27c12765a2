"""Whatever a user calls things stays text in all that is made of a pipeline, or is refused."""

import ctypes
import os
import re
import sys
import warnings
from html.parser import HTMLParser
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api import generators
from pyhalide.cli.main import main
from pyhalide.cli.source import Source
from pyhalide.engines.devices import modules
from pyhalide.oracle import as_python
from pyhalide.strategies import Schedule
from tests.aot.harness import WARNINGS, Compiled, run
from tests.replay.pipelines import data_of

SYNTAX = [
    '"); abort(); \'\'\' """',
    "*/ #error\nraise SystemExit\\",
    "</script><img src=x>&amp;<!--",
    "%s%n {0} { ${x} ??/",
    "\r\t\x1b\u2028 coding: rot13",
]
WORDS = ["int", "class", "lambda", "NULL", "kernel", "hl", "pipeline", "guard"]
PATHS = ["../up", "-o", "x" * 900]
LETTERS = ["größe", "画像", "9"]
# C, Python or a file would spell the members of each group alike.
ALIKE = ["a b", "a.b", "a_b", "fi", "\ufb01", "n", "n$1"]
NAMES = [*SYNTAX, *WORDS, *PATHS, *LETTERS, *ALIKE]
NO_KEYS = ["", "a\0b"]  # a file can't know a parameter by all of these
SIZE = 3


class Chain:
    """A stage for each name, whose Func, Var, RDom, Param, ImageParam and Buffer all have it.

    Each has numbers of its own, so mistaking one thing for another changes the result. `suffix`
    tells the ImageParams from the Params, as files demand.
    """

    def __init__(self, names, suffix=""):
        self.arguments, self.stages, self.expected = [], [], np.arange(SIZE)
        self.x = x = hl.Var("x")
        last = hl.lambda_func(x, x)
        for k, name in enumerate(names, 1):
            f, v, r = hl.Func(name), hl.Var(name or "v"), hl.RDom([(0, 2)], name)
            gain, image = hl.Param(hl.Int(32), name, k), hl.ImageParam(hl.Int(32), 1, name + suffix)
            image.set(np.array([k, k + 1], np.int32))
            table = hl.Buffer(np.array([k * k, 1], np.int32), name)
            f[v] = last[v] + gain * k
            f[v] += image[r.x] * table[r.x]
            self.expected += k * k + k**3 + k + 1
            self.arguments += [gain, image]
            self.stages.append((f, v))
            last = f
        self.out = hl.Func(names[0])
        self.out[x] = last[x]

    def scheduled(self):
        for f, v in self.stages:
            f.compute_root().update().unscheduled()
            if "." not in v.name():
                f.split(v, v, hl.Var(v.name() + "i"), 2)
        return self

    def check(self, result):
        assert np.asarray(result).tolist() == self.expected.tolist()


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """Nothing may be written outside the working folder."""
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    monkeypatch.setenv("PYHALIDE_ENGINE", "algorithm")
    yield Path.cwd()
    assert os.listdir(tmp_path) == ["here"]


@pytest.fixture(scope="module")
def chain():
    return Chain([*NAMES, *NO_KEYS]).scheduled()


@pytest.fixture
def command(monkeypatch, capsys):
    def call(func, verb, *arguments):
        monkeypatch.setitem(sys.modules, "named", SimpleNamespace(func=func))
        Path("p.py").write_text("from named import func")
        return main([verb, "p.py:func", *arguments]), capsys.readouterr().err

    return call


def executed(source, **variables):
    """From bytes, as from a file, where a comment could choose the encoding."""
    exec(compile(source.encode(), "<printed>", "exec"), variables)
    return variables


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)

    def handle_data(self, data):
        self.text += data


def strings_in(data):
    if isinstance(data, (dict, list)):
        values = data.values() if isinstance(data, dict) else data
        return {text for value in values for text in strings_in(value)}
    return {data} if isinstance(data, str) else set()


class TestRunning:
    @pytest.mark.parametrize("engine", ["algorithm", "reference", "vm"])
    def test_things_of_one_name_stay_apart(self, chain, engine):
        chain.check(chain.out.realize([SIZE], engine=engine))

    @pytest.mark.parametrize("engine", ["algorithm", "reference", "vm", "native"])
    def test_print_and_require_repeat_their_text(self, engine, capsys):
        x, f = hl.Var(), hl.Func()
        f[x] = hl.require(x < 1, hl.print_when(x == 0, x, *NAMES), *NAMES)
        f.realize([1], engine=engine)
        assert capsys.readouterr().out == f"0 {' '.join(NAMES)}\n"
        with pytest.raises(hl.HalideError) as raised:
            f.realize([2], engine=engine)
        assert " ".join(NAMES) in str(raised.value)

    @pytest.mark.parametrize("engine", ["reference", "vm", "native"])
    def test_a_trace_has_its_names_and_tags(self, engine):
        x, f, events = hl.Var(), hl.Func("".join(SYNTAX)), []
        f[x] = x
        for name in NAMES:
            f.trace_stores().add_trace_tag(name)
        f.set_trace_handler(events.append)
        f.realize([1], engine=engine)
        assert {event.func for event in events if event.kind is hl.TraceKind.Store} == {f.name()}
        assert {event.tag for event in events} >= {*NAMES}

    def test_half_a_character_is_refused_where_it_is_given(self):
        for make in hl.Func, hl.Var, hl.RVar, lambda name: hl.Param(hl.Int(32), name):
            with pytest.raises(hl.DefinitionError, match=r"The name '\\udc80' is not text"):
                make("\udc80")


class TestC:
    def test_the_native_engine_binds_things_of_one_name_apart(self):
        chain = Chain([*ALIKE[:3], *NO_KEYS])
        chain.check(chain.out.realize([SIZE], engine="native"))

    def test_the_native_engine_compiles_no_name(self, command):
        for path, names in ("odd.c", SYNTAX), ("plain.c", "abcde"):
            assert command(Chain(names).scheduled().out, "show", "--c", "--output", path)[0] == 0
        assert Path("odd.c").read_text() == Path("plain.c").read_text()

    def test_nor_do_opencl_and_cuda(self, opencl, monkeypatch):
        target, emit, sources = hl.Target("host-opencl"), modules.emit, []

        def emit_both(functions, api, **options):
            sources.append([emit(functions, one, **options).text for one in ("OpenCL", "CUDA")])
            return emit(functions, api, **options)

        monkeypatch.setattr(modules, "emit", emit_both)
        for names in ["".join(SYNTAX), "kernel"], ["a", "b"]:
            chain = Chain(names)
            chain.out.gpu_tile(chain.x, hl.Var(names[0]), 2, hl.TailStrategy.GuardWithIf)
            chain.check(chain.out.realize([SIZE], target, engine="vm"))
        odd, plain = sources
        assert odd == plain

    def test_files_compile_with_every_warning_and_run(self, chain, folder):
        entry = Compiled(folder, chain.out, chain.arguments, more=["-O0", "-trigraphs"])
        values = [
            ctypes.c_int(k // 2 + 1) if isinstance(one, hl.Param) else one.get()
            for k, one in enumerate(chain.arguments)
        ]
        result = np.zeros(SIZE, np.int32)
        assert entry(*values, result) == 0
        chain.check(result)
        chain.out.compile_to_header("entry.h", chain.arguments, "entry")
        for compiler, language in ("gcc", "-xc"), ("g++", "-xc++"):
            run(compiler, "-fsyntax-only", "-trigraphs", *WARNINGS, language, "entry.h")

    @pytest.mark.parametrize("name", [*SYNTAX, "int", "class", "../up", "-o", "größe", "9"])
    def test_a_function_name_that_c_lacks_is_refused(self, name):
        with pytest.raises(hl.HalideError, match="can't be the name of a function"):
            hl.lambda_func(hl._0, hl._0).compile_to_c("", [], name)
        assert os.listdir() == []


class TestPages:
    def test_a_listing_has_them_as_text(self, chain):
        chain.out.compile_to_conceptual_stmt("page", chain.arguments, hl.StmtOutputFormat.HTML)
        page = Page(Path("page").read_bytes().decode())
        assert (page.tags.count("script"), page.tags.count("img")) == (1, 0)
        assert [name for name in NAMES if name not in page.text] == []

    @pytest.mark.parametrize("name", PATHS)
    def test_a_listing_that_is_named_after_one_stays_in_the_folder(self, name):
        f = hl.Func(name)
        f[()] = 1
        f.compile_to_conceptual_stmt("", [])
        (written,) = os.listdir()
        assert re.fullmatch(r"\w+\.conceptual\.stmt", written)

    def test_a_replay_has_them_as_data(self, chain):
        view = hl.visualize(chain.out, [1])
        assert Page(view.html).tags == Page(hl.visualize(Chain("a").out, [1]).html).tags
        assert strings_in(data_of(view)) >= {*NAMES}


class TestPython:
    def test_a_printed_pipeline_runs(self, chain):
        chain.check(executed(as_python(chain.out, [SIZE]))["outputs"])

    def test_a_printed_schedule_applies(self):
        names = [*NAMES, *NO_KEYS]
        schedule, again = Schedule.of(Chain(names).scheduled().out), Chain(names)
        schedule.apply(again.out)
        assert Schedule.of(again.out) == schedule

    def test_an_autoschedulers_source_applies(self):
        first, again = Chain(NAMES), Chain(NAMES)
        source = first.out.autoschedule([100_000], beam_size=1, parallelism=2).schedule_source
        executed(source, pipeline=hl.Pipeline(again.out))
        assert len(Schedule.of(again.out).directives) == len(Schedule.of(first.out).directives) > 0
        again.check(again.out.realize([SIZE], engine="vm"))


class TestPipelineFiles:
    def test_a_round_trip_keeps_the_result_and_the_parameters(self):
        chain = Chain([*NAMES, "a\0b"], " image").scheduled()
        data, parameters = hl.serialize_pipeline(hl.Pipeline(chain.out), get_params=True)
        assert hl.deserialize_parameters(data).keys() == {one.name() for one in chain.arguments}
        loaded = hl.deserialize_pipeline(data, parameters)
        assert loaded.outputs()[0].name() == chain.out.name()
        chain.check(loaded.realize([SIZE], engine="vm"))

    def test_halide_loads_a_func_that_had_a_dot(self):
        halide = pytest.importorskip("halide")
        x, f, g = hl.Var(), hl.Func("a.b"), hl.Func("a_b")
        f[x] = x * 2
        g[x] = f.compute_root()[x] + 1
        loaded = halide.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(g)))
        assert np.asarray(loaded.realize([2])).tolist() == [1, 3]

    def test_a_func_with_no_name_gets_one(self, monkeypatch):
        monkeypatch.setattr("pyhalide.api.context._uses_of_name", {})
        x, f = hl.Var(), hl.Func("")
        f[x] = x
        loaded = hl.deserialize_pipeline(hl.serialize_pipeline(hl.Pipeline(f)))
        assert np.asarray(loaded.realize([2])).tolist() == [0, 1]

    @pytest.mark.parametrize(
        ("param", "loop", "cause"),
        [("", "i", "an empty name"), ("p", "a.b", "a dot"), ("p", "i" * 1001, "1001 characters")],
        ids=["empty", "dot", "long"],
    )
    def test_what_would_not_load_is_not_written(self, param, loop, cause):
        x, f = hl.Var(), hl.Func()
        f[x] = x + hl.Param(hl.Int(32), param)
        f.split(x, x, hl.Var(loop), 2)
        with pytest.raises(hl.HalideError, match=cause):
            hl.serialize_pipeline(hl.Pipeline(f), "f.hlpipe")
        assert os.listdir() == []


class TestFileNames:
    @pytest.mark.parametrize(
        ("name", "stem"), [("../up", "up"), ("-o", "o"), ("*/", "unnamed"), ("x" * 900, "x" * 40)]
    )
    def test_a_default_file_name_is_plain(self, name, stem, monkeypatch):
        monkeypatch.setattr("pyhalide.api.context._uses_of_name", {})
        f = hl.Func(name)
        f[hl._0] = 0
        f.compile_to_header("", [])
        assert os.listdir() == [f"{stem}.h"]

    def test_an_archive_of_a_run_repeats_it(self, command):
        chain = Chain(NAMES, " image")
        assert command(chain.out, "run", "--size", str(SIZE), "-o", "all.npz") == (0, "")
        for one in chain.arguments:
            one.set(0) if isinstance(one, hl.Param) else one.reset()
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            assert command(chain.out, "run", "--inputs", "all.npz", "-o", "out.npy") == (0, "")
        chain.check(np.load("out.npy"))

    @pytest.mark.parametrize(("name", "suffix"), [("", "i"), ("a\0b", "i"), ("twice", "")])
    def test_an_archive_that_would_lose_an_argument_is_refused(self, command, name, suffix):
        status, error = command(Chain([name], suffix).out, "run", "--size", "1", "-o", "all.npz")
        assert status == 2 and "A .npz file cannot hold" in error
        assert not Path("all.npz").exists()

    @pytest.mark.parametrize("name", [*SYNTAX, *PATHS], ids=lambda name: name[:20])
    def test_the_folder_of_a_search_is_one_plain_name(self, name):
        stem = Source("../a b.py", name).stem
        Path(f"tune-{stem}").mkdir()
        assert re.fullmatch(r"a_b-[\w.-]+", stem)

    @pytest.mark.parametrize("name", ["../up", "*/ a", "int"])
    def test_a_generator_with_such_a_name_needs_one_for_its_function(self, name, monkeypatch):
        monkeypatch.setattr(generators, "REGISTRY", registry := {})
        monkeypatch.setattr("pyhalide.api.generator_main.REGISTRY", registry)

        @hl.generator(name)
        class Zeros:
            zeros = hl.OutputBuffer(hl.Int(32), 1)

            def generate(self):
                self.zeros[hl._0] = 0

        flags = ["g.py", "-g", name, "-o", ".", "-e", "c_header,registration", "target=host"]
        monkeypatch.setattr(sys, "argv", flags)
        with pytest.raises(SystemExit, match="1"):
            hl.main()
        monkeypatch.setattr(sys, "argv", [*flags, "-f", "zeros"])
        hl.main()
        assert sorted(os.listdir()) == ["zeros.h", "zeros.registration.cpp"]
