"""The cost model's own schedules, written by hand.

Layers are vectorized over the batch, and so stored with the batch innermost. A batch may have any
length, so each tail is guarded. Nothing is parallel: a batch fits one core's cache, and the other
cores have candidates to compile.
"""

from __future__ import annotations

from collections.abc import Mapping

import pyhalide as hl
from pyhalide.autoschedule.model.descent import Descent
from pyhalide.autoschedule.model.network import Network, c, n

_LANES = 16
_CHANNELS = 4  # sums that share one load of their input
_TILE = 256  # rows

_GUARD = hl.TailStrategy.GuardWithIf
_lane, _copy = hl.Var("lane"), hl.Var("copy")

Stage = hl.Func | hl.Stage


def schedule_inference(network: Network) -> None:
    """One tile of rows at a time goes through all the layers."""
    tile = hl.Var("tile")
    network.coefficients.split(n, tile, n, _TILE, _GUARD).reorder(n, c, tile)
    network.coefficients.vectorize(n, _LANES, _GUARD)
    _schedule_layers(network, hl.LoopLevel(network.coefficients, tile))


def schedule_descent(descent: Descent, shapes: Mapping[str, tuple[int, int]]) -> None:
    network, d, root = descent.network, descent.gradients, hl.LoopLevel.root()
    _schedule_layers(network, root)
    for layer in (descent.row_time, d[descent.row_time, 0], d[network.scale], d[network.hidden]):
        _over_batch(layer, root)
    for adjoint in (d[network.vote, 0], d[network.hidden_sum, 0]):
        _over_batch(adjoint, root)
    for small in (descent.predicted, descent.error, descent.mean_error):
        small.compute_root()
    for adjoint in (d[descent.predicted, 0], d[descent.mean_error, 0]):
        adjoint.compute_root()

    # Each weight's gradient is a sum over the batch, so its vectors run over channels.
    by_channel = {
        "hidden_filter": d[network.hidden_sum, 0],
        "hidden_bias": d[network.hidden_sum],
        "vote_filter": d[network.vote, 0],
        "level": d[network.scale],
    }
    for name, adjoint in by_channel.items():
        gradient, updated = d[network.weights[name]], descent.updated[name]
        adjoint.in_(gradient).compute_root().vectorize(c, _LANES, _GUARD)
        _sum_over_batch(gradient)
        for var, extent in zip(updated.args(), shapes[name], strict=False):
            updated.bound(var, 0, extent)
        for update in range(updated.num_update_definitions()):
            updated.update(update).vectorize(c, _LANES, _GUARD)


def _schedule_layers(network: Network, site: hl.LoopLevel) -> None:
    """The rows arrive with their features innermost, and the wrapper turns them."""
    staged = network.rows.in_()
    for layer in (staged, network.untrained, network.signal, network.hidden_sum):
        _over_batch(layer, site)
    for layer in (network.hidden, network.vote):
        _over_batch(layer, site)


def _over_batch(layer: hl.Func, site: hl.LoopLevel) -> None:
    """A sum's updates keep a few vectors of totals while its RVar runs."""
    *channels, batch = _loops(layer)
    layer.compute_at(site).reorder_storage([batch, *channels])
    layer.reorder([batch, *channels]).vectorize(batch, _LANES, _GUARD)
    for update in map(layer.update, range(layer.num_update_definitions())):
        inner, summed = [_lane], _loops(update)[0]
        update.split(batch, batch, _lane, _LANES, _GUARD).vectorize(_lane)
        for channel in channels:
            update.split(channel, channel, _copy, _CHANNELS, _GUARD).unroll(_copy)
            inner.append(_copy)
        update.reorder([*inner, summed, *channels, batch])


def _sum_over_batch(gradient: hl.Func) -> None:
    """Its Vars and its RVar are autodiff's, so their names are read back."""
    batch, out, *into = _loops(gradient.update())
    gradient.compute_root().vectorize(out, _LANES, _GUARD)
    update, inner = gradient.update(), [_lane]
    update.split(out, out, _lane, _LANES, _GUARD).vectorize(_lane)
    for channel in into:
        update.split(channel, channel, _copy, _CHANNELS, _GUARD).unroll(_copy)
        inner.append(_copy)
    update.reorder([*inner, batch, out, *into])


def _loops(stage: Stage) -> list[hl.Var | hl.RVar]:
    """Innermost first."""
    *dims, _ = stage.get_schedule().dims()
    return [hl.RVar(dim.var) if dim.is_rvar() else hl.Var(dim.var) for dim in dims]
