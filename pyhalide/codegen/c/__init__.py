"""Emits a flat Program as C that needs no headers, for gcc or clang.

| File | Job |
|---|---|
| `program` | the entry point; start here |
| `functions`, `storage`, `survey` | statements: loops, closures, atomics, allocations |
| `legalize`, `offsets`, `nodes` | vectors of indices as a base plus narrow offsets |
| `narrowing`, `ranges`, `conversions`, `idioms` | integers in the narrowest lanes, and x86's own |
| `strided`, `guesses`, `bit_counts` | loads and functions in terms of quicker vector operations |
| `expressions` | a variable for each node, and calls of the runtime |
| `scalars`, `vectors`, `memory` | the text of operations, loads and stores |
| `registers` | vectors split to the width of the target's registers |
| `helpers`, `accessors` | small C functions, for operations and for parts of a register |
| `source`, `target` | the text itself, and instruction sets |
"""

ENTRY = "pyhalide_entry"
