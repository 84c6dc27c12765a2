"""`hl.main()`: the command line that compiles a registered Generator to files."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyhalide.api.compiling import SUFFIXES, compile_standalone_runtime, paths_for
from pyhalide.api.enums import OutputFileType
from pyhalide.api.generator_context import GeneratorContext
from pyhalide.api.generators import REGISTRY, build, create_generator
from pyhalide.api.target import Target
from pyhalide.errors import HalideError

if TYPE_CHECKING:
    from argparse import ArgumentParser, Namespace

_OF_A_SEARCH = {
    OutputFileType.featurization: ".featurization",
    OutputFileType.schedule: ".schedule.py",
}
_KINDS = {kind.name: kind for kind in (*SUFFIXES, *_OF_A_SEARCH)}
_SHORT_NAMES = {"o": "object", "h": "c_header", "cpp": "c_source", "html": "stmt_html"}
_OF_A_RUNTIME = (OutputFileType.object, OutputFileType.static_library)


def main() -> None:
    """Compiles the Generator that the program's arguments name, with the flags of Halide's.

    As in `python blur.py -g blur -o build -e c_source,c_header target=host radius=2`. If that
    fails, the process exits with the cause.
    """
    import faulthandler

    parser = _parser()
    options = parser.parse_intermixed_args()
    settings = _settings(parser, options)
    names = (_SHORT_NAMES.get(name, name) for name in filter(None, options.e.split(",")))
    try:
        kinds = [_KINDS[name] for name in names]
    except KeyError as error:
        parser.error(f"-e has no output {error}. Choose among {', '.join(_KINDS)}.")
    for kind in _OF_A_SEARCH.keys() & kinds:
        if not settings.get("autoscheduler"):
            parser.error(f"-e {kind.name} needs autoscheduler=NAME.")
    if options.t > 0:
        faulthandler.dump_traceback_later(options.t, exit=True, file=2)
    try:
        written = _compile(options, kinds, Target(settings.pop("target")), settings)
    except (HalideError, OSError) as error:
        parser.exit(1, f"{parser.prog}: error: {error}\n")
    finally:
        if options.t > 0:
            faulthandler.cancel_dump_traceback_later()
    for path in written if options.v else ():
        print(f"Generated file: {path}")


def _parser() -> ArgumentParser:
    import argparse

    parser = argparse.ArgumentParser(description="Compiles a Generator ahead of time.")
    add = parser.add_argument
    add("-g", metavar="GENERATOR", choices=sorted(REGISTRY), help="one of: %(choices)s")
    add("-o", metavar="FOLDER", required=True, help="where the files go")
    add("-f", metavar="FUNCTION", help="the name of the C function (default: GENERATOR)")
    add("-n", metavar="BASE", help="the name of the files, less suffixes (default: FUNCTION)")
    add(
        "-e",
        metavar="OUTPUTS",
        default="c_header,static_library,registration",
        help=f"any of {', '.join(_KINDS)}, between commas (default: %(default)s)",
    )
    add("-r", metavar="RUNTIME", help="compiles the hooks alone, to files of this name")
    add("-t", metavar="SECONDS", type=float, default=0, help="gives up after this long")
    add("-v", metavar="0|1", type=int, default=0, help="lists the files that it writes")
    add("-d", metavar="0", choices=["0"], help="Halide's 1, for a gradient, is not available")
    add("-p", metavar="PLUGINS", help="has no effect: the autoschedulers are built in")
    add("settings", metavar="NAME=VALUE", nargs="*", help="target=..., and generator params")
    return parser


def _settings(parser: ArgumentParser, options: Namespace) -> dict[str, str]:
    if not (options.g or options.r):
        parser.error(f"Either -g or -r must be specified. The Generators are {sorted(REGISTRY)}.")
    if not os.path.isdir(options.o):
        parser.error(f"-o {options.o} is not a folder.")
    settings = {}
    for word in options.settings:
        name, equals, value = word.partition("=")
        if not (name and equals):
            parser.error(f"{word!r} is not of the form NAME=VALUE.")
        settings[name] = value
    if "target" not in settings:
        parser.error("A target must be specified, such as target=host.")
    if "," in settings["target"]:
        parser.error("One library can have only one target. Compile each under its own -f.")
    return settings


def _compile(
    options: Namespace, kinds: list[OutputFileType], target: Target, settings: dict[str, str]
) -> list[str]:
    written: list[str] = []
    if options.r:
        of_runtime = [kind for kind in kinds if kind in _OF_A_RUNTIME] or _OF_A_RUNTIME[1:]
        paths = paths_for(os.path.join(options.o, options.r), of_runtime)
        compile_standalone_runtime(paths, target)
        written += paths.values()
    if options.g:
        instance = create_generator(GeneratorContext(target), options.g, settings)
        pipeline: Any = build(instance).pipeline
        found: dict[OutputFileType, bytes] = {}
        if instance.using_autoscheduler():
            results = pipeline.apply_autoscheduler(target, instance.autoscheduler())
            found[OutputFileType.schedule] = results.schedule_source.encode()
            found[OutputFileType.featurization] = bytes(results.featurization)
        name = options.f or options.g
        prefix = os.path.join(options.o, options.n or name)
        paths = paths_for(prefix, [kind for kind in kinds if kind not in _OF_A_SEARCH])
        pipeline.compile_to(paths, build(instance).arguments, name, target)
        written += paths.values()
        for kind in (kind for kind in found if kind in kinds):
            written.append(prefix + _OF_A_SEARCH[kind])
            Path(written[-1]).write_bytes(found[kind])
    return written
