"""Generators: classes that build a pipeline with a fixed signature, and the registry of them."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections import abc
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple, TypeVar

from pyhalide.api.arguments import Argument
from pyhalide.api.callables import Callable
from pyhalide.api.context import checked_name, refuse, warn_python
from pyhalide.api.expr import ExprLike
from pyhalide.api.generator_context import (
    AutoschedulerParams,
    GeneratorContext,
    active_generator_context,
)
from pyhalide.api.generator_members import (
    ArgInfo,
    GeneratorParam,
    InputBuffer,
    InputScalar,
    OutputBuffer,
    Port,
)
from pyhalide.api.pipeline import Pipeline, requirement
from pyhalide.api.sources import RequirementSource
from pyhalide.api.target import Target
from pyhalide.api.types import Type

Class = TypeVar("Class", bound=type)

_MEMBER_NAME = re.compile(r"(?!.*__)[A-Za-z][A-Za-z0-9_]*")


class Generated(NamedTuple):
    """A Generator's pipeline, the arguments to compile it with, and all its inputs and outputs."""

    pipeline: Pipeline
    arguments: list[Argument]
    signature: list[ArgInfo]


class _Draft:
    """The state of one Generator, kept apart from the attributes that its class may choose."""

    def __init__(self, name: str, context: GeneratorContext) -> None:
        self.name, self.context = name, context
        self.members: set[str] = set()
        self.inputs: dict[str, Port] = {}
        self.outputs: dict[str, Port] = {}
        self.requirements: list[RequirementSource] = []
        self.is_configuring = self.has_started = False
        self.result: Generated | None = None


class Generator(ABC):
    """The base of a class that declares GeneratorParams, inputs and outputs, and has `generate`.

    Make one inside a GeneratorContext. `generator_params` sets its GeneratorParams, and the
    "NAME.type" and "NAME.dim" that its declarations leave open.
    """

    _registered_name: ClassVar[str] = ""

    def __init__(self, generator_params: Mapping[str, Any] | None = None) -> None:
        context = active_generator_context()
        if generator_params is not None and not isinstance(generator_params, Mapping):
            refuse("generator_params must be a dict.", 'Write it as {"name": value}.')
        settings = dict(generator_params or {})
        if "target" in settings:
            refuse("The GeneratorParam named target cannot be set.", "Use a GeneratorContext.")
        name = self._registered_name or type(self).__name__
        self._draft = _Draft(name, _with_autoscheduler(context, settings))
        for key, member in _declarations(type(self)).items():
            _declare(self, key, member, settings)
        if settings:
            declared = sorted(self._draft.members - {*self._draft.inputs, *self._draft.outputs})
            refuse(
                f"Generator {name} has no GeneratorParam(s) named: {list(settings)}.",
                f"It has {declared}, and any '.type' or '.dim' that is declared as None.",
            )

    def __setattr__(self, name: str, value: Any) -> None:
        if "_draft" in vars(self) and name in self._draft.members:
            raise AttributeError(
                f"Invalid write to field '{name}', which the Generator declares. To define an "
                f"output, write self.{name}[x, y] = ..."
            )
        super().__setattr__(name, value)

    def configure(self) -> None:  # noqa: B027
        """Override it to call `add_input` and `add_output`. It runs just before `generate`."""

    @abstractmethod
    def generate(self) -> None:
        """Defines and schedules every output."""

    def allow_out_of_order_inputs_and_outputs(self) -> bool:
        """Override it to give True, and declaring an input after an output raises no warning."""
        return False

    def context(self) -> GeneratorContext:
        """The context that it was made in."""
        return self._draft.context

    def target(self) -> Target:
        """The Target of its context."""
        return self._draft.context.target()

    def autoscheduler(self) -> AutoschedulerParams:
        """The AutoschedulerParams of its context."""
        return self._draft.context.autoscheduler_params()

    def using_autoscheduler(self) -> bool:
        """Whether an autoscheduler was named, so that `generate` should leave out its schedule."""
        return bool(self._draft.context.autoscheduler_params().name)

    def natural_vector_size(self, type: Type) -> int:
        """The number of lanes of this type in a vector register of the target."""
        return self._draft.context.target().natural_vector_size(type)

    def add_requirement(self, condition: ExprLike, *args: ExprLike | str) -> None:
        """Makes the compiled pipeline refuse to run unless `condition` holds, and report `args`."""
        self._draft.requirements.append(requirement(condition, *args))

    def add_input(self, name: str, io: InputBuffer | InputScalar) -> None:
        """In `configure`, declares one more input, after the others."""
        _add(self, "add_input", name, io, (InputBuffer, InputScalar))

    def add_output(self, name: str, io: OutputBuffer) -> None:
        """In `configure`, declares one more output, after the others."""
        _add(self, "add_output", name, io, (OutputBuffer,))

    @classmethod
    def call(
        cls, /, *args: Any, generator_params: Mapping[str, Any] | None = None, **kwargs: Any
    ) -> Any:
        """Generates on these inputs, and gives the output Func, or a tuple if there are several.

        An InputBuffer takes an ImageParam, Buffer or array, and an InputScalar a Param or number.
        """
        instance = cls(generator_params={} if generator_params is None else generator_params)
        outputs = _generate(instance, (args, kwargs)).pipeline.outputs()
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile_to_callable(self, *, engine: str | None = None) -> Callable:
        """A Callable that takes the inputs and then the outputs, each in their declared order."""
        pipeline, arguments, _ = build(self)
        return pipeline.compile_to_callable(arguments, self._draft.context.target(), engine=engine)


def _with_autoscheduler(context: GeneratorContext, settings: dict[str, Any]) -> GeneratorContext:
    """Takes "autoscheduler" and each "autoscheduler.KEY" out of `settings`."""
    keys = [key for key in settings if str(key).partition(".")[0] == "autoscheduler"]
    if not keys:
        return context
    params = context.autoscheduler_params()
    for key in keys:
        if key == "autoscheduler":
            params.name = str(settings.pop(key))
        else:
            params.extra[key.partition(".")[2]] = str(settings.pop(key))
    return GeneratorContext(context.target(), params)


def _declarations(cls: type) -> dict[str, Any]:
    """Those of base classes come first."""
    members = {name: value for base in cls.__mro__[::-1] for name, value in vars(base).items()}
    return {name: m for name, m in members.items() if isinstance(m, (GeneratorParam, Port))}


def _check_name(name: str) -> None:
    if not _MEMBER_NAME.fullmatch(checked_name(name)) or name == "generator_params":
        refuse(
            f"The name '{name}' is not valid for a GeneratorParam, Input, or Output.",
            "Start with a letter, and go on with letters, digits and single underscores.",
        )


def _declare(instance: Generator, name: str, member: Any, settings: dict[str, Any]) -> None:
    _check_name(name)
    draft = instance._draft
    if isinstance(member, GeneratorParam):
        value = member._value(name, settings.pop(name, member._default))
    else:
        ports = draft.outputs if isinstance(member, OutputBuffer) else draft.inputs
        value = ports[name] = member._completed(name, draft.name, settings)
    vars(instance)[name] = value
    draft.members.add(name)


def _add(instance: Generator, method: str, name: str, io: Port, kinds: tuple[type, ...]) -> None:
    if not instance._draft.is_configuring:
        refuse(f"Can only call {method}() from the configure() method.", "Move the call there.")
    if not isinstance(io, kinds):
        refuse(
            f"Cannot call {method}() with an object of type '{type(io).__name__}'.",
            f"Pass an {' or '.join(kind.__name__ for kind in kinds)}.",
        )
    if hasattr(instance, checked_name(name)):
        refuse(
            f"Cannot call {method}('{name}') because the class already has a member of that name.",
            "Choose another name.",
        )
    _declare(instance, name, io, {})


def _match_inputs(draft: _Draft, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    names = list(draft.inputs)
    remedy = f"Its inputs are ({', '.join(names)})."
    if len(args) > len(names):
        refuse(
            f"Generator '{draft.name}' allows at most {len(names)} positional args, but "
            f"{len(args)} were specified.",
            remedy,
        )
    given = dict(zip(names, args, strict=False))
    for name, value in kwargs.items():
        if name not in names:
            refuse(f"Unknown input '{name}' specified via keyword argument.", remedy)
        if name in given:
            refuse(f"Input {name} specified multiple times.", remedy)
        given[name] = value
    if len(given) < len(names):
        refuse(
            f"Generator '{draft.name}' requires {len(names)} args, but {len(given)} were "
            "specified.",
            remedy,
        )
    return given


def _warn_of_order(instance: Generator) -> None:
    draft = instance._draft
    names = [n for n in _declarations(type(instance)) if n in draft.inputs or n in draft.outputs]
    is_in_order = names == sorted(names, key=draft.outputs.__contains__)
    if not is_in_order and not instance.allow_out_of_order_inputs_and_outputs():
        warn_python(
            f"Generator {draft.name} declares an input after an output, but its code always orders "
            "all Inputs before all Outputs. Declare them in that order, or override "
            "allow_out_of_order_inputs_and_outputs().",
            UserWarning,
        )


def _generate(
    instance: Generator, call: tuple[tuple[Any, ...], dict[str, Any]] | None = None
) -> Generated:
    """Runs `configure` and `generate`, on the arguments of `call` or else on new parameters."""
    draft = instance._draft
    if draft.has_started:
        refuse(f"Generator '{draft.name}' has already started to generate.", "Make a new one.")
    draft.has_started = True
    _warn_of_order(instance)
    with draft.context:
        draft.is_configuring = True
        try:
            instance.configure()
        finally:
            draft.is_configuring = False
        if not draft.outputs:
            refuse(
                f"Generator '{draft.name}' must declare at least one output.",
                "Add an OutputBuffer or an OutputScalar.",
            )
        given = {} if call is None else _match_inputs(draft, *call)
        ports = draft.inputs | draft.outputs
        made = {name: port._instantiate(given.get(name)) for name, port in ports.items()}
        vars(instance).update(made)
        instance.generate()
    for name in draft.outputs:
        if not made[name].defined():
            refuse(
                f"Output '{name}' was not defined.", f"Assign to self.{name}[...] in generate()."
            )
    pipeline = Pipeline([made[name] for name in draft.outputs])
    pipeline._runner.requirements += draft.requirements
    arguments = [Argument(made[name]) for name in draft.inputs]
    return Generated(pipeline, arguments, [port._info() for port in ports.values()])


def build(instance: Generator) -> Generated:
    """What a Generator builds on parameters of its own. It generates only the first time."""
    draft = instance._draft
    draft.result = draft.result or _generate(instance)
    return draft.result


class Registration(NamedTuple):
    """A Generator's class, and the generator params that an alias of it sets."""

    cls: type[Generator]
    generator_params: Mapping[str, Any]


REGISTRY: dict[str, Registration] = {}


def _check_is_free(name: str) -> None:
    if name in REGISTRY:
        old = REGISTRY[name].cls
        refuse(
            f"The Generator name {name} is already in use, by {old.__module__}.{old.__qualname__}.",
            "Choose another name.",
        )


def generator(name: str = "") -> abc.Callable[[Class], Class]:
    """`@generator("name")` makes a class a Generator, and registers it, by default as its name."""
    if not isinstance(name, str):
        raise TypeError("generator() takes a name. Write @hl.generator(), with the parentheses.")

    def register(cls: Class) -> Class:
        if not isinstance(cls, type):
            refuse("@generator can only be used on classes.", "Put it above a class statement.")
        chosen = name or cls.__name__
        _check_is_free(chosen)
        members = {key: getattr(cls, key) for key in ("__module__", "__qualname__", "__doc__")}
        bases = (cls,) if issubclass(cls, Generator) else (cls, Generator)
        made: Any = type(cls.__name__, bases, {**members, "_registered_name": chosen})
        REGISTRY[chosen] = Registration(made, {})
        result: Class = made
        return result

    return register


def alias(**kwargs: Mapping[str, Any]) -> abc.Callable[[Class], Class]:
    """`@alias(name={...})`, above `@generator`, registers the class again with those params set."""

    def register(cls: Class) -> Class:
        made: Any = cls
        if not getattr(cls, "_registered_name", ""):
            refuse(
                "@alias can only be used in conjunction with @generator.",
                "Put it on the line above @hl.generator(...).",
            )
        for name, generator_params in kwargs.items():
            _check_name(name)
            _check_is_free(name)
            if not isinstance(generator_params, Mapping):
                refuse(
                    f"The Generator alias {name} specifies something other than a dict.",
                    f'Write {name}={{"param": value}}.',
                )
        REGISTRY.update({name: Registration(made, dict(p)) for name, p in kwargs.items()})
        return cls

    return register


def create_generator(
    context: GeneratorContext, name: str, generator_params: Mapping[str, Any] | None = None
) -> Generator:
    """An instance of what is registered as `name`. `generator_params` override an alias's own."""
    if checked_name(name) not in REGISTRY:
        refuse(
            f"There is no Generator with the name '{name}' currently available.",
            f"Import the module that defines it. Those registered are {sorted(REGISTRY)}.",
        )
    cls, preset = REGISTRY[name]
    with context:
        return cls(generator_params={**preset, **(generator_params or {})})


def create_callable_from_generator(
    context: GeneratorContext | Target | None = None,
    name: str = "",
    generator_params: Mapping[str, Any] | None = None,
    *,
    target: Target | None = None,
    engine: str | None = None,
) -> Callable:
    """Compiles the Generator or alias that is registered as `name`, for a context or a Target."""
    given = target if context is None else context
    if not isinstance(given, (GeneratorContext, Target)):
        raise TypeError(f"Expected a GeneratorContext or a Target, not {type(given).__name__}.")
    chosen = given if isinstance(given, GeneratorContext) else GeneratorContext(given)
    return create_generator(chosen, name, generator_params).compile_to_callable(engine=engine)
