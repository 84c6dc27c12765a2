"""Generators: declaring them, setting their params, calling them, and compiling them."""

import itertools
import re

import numpy as np
import pytest

from conformance.api.support import buffer, f32, i32, listed, u8

_numbers = itertools.count()


def fresh_name():
    """A name can be registered only once in a process."""
    return f"conformance_{next(_numbers)}"


def declare(hl, **members):
    members.setdefault("generate", lambda self: None)
    return hl.generator(fresh_name())(type("Declared", (), members))


@pytest.fixture
def context(hl):
    with hl.GeneratorContext(hl.get_jit_target_from_environment()) as entered:
        yield entered


@pytest.fixture
def scale(hl, context):
    x = hl.Var("x")

    @hl.generator(name=fresh_name())
    class Scale:
        offset = hl.GeneratorParam(0)

        image = hl.InputBuffer(hl.Int(32), 1)
        factor = hl.InputScalar(int)

        scaled = hl.OutputBuffer(hl.Int(32), 1)

        def generate(self):
            self.add_requirement(self.factor != 0, "the factor is", self.factor)
            self.scaled[x] = self.image[x] * self.factor + self.offset

    return Scale


def test_a_generator_compiles_to_a_callable(hl, scale):
    instance = scale(generator_params={"offset": "100"})
    assert isinstance(instance, hl.Generator)
    call, result = instance.compile_to_callable(), np.zeros(2, i32)
    call(np.array([1, 2], i32), factor=3, scaled=result)
    assert result.tolist() == [103, 106]
    with pytest.raises(hl.HalideError, match="the factor is 0"):
        call(result.copy(), 0, result)


def test_one_generator_calls_another(hl, scale):
    x, table = hl.Var("x"), buffer(hl, [10, 20])

    def generate(self):
        twice = scale.call(factor=2, image=self.source, generator_params={"offset": 1})
        self.both[x] = (twice[x], table[x] - twice[x])
        self.first[()] = hl.f32(twice[0])

    outer = declare(
        hl,
        source=hl.InputBuffer(hl.Int(32), 1),
        both=hl.OutputBuffer([hl.Int(32), hl.Int(32)], 1),
        first=hl.OutputScalar(hl.Float(32)),
        generate=generate,
    )
    both, first = outer.call(buffer(hl, [3, 4]))
    results = np.zeros(2, i32), np.zeros(2, i32), np.zeros((), f32)
    hl.Pipeline([both, first]).realize([hl.Buffer(result) for result in results])
    assert listed(results) == ([7, 9], [3, 11], 7.0)


def test_params_fill_in_types_and_ranks_and_configure_adds_arguments(hl, context):
    def configure(self):
        for k in range(self.extras):
            self.add_input(f"extra_{k}", hl.InputScalar(hl.UInt(8)))
        self.add_output("rank", hl.OutputScalar(hl.Int(32)))

    def generate(self):
        extras = sum(getattr(self, f"extra_{k}") for k in range(self.extras))
        total = self.image[hl._] + self.bias + extras
        self.pair[hl._] = tuple(hl.cast(type_, total) for type_ in self.pair.types())
        self.rank[()] = self.image.dimensions()

    generic = declare(
        hl,
        extras=hl.GeneratorParam(1),
        image=hl.InputBuffer(None, None),
        bias=hl.InputScalar(None),
        pair=hl.OutputBuffer(None, None),
        configure=configure,
        generate=generate,
    )
    params = {"extras": 2, "image.type": "uint8", "image.dim": "2", "bias.type": hl.Float(32)}
    params |= {"pair.type": "int32,float32", "pair.dim": 2}
    results = np.zeros((1, 2), i32), np.zeros((1, 2), f32), np.zeros((), i32)
    call = generic(generator_params=params).compile_to_callable()
    call(np.array([[1, 2]], u8), 0.5, 10, 20, *results)
    assert listed(results) == ([[31, 32]], [[31.5, 32.5]], 2)

    for phrase, changes in [
        ("No type has been specified for bias", {"bias.type": None}),
        ("No dimensionality has been specified for pair", {"pair.dim": None}),
        ("The value int33 cannot be parsed as a Type", {"image.type": "int33"}),
        ("Cannot set the GeneratorParam bias.dim", {"bias.dim": 0}),
    ]:
        changed = {key: value for key, value in (params | changes).items() if value is not None}
        with pytest.raises(hl.HalideError, match=phrase):
            generic(generator_params=changed).compile_to_callable()


def test_a_generator_sees_its_params_and_the_context_it_was_made_in(hl):
    seen = []

    def generate(self):
        seen.append((self.count, self.gain, self.flag, self.label, self.kind))
        seen.append((str(self.target()), self.natural_vector_size(hl.Float(32))))
        seen.append((self.using_autoscheduler(), self.autoscheduler().extra))
        assert hl.active_generator_context().target() == self.context().target()
        assert not self.allow_out_of_order_inputs_and_outputs()
        self.zero[()] = 0

    defaults = {"count": 1, "gain": 0.5, "flag": False, "label": "a", "kind": hl.UInt(8)}
    params = {name: hl.GeneratorParam(value) for name, value in defaults.items()}
    probe = declare(hl, **params, zero=hl.OutputScalar(int), generate=generate)
    outer = hl.GeneratorContext(hl.Target("arm-64-linux"))
    inner = hl.GeneratorContext(
        hl.Target("x86-64-linux-avx-avx2"), hl.AutoschedulerParams("Adams2019", {"beam": 3})
    )
    with outer:
        with inner:
            probe.call(generator_params={"count": "7", "gain": 2, "flag": "true", "label": 3})
        probe.call()
    assert seen == [
        (7, 2.0, True, "3", hl.UInt(8)),
        ("x86-64-linux-avx-avx2", 8),
        (True, {"beam": "3"}),
        (1, 0.5, False, "a", hl.UInt(8)),
        ("arm-64-linux", 4),
        (False, {}),
    ]
    assert inner.autoscheduler_params().name == "Adams2019"
    for needs_context in probe, probe.call, hl.active_generator_context:
        with pytest.raises(hl.HalideError, match="There is no active GeneratorContext"):
            needs_context()


def test_wrong_calls_are_refused(hl, scale):
    data = buffer(hl, [1])
    for phrase, args, keywords in [
        ("requires 2 args, but 1 were specified", (data,), {}),
        ("allows at most 2 positional args, but 3 were specified", (data, 1, 1), {}),
        ("Input image specified multiple times", (data, 1), {"image": data}),
        ("Unknown input 'scaled' specified via keyword argument", (data, 1), {"scaled": 1}),
        ("Input image requires an ImageParam or Buffer argument", (1, 1), {}),
        ("Input factor requires a Param (or scalar literal) argument", (data, data), {}),
        ("cannot be losslessly converted", (data, 1.5), {}),
        ("Type mismatch for image:0: expected int32 saw uint8", (buffer(hl, [1], u8), 1), {}),
        ("Dimensions mismatch for image: expected 1 saw 2", (buffer(hl, [[1]]), 1), {}),
        ("to an undefined value", (hl.Buffer(), 1), {}),
        ("generator_params must be a dict", (data, 1), {"generator_params": 3}),
        ("has no GeneratorParam(s) named: ['gain']", (data, 1), {"generator_params": {"gain": 1}}),
        ("named target cannot be set", (data, 1), {"generator_params": {"target": "host"}}),
        ("explicitly specified", (data, 1), {"generator_params": {"image.type": "uint8"}}),
    ]:
        with pytest.raises(hl.HalideError, match=re.escape(phrase)):
            scale.call(*args, **keywords)
    with pytest.raises(ValueError, match="invalid literal"):
        scale.call(data, 1, generator_params={"offset": "2.5"})


def test_wrong_generators_are_refused(hl, context):
    out, scalar = hl.OutputScalar(int), hl.InputScalar(int)
    for phrase, members in [
        ("must declare at least one output", {}),
        ("Output 'out' was not defined", {"out": out}),
        ("The name 'a__b' is not valid", {"a__b": scalar, "out": out}),
        ("has unsupported type", {"sizes": hl.GeneratorParam([1]), "out": out}),
        ("only hold values of type int32", {"generate": lambda g: g.out.__setitem__((), 0.5)}),
        ("Can only call add_input() from", {"generate": lambda g: g.add_input("a", scalar)}),
        ("already has a member", {"configure": lambda g: g.add_input("out", scalar)}),
        ("with an object of type", {"configure": lambda g: g.add_output("a", scalar)}),
    ]:
        with pytest.raises(hl.HalideError, match=re.escape(phrase)):
            declare(hl, **({**members, "out": out} if members else {}))().compile_to_callable()
    with pytest.raises(AttributeError, match="Invalid write to field 'out'"):
        declare(hl, out=out, generate=lambda g: setattr(g, "out", hl.Func())).call()
    with pytest.raises(hl.HalideError, match="Expected a Halide Type"):
        hl.InputBuffer("uint8", 2)
    with pytest.warns(UserWarning, match="all Inputs before all Outputs"):
        declare(hl, out=out, late=scalar, generate=lambda g: g.out.__setitem__((), 0)).call(1)


def test_each_name_is_registered_once(hl, scale):
    name = fresh_name()
    assert hl.alias(**{name: {"offset": 1}})(scale) is scale
    for phrase, decorator, subject in [
        ("is already in use", hl.generator(name), type("Other", (), {})),
        ("is already in use", hl.alias(**{name: {}}), scale),
        ("can only be used on classes", hl.generator(fresh_name()), fresh_name),
        ("in conjunction with @generator", hl.alias(**{fresh_name(): {}}), int),
        ("something other than a dict", hl.alias(**{fresh_name(): 3}), scale),
    ]:
        with pytest.raises(hl.HalideError, match=phrase):
            decorator(subject)
    with pytest.raises(hl.HalideError, match="There is no Generator with the name 'absent'"):
        hl.create_callable_from_generator(hl.get_jit_target_from_environment(), "absent")


@pytest.mark.peer_fails("it finds only Generators that are written in C++")
def test_an_alias_is_compiled_by_name(hl, scale, context):
    name, result = fresh_name(), np.zeros(1, i32)
    hl.alias(**{name: {"offset": 10}})(scale)
    hl.create_callable_from_generator(context, name)(np.array([2], i32), 3, result)
    assert result.tolist() == [16]
    call = hl.create_callable_from_generator(context.target(), name, {"offset": "100"})
    call(np.array([2], i32), 3, result)
    assert result.tolist() == [106]


def test_arg_info_holds_a_description(hl):
    info = hl.ArgInfo("a", hl.ArgInfoDirection.Output, hl.ArgInfoKind.Buffer, [hl.Int(8)], 2)
    assert (info.name, int(info.dir), int(info.kind), info.dimensions) == ("a", 1, 2, 2)
    assert info.types == [hl.Int(8)]
    assert (hl.ArgInfo().dir, hl.ArgInfo().kind) == (hl.ArgInfoDirection(0), hl.ArgInfoKind.Scalar)
