"""Random float64 pipelines that end in a scalar `loss`, as Python source."""

import random

HEADER = """\
x, y = hl.vars("x y")
a, b = hl.ImageParam(hl.Float(64), 2, "a"), hl.ImageParam(hl.Float(64), 1, "b")
p, q = hl.Param(hl.Float(64), "p", 0.75), hl.Param(hl.Float(64), "q", -0.375)
n = hl.Param(hl.Int(32), "n", 3)
"""

# All stay finite and tame on any operands.
UNARY = (
    "hl.sin({0})",
    "hl.cos({0})",
    "hl.tanh({0})",
    "hl.atan({0})",
    "hl.asinh({0})",
    "hl.abs({0})",
    "-({0})",
    "hl.exp(hl.sin({0}))",
    "hl.log(({0}) ** 2 + 1)",
    "hl.sqrt(({0}) ** 2 + 1)",
    "hl.max({0}, hl.f64(0))",
    "hl.clamp({0}, hl.f64(-0.5), hl.f64(0.5))",
    "hl.select({0} > 0.125, hl.sqrt({0}), {0})",
    "hl.fract({0} + 0.3125)",
)
BINARY = (
    "({0} + {1})",
    "({0} - {1})",
    "({0} * hl.tanh({1}))",
    "(hl.sin({0}) * {1})",
    "({0} / (2 + hl.cos({1})))",
    "hl.min({0}, {1})",
    "hl.max({0}, {1})",
    "hl.atan2({0}, 2 + hl.sin({1}))",
    "hl.pow(2 + hl.sin({0}), hl.cos({1}))",
    "hl.lerp({0}, {1}, p)",
)
BOUNDARIES = ("repeat_edge", "repeat_image", "mirror_image", "mirror_interior", "constant_exterior")
EXTENTS = ("1", "2", "3", "4", "n", "n + 1")


class Draft:
    def __init__(self, seed):
        self.dice = random.Random(seed)
        self.lines = []
        self.readable = [("a", 2, 1), ("b", 1, 1)]  # name, rank and the size of its Tuple
        self.domains = 0
        self.corners = []  # reads that make the inputs cover the bounds of boundary conditions

    def pick(self, *options):
        return self.dice.choice(options)

    def coordinate(self, names, *, may_read=True):
        """Its range is at most a few times that of the Vars."""
        if not names:
            return self.pick("0", "1", "n - 2")
        u, v = self.dice.choice(names), self.dice.choice(names)
        k = self.pick(-2, -1, 1, 2)
        if self.dice.random() < 0.45:
            return self.pick(u, u, f"{u} + {k}")
        return self.pick(
            *(f"{u} + {v}", f"{u} - {v}", f"n - {u}", f"{k}", f"2 * {u} + {k}", f"2 * {u} + {v}"),
            *(f"{v} - 3 * {u}", f"({u} + {k}) / 2", f"{u} % 3", f"({u} + {v}) / 2", f"{u} % n"),
            *(f"{u} / 2 - 1 + 2 * ({u} % 2)", f"hl.clamp({u}, 0, n)", f"hl.max({u} + {k}, 0)"),
            *(f"hl.clamp({u} + {v}, 1, 3)", f"hl.min({u} / 2, n - 2)", f"({u} * {v}) % 4"),
            *(f"hl.select({u} < 1, 1 - {u}, {u})", f"{u} / -2", f"{u} * (2 - n)", f"{u} ^ 1"),
            f"hl.select(hl.likely({u} {self.pick('<', '>=', '==', '!=')} 1), {v}, {k})",
            f"hl.clamp(hl.i32({self.read(names, may_read=False)} * 3 + 1.4375), 0, 2)"
            if may_read
            else u,
        )

    def read(self, names, *, may_read=True):
        name, rank, size = self.dice.choice([*self.readable, *self.readable[-1:] * 3])
        site = ", ".join(self.coordinate(names, may_read=may_read) for _ in range(rank))
        return f"{name}[{site or '()'}]" + (f"[{self.dice.randrange(size)}]" if size > 1 else "")

    def condition(self, names):
        u, v = self.coordinate(names, may_read=False), self.coordinate(names, may_read=False)
        data = f"{self.read(names)} > 0.0625"
        tests = (f"{u} < {v}", f"{u} == 1", f"({u}) % 2 == 0", f"{u} >= 1", f"{u} != {v}")
        return self.pick(data, *(f"hl.Expr({test})" for test in tests))

    def value(self, names, depth=2):
        kind = self.dice.random() if depth else 0
        if kind < 0.25:
            return self.pick(*[self.read(names)] * 5, "(p + 0)", "(q + 0)")
        left, right = (self.value(names, depth - 1) for _ in range(2))
        if kind < 0.45:
            return self.pick(*UNARY).format(left)
        if kind < 0.55:
            return f"hl.select({self.condition(names)}, {left}, {right})"
        return self.pick(*BINARY).format(left, right)

    def domain(self, pure, rank=None):
        """Defines an RDom, and gives its RVars."""
        name, self.domains = f"r{self.domains}", self.domains + 1
        rank = rank or self.pick(1, 1, 2)
        sides = (f"({self.pick(0, 0, 1, -1)}, {self.pick(*EXTENTS)})" for _ in range(rank))
        self.lines.append(f"{name} = hl.RDom([{', '.join(sides)}])")
        rvars = [f"{name}.{letter}" for letter in "xy"[:rank]]
        if self.dice.random() < 0.25:
            self.lines.append(f"{name}.where({self.condition(pure + rvars)})")
        return rvars

    def reduction(self, pure):
        rvars = self.domain(pure)
        domain = rvars[0][:-2]
        body = f"({self.value(pure + rvars, 1)} * hl.cos(hl.f64({rvars[0]})))"
        return self.pick(
            f"hl.sum({body})",
            f"hl.product(hl.sin({body}) + 0.5)",
            f"hl.max(hl.maximum({domain}, {body}), hl.f64(-9))",
            f"hl.min(hl.minimum({body}), hl.f64(9))",
            f"hl.min(hl.argmin({body})[-1], hl.f64(9))",
        )

    def func(self, name):
        args, size = ["x", "y"][: self.pick(1, 1, 2, 2, 2, 0)], self.pick(1, 1, 1, 2)
        values = [self.value(args) for _ in range(size)]
        if self.dice.random() < 0.25:
            values[0] = self.pick(*BINARY).format(self.reduction(args), self.value(args, 0))
        self.lines.append(f'{name} = hl.Func("{name}")')
        self.lines.append(f"{name}[{', '.join(args) or '()'}] = {', '.join(values)}")
        for _ in range(self.pick(0, 0, 1, 1, 1, 2)):
            self.update(name, args, size)
        self.readable.append((name, len(args), size))

    def update(self, name, args, size):
        kind = self.pick("sum", "choice", "point", "scan", "scan", "any", "stores")
        pure = [arg for arg in args if self.dice.random() < 0.5]
        if kind == "scan" and len(pure) < len(args):
            rvars = self.domain(pure, len(args) - len(pure))
            walk = self.dice.sample(rvars, len(rvars))
            forms = ("{}", "{}", "n - {}", "2 * {}", f"{{}} + {self.pick('1', *pure)}")
            site = [arg if arg in pure else self.pick(*forms).format(walk.pop()) for arg in args]
        else:
            rvars = self.domain(pure) if kind != "point" else []
            site = [arg if arg in pure else self.walking(pure + rvars) for arg in args]
        names = pure + rvars

        def own(k=None, *, elsewhere=False):
            def moved(at):
                if kind == "scan":
                    return f"{at} + {self.pick(-2, -1, -1, 0, 1)}"
                return self.walking(names)

            at = [moved(c) if elsewhere and c not in pure else c for c in site]
            k = self.dice.randrange(size) if k is None else k
            return f"{name}[{', '.join(at) or '()'}]" + (f"[{k}]" if size > 1 else "")

        def term():
            mention = f" + hl.f64({rvars[0]}) / 8" if rvars else ""
            return f"({self.value(names, 1)}{mention})"

        def new_value(k):
            if kind == "sum" or (kind == "choice" and k and self.dice.random() < 0.5):
                return f"{own(k)} {self.pick('+', '-')} {term()}"
            if kind == "choice":
                e = term()
                keeps = (f"hl.max({own(k)}, {e})", f"hl.min({e}, {own(k)})")
                return self.pick(*keeps, f"hl.select({e} > {own(0)}, {term()}, {own(k)})", e)
            value = term()
            for _ in range(self.pick(1, 1, 2)):
                value = self.pick(*BINARY).format(own(elsewhere=True), value)
            return value

        target = list(site)
        values = [new_value(k) for k in range(size)]
        if kind == "stores" and (free := [d for d, arg in enumerate(args) if arg not in pure]):
            target[free[0]] = f"hl.scatter([{site[free[0]]}, {self.walking(names)}])"
            values = [f"hl.gather([{value}, {new_value(k)}])" for k, value in enumerate(values)]
        elif kind == "any" and len(pure) < len(args) and self.dice.random() < 0.3:
            d = next(d for d, arg in enumerate(args) if arg not in pure)
            target[d] = f"hl.clamp(hl.i32({own(elsewhere=True)} * 3 + 1.4375), 0, 2)"
        if rvars and kind != "sum" and self.dice.random() < 0.15:
            self.lines.append(f"{rvars[0][:-2]}.where({own(elsewhere=kind != 'choice')} < 0.5625)")
        elif size == 1 and kind != "stores" and self.dice.random() < 0.15:
            values = [f"hl.select({self.condition(names)}, {values[0]}, hl.undef(hl.Float(64)))"]
        self.lines.append(f"{name}[{', '.join(target) or '()'}] = {', '.join(values)}")

    def walking(self, names):
        """A coordinate for a dimension that is not pure."""
        return f"{self.coordinate(names)} + 0"

    def boundary(self, name):
        source, rank, size = self.dice.choice([one for one in self.readable if one[1]])
        kind = self.pick(*BOUNDARIES)
        sides = [(self.pick(0, 1), self.pick(*EXTENTS)) for _ in range(rank)]
        bounds = ", ".join(f"({low}, {extent})" for low, extent in sides)
        for site in ([f"{low} + n - n" for low, _ in sides], [f"{a} + {b} - 1" for a, b in sides]):
            read = f"{source}[{', '.join(site)}]"
            self.corners += [f"{read}[{k}]" for k in range(size)] if size > 1 else [read]
        exterior = f"({'q + 0, ' * size}), " if kind == "constant_exterior" else ""
        self.lines.append(f"{name} = hl.BoundaryConditions.{kind}({source}, {exterior}[{bounds}])")
        self.readable.append((name, rank, size))


class PlainDraft(Draft):
    """Stencils, resampling, boundaries and sums, which Halide 21 gets right but for ties."""

    def read(self, names, *, may_read=True):
        """No Var is in two coordinates."""
        name, rank, _ = self.dice.choice([*self.readable, *self.readable[-1:] * 3])
        forms = ("{}", "{}", "{} + 1", "{} - 2", "1 - {}", "{} / 2", "hl.clamp({}, 0, 2)")
        unused = ["hl.Expr(1)", "hl.Expr(0)", *self.dice.sample(names, len(names))]
        return f"{name}[{', '.join(self.pick(*forms).format(unused.pop()) for _ in range(rank))}]"

    def condition(self, names):
        return f"{self.read(names)} > 0.0625"

    def func(self, name):
        args = ["x", "y"][: self.pick(1, 2, 2)]
        site = f"{name}[{', '.join(args)}]"
        self.lines += [f'{name} = hl.Func("{name}")', f"{site} = {self.value(args)}"]
        for k in range(self.pick(0, 1, 1, 2)):
            self.lines.append(f"{name}r{k} = hl.RDom([(-1, 3)])")
            moved = [f"(x + {name}r{k}.x)", *args[1:]]
            self.lines.append(f"{site} += {self.value(moved, 1)} * b[{name}r{k}.x]")
        self.readable.append((name, len(args), 1))

    def boundary(self, name):
        source, rank, _ = self.dice.choice(self.readable)
        kind = self.pick(*BOUNDARIES[:-1])
        self.lines.append(f"{name} = hl.BoundaryConditions.{kind}({source}, {[(0, 3)] * rank})")
        self.readable.append((name, rank, 1))


def random_pipeline(seed, kind=Draft):
    draft = kind(seed)
    for k in range(draft.pick(1, 2, 2, 3)):
        if draft.dice.random() < 0.3:
            draft.boundary(f"edged{k}")
        draft.func(f"f{k}")
    name, rank, size = draft.readable[-1]
    site = ", ".join(["s.x", "s.y"][:rank]) or "()"
    total = " + ".join(
        f"{name}[{site}]" + (f"[{k}] * {k + 1}" if size > 1 else "") for k in range(size)
    )
    total = " + ".join([total, *draft.corners])
    draft.lines += [
        f"s = hl.RDom([(-1, {draft.pick('5', 'n + 2')}), (0, {draft.pick('3', 'n')})])",
        'loss = hl.Func("loss")',
        f"loss[()] = hl.sum(hl.sin(({total}) / 4 + hl.f64(s.x + 2 * s.y)))",
    ]
    return HEADER + "\n".join(draft.lines) + "\n"
