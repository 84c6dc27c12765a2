"""Holds the features of drawn GPU schedules to what the reference counts when it runs them.

    python -m tests.autoschedule.gpu.counts 1000

Each pipeline has only affine accesses: stencils, strides, flips, skews, transposes, broadcasts and
sums, over cells of 1 to 8 bytes, in buffers of any layout and at sizes that leave partial tiles.
"""

import random
import sys
from collections import Counter

import numpy as np

import pyhalide as hl
from pyhalide.api.running import destinations_in
from pyhalide.autoschedule.gpu.formula import FORMULA
from pyhalide.autoschedule.planner import Planner
from pyhalide.autoschedule.settings import Settings
from pyhalide.lower.passes import KERNEL_PASSES, lower
from pyhalide.reference.gpu_counts import CountingMachine

TYPES = (hl.UInt(8), hl.UInt(16), hl.Int(32), hl.Float(32), hl.Float(32), hl.Float(64))
SIZES = {1: ((20, 300),), 2: ((9, 70), (2, 9)), 3: ((5, 36), (2, 5), (2, 3))}
MOST_CELLS, MOST_OPERATIONS = 1200, 1500
VARS = hl.vars("x y z")


def linear_part(dice, variables, rank):
    """Mostly each Var in its own dimension."""
    variables = list(variables)
    if dice.random() < 0.25:
        dice.shuffle(variables)
    parts = []
    for dimension in range(rank):
        own = variables[dimension] if dimension < len(variables) else hl.Expr(0)
        part = own * dice.choice((1, 1, 1, 1, 1, 1, 1, 2, 3, -1))
        parts.append(part + dice.choice(variables) if dice.random() < 0.08 else part)
    return parts


def stencil(dice, source, parts):
    taps = {tuple(dice.randint(-2, 2) * (dice.random() < 0.5) for _ in parts) for _ in range(3)}
    taps = sorted(taps)[: dice.randint(1, 3)]
    return [
        source[[part + offset for part, offset in zip(parts, tap, strict=True)]] for tap in taps
    ]


def draw_pipeline(dice):
    """Each Func reads the one before, and sometimes an earlier one too."""
    rank = dice.choice((1, 2, 2, 2, 3))
    image = hl.ImageParam(dice.choice(TYPES), rank, "image")
    sources, length = [image], hl.Param(hl.Int(32), "length", dice.randint(2, 5))
    for number in range(dice.randint(1, 4)):
        func, type_ = hl.Func(f"stage_{'abcd'[number]}"), dice.choice(TYPES)
        args = VARS[: rank if dice.random() < 0.85 else dice.randint(1, 3)]
        read = {sources[-1].name(): sources[-1]}
        read |= {one.name(): one for one in dice.sample(sources, dice.random() < 0.3)}
        first, *others = read.values()

        def total(terms, type_=type_):
            terms = [hl.cast(type_, hl.min(term, 50)) for term in terms]
            return sum(terms[1:], terms[0])

        parts = linear_part(dice, args, first.dimensions())
        rest = [
            t for s in others for t in stencil(dice, s, linear_part(dice, args, s.dimensions()))
        ]
        if dice.random() < 0.3:
            r = hl.RDom([(dice.randint(-1, 1), dice.choice((2, 3, length)))], f"r{number}")
            parts[dice.randrange(len(parts))] += r.x
            func[args] = total(rest) if rest else hl.cast(type_, 0)
            func[args] += total(stencil(dice, first, parts))
        else:
            func[args] = total([*stencil(dice, first, parts), *rest])
        sources.append(func)
    return image, sources[-1]


def bind(dice, image, output):
    """Buffers that start anywhere, and whose dimensions come in any order."""
    extents = [dice.randint(*span) for span in SIZES[output.dimensions()]]
    result = hl.Buffer(output.type(), extents)
    result.set_min([dice.randint(-5, 5) for _ in extents])
    output.infer_input_bounds(result)
    needed = [image.get().dim(d) for d in range(image.dimensions())]
    margins, order = [dice.randint(0, 3) for _ in needed], list(range(len(needed)))
    if dice.random() < 0.2:
        dice.shuffle(order)
        image.dim(0).set_stride(hl.Expr())
    sizes = [side.extent() + margin for side, margin in zip(needed, margins, strict=True)]
    buffer = hl.Buffer(image.type(), sizes, order)
    buffer.set_min([side.min() - margin for side, margin in zip(needed, margins, strict=True)])
    np.asarray(buffer)[...] = 1
    image.set(buffer)
    return result


def draw_scheduled(dice):
    """It draws again if the reference would take long."""
    while True:
        image, output = draw_pipeline(dice)
        result = bind(dice, image, output)
        if image.get().number_of_elements() > MOST_CELLS:
            continue
        settings = Settings(for_gpu=True, parallelism=dice.choice((1, 4, 80)))
        planner = Planner(output, hl.Target("host-opencl"), settings, result)
        candidate = planner.draw(FORMULA, dice.getrandbits(32), wildness=1)
        totals = dict(zip(FORMULA.features, candidate.featurization.rows.sum(axis=0), strict=True))
        if totals["operations"] <= MOST_OPERATIONS:
            planner.apply(candidate)
            return output, result, candidate


def run_and_count(output, result):
    executable, arguments = output._runner.frozen().bind_shapes(destinations_in(result), None, None)
    machine = CountingMachine(lower(executable.pipeline, KERNEL_PASSES), arguments)
    machine.run_to_end()
    return machine.kernels()


def counted(kernel):
    """The reference's counts, under the names of the features."""
    counts = Counter(blocks=kernel.blocks, threads_per_block=kernel.threads)
    for access in kernel.accesses:
        counts["idle_lanes"] += access.idle_lanes
        if access.memory == "shared":
            counts["shared_requests"] += access.requests
            counts["shared_transactions"] += access.transactions
            counts["bank_conflicts"] += access.bank_conflicts
        else:
            counts[f"global_{access.kind}s"] += access.requests
            counts[f"global_{access.kind}_transactions"] += access.transactions
            counts["uncoalesced_transactions"] += access.transactions - access.least_transactions
    return counts


EXACT = ("blocks", "threads_per_block", "idle_lanes", "uncoalesced_transactions")
EXACT += ("global_loads", "global_load_transactions", "global_stores", "global_store_transactions")
EXACT += ("shared_requests", "shared_transactions", "bank_conflicts")
MARKS = ("GPUShared", "Register", "Stack", ".in_(", "atomic()", "reorder_storage", "unroll")


def compare(seed):
    """What was reached, as words to count."""
    dice = random.Random(f"counts {seed}")
    output, result, candidate = draw_scheduled(dice)
    kernels = run_and_count(output, result)
    featurization, reached = candidate.featurization, Counter(schedules=1, kernels=len(kernels))
    stages = [label.rsplit(".s") for label in featurization.labels]
    # Stages are listed consumers first, and kernels as they are launched.
    rows = sorted(
        zip(stages, featurization.rows, strict=True),
        key=lambda row: (row[0][0].split("$")[0], row[0][1]),
    )
    for ((name, _), row), kernel in zip(rows, kernels, strict=True):
        features, counts = dict(zip(FORMULA.features, row, strict=True)), counted(kernel)
        differences = {k: (features[k], counts[k]) for k in EXACT if features[k] != counts[k]}
        assert not differences, f"Seed {seed}, {name}: {differences}\n{candidate.source}"
        assert f"{kernel.func}_".startswith(f"{name}_")  # an input's copy is a wrapper of it
        assert kernel.shared_bytes <= features["shared_bytes"]
        reached.update(k for k in ("bank_conflicts", "uncoalesced_transactions") if counts[k])
    return reached + Counter(mark for mark in MARKS if mark in candidate.source)


if __name__ == "__main__":
    print(dict(sum(map(compare, range(int(sys.argv[1]))), Counter())))
