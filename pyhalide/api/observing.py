"""Looking at what a pipeline does: its trace as it runs, and the statements that it lowers to."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from pyhalide import graph
from pyhalide.api.arguments import ArgumentLike, checked_arguments, positions_in
from pyhalide.api.context import expect, explain
from pyhalide.api.enums import Enum
from pyhalide.api.target import Target, TargetFeature, options_of
from pyhalide.errors import RunError

if TYPE_CHECKING:
    from pyhalide.api.running import Runner
    from pyhalide.host.events import TraceEvent


class StmtOutputFormat(Enum):
    """How a lowered statement is written."""

    Text = 0
    HTML = 1


class Observable:
    """How Funcs and Pipelines show their work."""

    @property
    def _runner(self) -> Runner:
        raise NotImplementedError

    def set_trace_handler(self, handler: Callable[[TraceEvent], object] | None) -> None:
        """Gives each trace event of its runs to `handler`, or with None, prints them again.

        The handler is called for one event at a time, perhaps on a worker thread. If it raises, the
        run stops with that exception.
        """
        from pyhalide.host.tracing import Handler

        if handler is not None and not callable(handler):
            raise TypeError(f"A trace handler is a function of one TraceEvent, not {handler!r}.")
        runner = self._runner
        runner.trace_handler, runner.latest = None if handler is None else Handler(handler), None

    def compile_to_lowered_stmt(
        self,
        filename: str | os.PathLike[str],
        arguments: Sequence[ArgumentLike],
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Writes the program after all the passes, as the reference and native engines run it.

        For a target with a GPU, that has the kernels, their barriers and the copies.

        `arguments` must have every Param and ImageParam that it uses. An empty `filename` stands
        for the name of the first output, followed by .stmt or .stmt.html.
        """
        _write_statement(self._runner, filename, arguments, fmt, target, is_conceptual=False)

    def compile_to_conceptual_stmt(
        self,
        filename: str | os.PathLike[str],
        arguments: Sequence[ArgumentLike],
        fmt: StmtOutputFormat = StmtOutputFormat.Text,
        target: Target | None = None,
    ) -> None:
        """Like `compile_to_lowered_stmt`, for the loop nest that the passes start from.

        There Funcs are still realized, produced and addressed by their coordinates.
        """
        _write_statement(self._runner, filename, arguments, fmt, target, is_conceptual=True)


def traced_for(target: Target, pipeline: graph.Pipeline) -> graph.Pipeline:
    """The pipeline, with all that the Trace features of a Target ask for."""
    loads = target.has_feature(TargetFeature.TraceLoads)
    stores = target.has_feature(TargetFeature.TraceStores)
    realizations = loads or stores or target.has_feature(TargetFeature.TraceRealizations)

    def traced(own: graph.Tracing) -> graph.Tracing:
        return graph.Tracing(
            own.loads or loads, own.stores or stores, own.realizations or realizations, own.tags
        )

    return replace(
        pipeline,
        funcs=tuple(replace(func, tracing=traced(func.tracing)) for func in pipeline.funcs),
        traced_inputs=pipeline.inputs if loads else pipeline.traced_inputs,
        is_traced=target.has_feature(TargetFeature.TracePipeline),
    )


def statement(
    runner: Runner,
    arguments: Sequence[ArgumentLike],
    target: Target | None,
    is_html: bool,
    is_conceptual: bool,
) -> str:
    from pyhalide.lower import VECTOR_PASSES, lower
    from pyhalide.lower.passes import passes_for_reference
    from pyhalide.views.statements import as_html, as_text

    frozen = runner.frozen()
    positions_in(checked_arguments(arguments), frozen.snapshot)
    _, strided = frozen.bind_inputs(all_needed=False)
    pipeline = frozen.pipeline((strided, *options_of(target, to_run=False)))
    passes = passes_for_reference(pipeline) if pipeline.device else VECTOR_PASSES
    program = lower(pipeline, () if is_conceptual else passes)
    return (as_html if is_html else as_text)(pipeline.outputs[0].name, program)


def _write_statement(
    runner: Runner,
    filename: str | os.PathLike[str],
    arguments: Sequence[ArgumentLike],
    fmt: StmtOutputFormat,
    target: Target | None,
    is_conceptual: bool,
) -> None:
    from pyhalide.aot.names import identifier

    is_html = expect(StmtOutputFormat, fmt) is StmtOutputFormat.HTML
    text = statement(runner, arguments, target, is_html, is_conceptual)
    name = identifier(runner.outputs[0].name)
    path = Path(filename or f"{name}{'.conceptual' * is_conceptual}.stmt{'.html' * is_html}")
    try:
        path.write_text(text, encoding="utf-8")
    except OSError as error:
        problem = f"Could not write the statement to {path}: {error.strerror}."
        raise RunError(explain(problem, "Give a path that can be written.")) from error
