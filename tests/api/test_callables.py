"""What Callables, Generators and imageio do beyond what Halide's do."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pyhalide as hl
from pyhalide.api.generators import build

x, y = hl.vars("x y")


@pytest.fixture
def add():
    image, amount = hl.ImageParam(hl.Int(32), 2, "image"), hl.Param(hl.Int(32), "amount")
    f = hl.Func("f")
    f[x, y] = image[x, y] + amount
    return f.parallel(y).compile_to_callable([image, amount], engine="vm")


def test_threads_share_a_callable(add):
    source = np.arange(64 * 64, dtype=np.int32).reshape(64, 64)

    def is_right(amount):
        result = np.empty_like(source)
        add(source if amount % 2 else source.T.copy().T, amount, result)
        return np.array_equal(result, source + amount)

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(is_right, range(200)))


def test_arrays_may_be_strided_read_only_or_the_output_itself(add):
    source = np.arange(12, dtype=np.int32).reshape(3, 4)
    for view in source[::-1, ::-2], source.T, np.broadcast_to(source[0], (2, 4)), source[:1, :1]:
        result = np.zeros(view.shape, np.int32, order="F")
        add(view, 5, result)
        assert np.array_equal(result, view + 5)
    add(source[::-1], 1, source)
    assert source[:, 0].tolist() == [9, 5, 1]


def test_the_engine_of_a_call_overrides_that_of_the_callable(add):
    data = np.zeros((2, 2), np.int32)
    add(data, 1, data, engine="reference")
    (executable,) = add._frozen.executables.values()
    assert executable.last_engine == "reference"
    add(data, 1, data)
    assert executable.last_engine == "vm" and data.tolist() == [[2, 2], [2, 2]]


def test_an_argument_called_engine_takes_the_keyword():
    engine, result = hl.Param(hl.Int(32), "engine"), np.zeros((), np.int32)
    f = hl.Func("engine_echo")
    f[()] = engine
    f.compile_to_callable([engine], engine="algorithm")(engine=4, engine_echo=result)
    assert result == 4


def test_params_of_one_name_stay_apart_and_a_namesake_must_match():
    a, b, result = hl.Param(hl.Int(32), "p"), hl.Param(hl.Int(32), "p"), np.zeros((), np.int32)
    f = hl.Func("difference")
    f[()] = a - b
    for arguments in [b, a], [hl.Param(hl.Int(32), "p"), a]:
        call = f.compile_to_callable(arguments, engine="algorithm")
        call(1, 10, result)
        assert result == 9
    with pytest.raises(hl.RunError, match="Several arguments are called p"):
        call(1, p=10, difference=result)
    for phrase, arguments in [
        ("type: float32", [a, hl.Param(hl.Float(32), "p")]),
        ("listed twice", [a, a, b]),
        ("is an output", [a, b, f.output_buffer()]),
    ]:
        with pytest.raises(hl.DefinitionError, match=phrase):
            f.compile_to_callable(arguments)


def test_the_buffers_of_a_tuple_have_names_and_must_agree():
    f = hl.Func("pair")
    f[x] = (x, -x)
    call = f.compile_to_callable([], engine="algorithm")
    first, second = np.zeros((2, 2), np.int32)
    call(**{"pair.1": second, "pair.0": first})
    assert (first.tolist(), second.tolist()) == ([0, 1], [0, -1])
    with pytest.raises(hl.RunError, match="cover different regions"):
        call(first, second[:1])


class Convert(hl.Generator):
    kind = hl.GeneratorParam(hl.UInt(8))
    negate = hl.GeneratorParam(True)

    image = hl.InputBuffer(hl.Int(32), 1)
    bias = hl.InputScalar(hl.Int(32))

    def configure(self):
        self.add_output("converted", hl.OutputBuffer(self.kind, self.image.dimensions()))

    def generate(self):
        value = self.image[x] + self.bias
        self.converted[x] = hl.cast(self.kind, -value if self.negate else value)


@pytest.fixture
def context():
    with hl.GeneratorContext(hl.get_host_target()):
        yield


def test_call_takes_arrays_and_params_and_reads_types_and_bools_from_text(context):
    bias, params = hl.Param(hl.Int(32), "bias", 1), {"kind": "int16", "negate": "false"}
    f = Convert.call(np.array([1, 2], np.int32), bias, generator_params=params)
    bias.set(10)
    result = np.asarray(f.realize([2], engine="algorithm"))
    assert result.dtype == np.int16 and result.tolist() == [11, 12]
    with pytest.raises(hl.DefinitionError, match="is a bool, not 'maybe'"):
        Convert({"negate": "maybe"})


def test_a_generator_is_built_once_and_describes_itself(context):
    instance = Convert()
    built = build(instance)
    assert build(instance) is built
    assert [argument.name for argument in built.arguments] == ["image", "bias"]
    output = hl.ArgInfoDirection.Output, hl.ArgInfoKind.Buffer
    assert built.signature[2:] == [hl.ArgInfo("converted", *output, [hl.UInt(8)], 1)]


def test_a_declaration_has_no_values():
    for use in lambda: Convert.image[x], lambda: Convert.bias + 1, hl.OutputScalar(int).args:
        with pytest.raises(hl.DefinitionError, match="only a declaration"):
            use()


def test_a_context_belongs_to_its_thread(context):
    with ThreadPoolExecutor(1) as pool, pytest.raises(hl.DefinitionError, match="no active"):
        pool.submit(hl.active_generator_context).result()


def test_images_of_any_type_are_copied_into_planes():
    for shape in (5, 6, 3), (3, 5, 6):
        image = np.zeros(shape, np.uint16)
        planes = hl.imageio.copy_to_planar(image)
        assert planes.shape == (3, 5, 6) and not np.shares_memory(planes, image)


def test_a_generator_can_be_called_twice_in_one_pipeline(context):
    f = hl.Func()
    f[x] = tuple(Convert.call(np.array([k], np.int32), k)[x] for k in (1, 2))
    assert [result[0] for result in f.realize([1], engine="vm")] == [254, 252]


def test_imageio_names_its_missing_package():
    code = "import sys; sys.modules['imageio'] = None; import pyhalide as hl; hl.imageio"
    child = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'pyhalide[imageio]'" in child.stderr
