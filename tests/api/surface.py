"""Walking the public names of a module, and reading their signatures."""

import ast
import functools
import inspect
import keyword
import re
from inspect import Parameter, Signature
from pathlib import Path

from pyhalide.api.absent import ABSENCES

ABSENT = {name: absence for absence in ABSENCES for name in absence.names}


def public(holder):
    return [name for name in dir(holder) if re.fullmatch(r"[^_].*|_\d?", name)]


def members(value):
    """The names inside a class or a namespace. An enumeration has only its members."""
    if hasattr(value, "__members__") and inspect.isclass(value):
        return list(value.__members__)
    if inspect.ismodule(value):
        return getattr(value, "__all__", None) or public(value)
    return public(value) if inspect.isclass(value) and not issubclass(value, Exception) else []


def walk(module, names):
    """Each name, and each `Class.member`."""
    for name in names:
        yield name
        yield from (f"{name}.{member}" for member in members(getattr(module, name)))


def lookup(module, path):
    return functools.reduce(getattr, path.split("."), module)


@functools.cache
def _definitions(file):
    """Every `def` in a file by its qualified name, with the overloads."""
    found = {}
    pending = [("", ast.parse(Path(file).read_text()))]
    for prefix, node in pending:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.FunctionDef):
                found.setdefault(prefix + child.name, []).append(child)
            else:
                is_class = isinstance(child, ast.ClassDef)
                pending.append((f"{prefix}{child.name}." if is_class else prefix, child))
    return found


def our_signatures(function):
    """That of a function of ours, and those of its overloads."""
    function = inspect.unwrap(function)
    function = getattr(function, "__func__", function)
    yield inspect.signature(function)
    if inspect.isfunction(function) and Path(file := function.__code__.co_filename).exists():
        for node in _definitions(file).get(function.__qualname__, [])[:-1]:
            yield _signature(node.args)


def _signature(arguments):
    """Only the names, their kinds, and which have defaults."""
    for argument in ast.walk(arguments):
        if isinstance(argument, ast.arg):
            argument.annotation = None
    blank = ast.Constant(None)
    arguments.defaults = [blank for _ in arguments.defaults]
    arguments.kw_defaults = [default and blank for default in arguments.kw_defaults]
    return inspect.signature(eval(f"lambda {ast.unparse(arguments)}: None"))


def halide_signatures(function):
    """pybind11 lists them in the docstring, and calls an argument argN if it has no keyword."""
    if inspect.isfunction(function) or inspect.ismethod(function):
        yield inspect.signature(getattr(function, "__func__", function))
        return
    for text in re.findall(r"^(?:\d+\. )?\w+\((.*)\) -> ", function.__doc__ or "", re.MULTILINE):
        if "halide_scalar_value_t" in text:
            continue  # Python has no way to make one
        removed = 1
        while removed:
            text, removed = re.subn(r"\[[^][]*\]|<[^<>]*>|\([^()]*\)", "", text)
        parts = [part.strip() for part in text.split(",") if part.strip()]
        star = parts.index("*") if "*" in parts else len(parts)
        named = (
            _parameter(part).replace(kind=Parameter.KEYWORD_ONLY) for part in parts[star + 1 :]
        )
        yield Signature([*map(_parameter, parts[:star]), *named], __validate_parameters__=False)


def _parameter(text):
    name = re.match(r"\**(\w+)", text)[1]
    if text.startswith("*"):
        return Parameter(name, Parameter.VAR_KEYWORD if "**" in text else Parameter.VAR_POSITIONAL)
    name += "_" * keyword.iskeyword(name)  # no signature can have `from`
    is_unnamed = re.fullmatch(r"self|arg\d+", name)
    kind = Parameter.POSITIONAL_ONLY if is_unnamed else Parameter.POSITIONAL_OR_KEYWORD
    return Parameter(name, kind, default=None if "=" in text else Parameter.empty)


def calls_to(signature):
    """Ways to call it, as (number by position, keywords): with and without the optional ones."""
    plain = [p for p in signature.parameters.values() if p.kind <= p.POSITIONAL_OR_KEYWORD]
    is_variadic = any(p.kind is p.VAR_POSITIONAL for p in signature.parameters.values())
    for given in plain, [p for p in plain if p.default is p.empty]:
        named = [p.name for p in given if p.kind is not p.POSITIONAL_ONLY]
        named = [name for name in named if name not in ("self", "cls")]
        yield len(given) + is_variadic, ()
        if named:
            yield len(given) - len(named), tuple(named)
    if only := [p.name for p in signature.parameters.values() if p.kind is p.KEYWORD_ONLY]:
        yield len(plain) + is_variadic, tuple(only)


def accepts(signature, count, keywords):
    """A keyword must be named. That it could vanish into **keywords is not enough."""
    bind = signature.bind_partial if keywords else signature.bind
    try:
        bind(*range(count), **dict.fromkeys(keywords))
    except TypeError:
        return False
    return set(keywords) <= set(signature.parameters)
