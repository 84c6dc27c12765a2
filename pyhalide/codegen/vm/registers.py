"""Register allocation, by a linear scan. A frame is as large as the code needs: nothing spills."""

from __future__ import annotations

from collections.abc import Sequence

from pyhalide.codegen.vm.code import Address, Instruction, Label, Register, Temporary


def place_labels(body: Sequence[Instruction | Label]) -> None:
    """Gives each label its position."""
    position = 0
    for item in body:
        if isinstance(item, Label):
            item.position = position
        else:
            position += 1 + len(item.operands)


def allocate_registers(body: Sequence[Instruction | Label], reserved: int) -> tuple[int, int]:
    """Gives a slot to each register without one, and counts the scalar and the vector slots.

    The first `reserved` scalar slots are taken. No instruction's result shares an operand's slot.
    """
    first, last = _lifetimes(body)
    dying = sorted(last, key=last.__getitem__)
    counts: dict[type, int] = {Register: reserved, Temporary: 0}
    free: dict[type, list[int]] = {Register: [], Temporary: []}
    dead = 0
    for register, start in first.items():
        while last[dying[dead]] < start:
            free[type(dying[dead])].append(dying[dead].slot)
            dead += 1
        kind = type(register)
        if free[kind]:
            register.slot = free[kind].pop()  # the last one freed is the warmest
        else:
            register.slot = counts[kind]
            counts[kind] += 1
    return counts[Register], counts[Temporary]


_Positions = dict[Register | Temporary, int]


def _lifetimes(body: Sequence[Instruction | Label]) -> tuple[_Positions, _Positions]:
    """Where each register is first and last needed. One that enters a loop lasts all through it."""
    loop_ends = _loop_ends(body)
    first: _Positions = {}
    last: _Positions = {}
    loops: list[tuple[int, int]] = []  # where each loop around the instruction starts and ends
    top = -1  # where the innermost starts
    for at, item in enumerate(body):
        if type(item) is not Instruction:
            if item in loop_ends:
                loops.append((top := at, loop_ends[item]))
            continue
        for register in _mentioned(item):
            if register not in first:
                first[register] = at
            last[register] = at
            if (born := first[register]) < top:
                for start, end in loops:
                    if start > born:
                        last[register] = end
                        break
        if loops and loops[-1][1] == at:
            loops.pop()
            top = loops[-1][0] if loops else -1
    return first, last


def _loop_ends(body: Sequence[Instruction | Label]) -> dict[object, int]:
    """For each label that starts a loop, where the jump back to it is."""
    seen: set[object] = set()
    ends: dict[object, int] = {}
    for at, item in enumerate(body):
        if type(item) is not Instruction:
            seen.add(item)
        elif item.operands and item.operands[-1] in seen:
            ends[item.operands[-1]] = at
    return ends


def _mentioned(instruction: Instruction) -> list[Register | Temporary]:
    """Its registers that have no slot yet."""
    found: list[Register | Temporary] = []
    for operand in instruction.operands:
        if type(operand) is Register or type(operand) is Temporary:
            if operand.slot < 0:
                found.append(operand)
        elif type(operand) is Address and operand.base.slot < 0:
            found += (operand.base, *operand.base.targets)
    return found
