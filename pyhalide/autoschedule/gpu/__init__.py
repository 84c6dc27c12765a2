"""The schedules of a GPU.

`space` decides where each Func goes, which makes `kernels`. Given one of the `tilings`, a kernel
has `launches`: loops, and `homes` for its data. `walks` and `warps` count what those loops ask of
memory, `features` makes a row of that, and `directives` writes the schedule.
"""
