"""The planted bugs: slips that the author of each piece of code might have made."""

from tests.random.planted.planting import Bug

_ENGINES_AFTER = {
    "unroll_loops": ("reference",),
    "vectorize_loops": ("reference",),
    "hoist_invariants": ("reference",),
    "form_strips": ("vm",),
    "form_kernels": ("reference",),
    "insert_copies": ("reference",),
}


def _lowering(name, module, old, new, after, subject, lead=""):
    engines = _ENGINES_AFTER.get(after, ("reference", "vm"))
    return Bug(name, f"pyhalide.lower.{module}", old, new, lead, engines, after, subject)


def _kernels(name, module, old, new, subject, lead=""):
    after = "insert_copies" if module == "copies" else "form_kernels"
    return _lowering(name, f"gpu.{module}", old, new, after, subject, lead)


def _analysis(name, module, old, new):
    return Bug(name, f"pyhalide.analysis.{module}", old, new, engines=("vm",))


def _vm(name, module, old, new):
    return Bug(name, f"pyhalide.codegen.vm.{module}", old, new, engines=("vm",))


def _c(name, module, old, new):
    return Bug(name, f"pyhalide.codegen.c.{module}", old, new, engines=("native",))


_GPU = (
    _kernels(
        "barrier_between_stages_dropped",
        "threads",
        "self._barrier_before(touched)",
        "ir.NOTHING",
        "outermost",
        "barrier =",
    ),
    _kernels(
        "barrier_at_loop_end_dropped",
        "threads",
        "self._barrier_before(self._touched(body))",
        "ir.NOTHING",
        "outermost",
    ),
    _kernels(
        "barrier_under_thread_guard",
        "threads",
        "not self._is_uniform(condition)",
        "False",
        "outermost",
    ),
    _kernels(
        "thread_guard_one_too_wide",
        "threads",
        "index.less(own, extent)",
        "index.less_equal(own, extent)",
        "outermost",
    ),
    _kernels("thread_loop_starts_at_zero", "threads", "index.add(start, own)", "own", "outermost"),
    _kernels(
        "grid_of_smallest_stage",
        "grid",
        "index.maximum(*self._extents[key])",
        "index.minimum(*self._extents[key])",
        "outermost",
    ),
    _kernels(
        "live_shared_memory_reused", "memory", "slot.is_free and may_reuse", "True", "outermost"
    ),
    _kernels(
        "threads_share_a_slice", "memory", "index.multiply(number, size)", "index.ZERO", "outermost"
    ),
    _kernels(
        "copy_to_device_skipped",
        "copies",
        "x in reads | writes",
        "x in (writes if on_device else reads | writes)",
        "x",
    ),
    _kernels("copy_to_host_skipped", "copies", "x not in but", "x not in but and on_device", "x"),
    _kernels("device_not_marked_dirty", "copies", "memory in writes", "False", "memory"),
)

_ALL = (
    *_GPU,
    _lowering(
        "region_one_short",
        "regions",
        "required",
        "tuple(Interval(low, sliding.index.add(high, -1)) for low, high in required)",
        "build_loop_nest",
        "production.func",
        "_bounded(plan, production, ",
    ),
    _lowering(
        "region_of_first_consumer_only",
        "regions",
        "hull_of_cases(boxes)",
        "hull_of_cases(boxes[:1])",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "region_omits_what_updates_read",
        "regions",
        "before[1:]",
        "False",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "storage_omits_reads_by_tails",
        "allocation",
        "touches.hull(production, production.store)",
        "hull_of_cases((ir.TRUE, touches.writes(n, production.store)) for n in production.stages)",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "fold_too_small", "allocation", "most - 1", "most - 2", "build_loop_nest", "production.func"
    ),
    _lowering(
        "fold_forgets_the_window",
        "allocation",
        "production.required if is_lean else production.window",
        "written",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "no_warm_up",
        "sliding",
        "index.less(first, var)",
        "index.TRUE",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "window_skips_a_row",
        "sliding",
        "index.maximum(unseen, needed)",
        "index.maximum(index.add(unseen, 1), needed)",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "window_ignores_shifted_tail",
        "sliding",
        "slide.least_extent > 1",
        "False",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "slides_back_over_its_tail",
        "sliding",
        "is_forward or stays_inside",
        "True",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "slides_on_unsteady_window",
        "sliding",
        "all(map(motion.never_rises, side))",
        "True",
        "build_loop_nest",
        "production.func",
    ),
    _lowering(
        "consumer_runs_in_warm_up",
        "emit",
        "index.less_equal(scope.counter.start, scope.counter.var)",
        "ir.TRUE",
        "build_loop_nest",
        "scope.owner.body.func",
    ),
    _lowering(
        "split_count_rounds_down",
        "iteration",
        "index.divide_up",
        "index.divide",
        "build_loop_nest",
        "self._body.func",
    ),
    _lowering(
        "guard_one_too_wide",
        "iteration",
        "index.less(position.visited, extent)",
        "index.less_equal(position.visited, extent)",
        "build_loop_nest",
        "self._body.func",
    ),
    _lowering(
        "tail_shifted_too_far",
        "iteration",
        "index.subtract(extent, factor)",
        "index.subtract(extent, index.add(factor, 1))",
        "build_loop_nest",
        "self._body.func",
    ),
    _lowering(
        "blend_dropped",
        "provide",
        "is_real is not ir.TRUE",
        "False",
        "build_loop_nest",
        "nest.body.func",
    ),
    _lowering(
        "clamp_on_garbage_dropped",
        "provide",
        "not any(are_wild)",
        "True",
        "build_loop_nest",
        "nest.body.func",
    ),
    _lowering(
        "where_dropped",
        "provide",
        "holds",
        "ir.TRUE",
        "build_loop_nest",
        "nest.body.func",
        "stmt = make(ir.IfThenElse(",
    ),
    _lowering(
        "atomic_dropped",
        "provide",
        "schedule.atomic and may_collide",
        "False",
        "build_loop_nest",
        "nest.body.func",
    ),
    _lowering(
        "offset_ignores_min",
        "flatten",
        "difference(at, low)",
        "linear(at)",
        "flatten_storage",
        "self.memory",
    ),
    _lowering(
        "tuple_updated_in_turn", "flatten", "not written", "True", "flatten_storage", "provide"
    ),
    _lowering(
        "freed_after_last_store",
        "lifetimes",
        "memory in pending",
        "memory in pending and memory in own",
        "free_early",
        "memory",
        "if ",
    ),
    _lowering(
        "trimmed_one_short",
        "trim",
        "index.minimum(last, solution.limit)",
        "index.minimum(last, index.add(solution.limit, -1))",
        "trim_loops",
        "loop",
    ),
    _lowering(
        "interior_one_too_long",
        "partition",
        "index.add(one.limit, 1)",
        "index.add(one.limit, 2)",
        "partition_loops",
        "loop",
    ),
    _lowering(
        "epilogue_overlaps_prologue",
        "partition",
        "index.maximum(index.minimum(stop, *stops), first)",
        "index.minimum(stop, *stops)",
        "partition_loops",
        "loop",
    ),
    _lowering(
        "interior_by_best_lane",
        "interior",
        "self._worst_case.of(whole).high",
        "self._worst_case.of(whole).low",
        "partition_loops",
        "self._loop",
    ),
    _lowering(
        "unrolled_one_short",
        "unroll",
        "unrolled(node)",
        "unrolled(node.replace(extent=index.add(node.extent, -1)))",
        "unroll_loops",
        "node",
    ),
    _lowering(
        "guard_tests_first_lane_only",
        "vectorize",
        "ends",
        "ends[:1]",
        "vectorize_loops",
        "loop",
        "for end in ",
    ),
    _lowering(
        "store_loses_its_mask",
        "vectorize",
        "self.both(mask, own_mask)",
        "own_mask",
        "vectorize_loops",
        "stmt",
    ),
    _lowering(
        "lanes_share_storage",
        "vectorize",
        "index.subtract(loop.var, loop.min)",
        "index.ZERO",
        "vectorize_loops",
        "loop",
    ),
    _lowering(
        "ramp_loses_its_sign",
        "vectorize",
        "stride.plus(linear(term.stride), k)",
        "stride.plus(linear(term.stride), abs(k))",
        "vectorize_loops",
        "stmt",
    ),
    _lowering(
        "load_hoisted_past_store",
        "hoist",
        "expr.has & Has.READ",
        "False",
        "hoist_invariants",
        "stmt",
    ),
    _lowering(
        "ordered_loop_in_strip",
        "strips",
        "loop.independent",
        "True",
        "form_strips",
        "loop",
        "return ",
    ),
    _analysis("comparison_rounds_down", "index", "excess.shifted(factor - 1)", "excess"),
    _analysis("nested_quotient_offset", "index", "by * rest.constant", "rest.constant"),
    _analysis("negative_divisor_sign", "index", "1 if divisor > 0 else -1", "1"),
    _analysis("remainder_not_reduced", "index", "rest.shifted(-settled * divisor)", "rest"),
    _analysis("negation_keeps_equality", "index", "return less(b, a)", "return less_equal(b, a)"),
    _analysis("equality_ignores_remainder", "index", "gap.constant % factor or", "False or"),
    _analysis("negative_scale_keeps_ends", "intervals", "in a[::sign]", "in a"),
    _analysis(
        "remainder_bound_one_short",
        "intervals",
        "index.add(b.magnitude, -1)",
        "index.add(b.magnitude, -2)",
    ),
    _analysis("empty_loop_runs_once", "simplify", "index.less(0, extent)", "ir.TRUE"),
    _analysis("narrowing_cast_elided", "rules", 'ALL_TYPES, when="holds(U, T)"', "ALL_TYPES"),
    _analysis("inexact_reciprocal", "rules", "is_power_of_two(abs(c)) and", "c != 0 and"),
    _analysis("not_less_is_greater", "rules", '"not x < y", "y <= x"', '"not x < y", "y < x"'),
    _vm("multiplier_rounds_down", "division", "<< bits) // d + 1", "<< bits) // d"),
    _vm("float_divided_by_product", "division", "abs(fraction) == 0.5", "fraction"),
    _vm("fused_subtraction_commutes", "fusion", "kind in (Add, Mul)", "kind in (Add, Mul, Sub)"),
    _vm("register_dies_inside_loop", "registers", "last[register] = end", "last[register] = at"),
    _vm("stale_load_after_store", "vectors", "if not e.has & Has.LOAD}", "}"),
    _vm(
        "gather_skips_narrowing",
        "vectors",
        "and _keeps_value(offsets)",
        "and offsets.value.type in _INDEX_TYPES",
    ),
    _vm("tile_taken_for_dense", "vectors", "and outer is ir.const(INDEX, inner.value * width)", ""),
    _vm("histogram_ignores_where", "reductions", "if guard is TRUE else [mask]", ""),
    _c("division_truncates", "helpers", "elif is_natural:", "elif True:"),
    _c("floor_truncates", "helpers", '("floor", 9)', '("trunc", 11)'),
    _c("remainder_keeps_sign", "helpers", "b > 0 ? (u64)b : -(u64)b", "0"),
    _c("ramp_ignores_stride", "vectors", "{0} + {1} * {2}", "{0} + {2}"),
    _c("true_lane_is_minus_one", "vectors", 'self.map(old, "-{0}"', 'self.map(old, "{0}"'),
    _c("vector_select_swapped", "vectors", "mask, a, b)", "mask, b, a)"),
)

BUGS = {bug.name: bug for bug in _ALL}
