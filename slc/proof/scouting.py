"""Simulating a box's centre, to learn what is worth trying to show. No proof rests on it."""

import numpy as np

from slc.proof import operations as op
from slc.proof.affine import Machine
from slc.proof.compiling import inner
from slc.proof.following import Course, Scratch, fate
from slc.proof.partition import FAILED, UNDECIDED
from slc.proof.relaxations import HUGE, value


@inner
def scout(machine: Machine, course: Course, scratch: Scratch) -> tuple[int, int]:
    """What becomes of the centre in plain floats, and after how many samples."""
    instructions, terms, rows = machine.instructions, machine.terms, machine.rows
    n, end, steps = len(scratch.low), len(rows), 4 * course.patience
    for i in range(n):
        rows[n + i].point = 0.5 * (scratch.low[i] + scratch.high[i])
    for step in range(steps):
        for index in range(np.uint64(2 * n), np.uint64(end)):
            instruction = instructions[index]
            operation, first, result = instruction.operation, instruction.first, instruction.p
            if instruction.gate >= 0 and rows[instruction.gate].point == 0:
                result = 0.0
            elif operation <= op.LAYER:
                even = odd = 0.0  # two chains of additions overlap
                for t in range(first, instruction.last):
                    even, odd = odd, even + terms[t].weight * rows[terms[t].row].point
                result += even + odd
            else:
                x = rows[terms[first].row].point
                if operation == op.CLIP:
                    result = min(max(x, result), instruction.q)
                elif operation == op.PRODUCT:
                    result = x * rows[terms[first + 1].row].point
                elif operation == op.WHERE:
                    result = rows[terms[first + 2 - (x > 0)].row].point
                else:
                    result = value(operation, x, result, instruction.q)
            rows[index].point = result
        for i in range(end - 2 * n, end):
            if not abs(rows[i].point) < HUGE:
                return FAILED, step
            rows[i].low = rows[i].high = rows[i].point
        for limit in course.limits:
            if not limit.low <= rows[limit.row].point <= limit.high:
                return FAILED, step
        status = fate(rows, course, scratch.stack)
        if status != UNDECIDED:
            return status, step
        for i in range(n):
            rows[n + i].point = rows[end - 2 * n + i].point
    return UNDECIDED, steps
