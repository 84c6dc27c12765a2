"""Time small pipelines of many kinds beside Halide, on one thread.

    python kinds.py --engine native
    CC=clang python kinds.py --engine native --only sobel,median

The pipelines are in kernels/, and turns.py describes the method.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass
from pathlib import Path

from kernels import KERNELS, Kit
from table import compare, options
from turns import Job, Side, agreeing, import_side


@dataclass(frozen=True)
class Kind:
    name: str

    def job(self, side: Side, scratch: Path) -> Job:
        hl, target = import_side(side, scratch)
        kit = Kit(hl)
        func, output = KERNELS[self.name](hl, kit)
        buffer = hl.Buffer(output)
        return agreeing(lambda: func.realize(buffer, target), [output], scratch)


def main() -> int:
    parser = options(__doc__)
    parser.set_defaults(seconds=0.3)
    return compare([Kind(name) for name in KERNELS], parser, parser.parse_args())


if __name__ == "__main__":
    sys.exit(main())
