"""Compiled least squares for an expression laid out as an array of nodes, each before its children.

The outer coefficients are solved exactly for every value of the other numbers, which move by Levenberg-Marquardt
(variable projection). Derivatives come from one backward pass.
"""

import numpy as np

from ensemble_automator.compiled import kernel, subroutine

# A node's kind. Those from INPUT on are factors.
KINDS = ("terms", "term", "input", "sum", "exp", "log", "sin", "cos", "tanh", "abs", "max", "min", "step")
TERMS, TERM, INPUT, SUM, EXP, LOG, SIN, COS, TANH, ABS, MAX, MIN, STEP = range(len(KINDS))
# The columns of `nodes`. A slot is a number's place among those that are fitted, or -1. END is the node after the
# last descendant. `numbers` holds each node's coefficient or power, and its knot.
KIND, PARENT, END, COLUMN, SLOT, KNOT_SLOT = range(6)
# The planes of `work`, each (nodes, rows). A term's value leaves out its coefficient. The pulls are the derivatives
# of the output by a node's whole value, and by a factor's base.
VALUE, BASE, PULL, BASE_PULL = range(4)


@subroutine
def _dot(left: np.ndarray, right: np.ndarray) -> float:
    total = 0.0
    for row in range(len(left)):
        total += left[row] * right[row]
    return total


@subroutine
def _add(out: np.ndarray, scale: float, values: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] += scale * values[row]


@subroutine
def _product(out: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = left[row] * right[row]


@subroutine
def _scale(out: np.ndarray, scale: float, values: np.ndarray) -> None:
    for row in range(len(out)):
        out[row] = scale * values[row]


@subroutine
def _orthogonalise(vectors: np.ndarray, triangle: np.ndarray, start: int, stop: int, target: int) -> None:
    """Modified Gram-Schmidt on vectors start to stop, which then leave `target`. A dependent one is zeroed."""
    for at in range(start, stop + 1):
        place, taken = (at if at < stop else target), 0.0
        for earlier in range(at):
            along = triangle[earlier, place] = _dot(vectors[earlier], vectors[place])
            _add(vectors[place], -along, vectors[earlier])
            taken += along * along
        if at < stop:
            left = _dot(vectors[at], vectors[at])
            triangle[at, at] = 0.0 if left <= 1e-22 * taken else np.sqrt(left)
            _scale(vectors[at], 1 / triangle[at, at] if triangle[at, at] else 0.0, vectors[at])


@subroutine
def _back_substitute(triangle: np.ndarray, count: int, target: int, out: np.ndarray) -> None:
    for at in range(count - 1, -1, -1):
        left = triangle[at, target]
        for later in range(at + 1, count):
            left -= triangle[at, later] * out[later]
        out[at] = left / triangle[at, at] if triangle[at, at] else 0.0


@subroutine
def _raise(out: np.ndarray, base: np.ndarray, power: float) -> None:
    halves = abs(2 * power)
    if halves % 1 or halves > 24:
        for row in range(len(out)):
            out[row] = base[row] ** power
        return
    odd = halves % 2 == 1
    for row in range(len(out)):
        out[row] = np.sqrt(base[row]) if odd else 1.0
    for _ in range(int(halves) // 2):
        for row in range(len(out)):
            out[row] *= base[row]
    if power < 0:
        for row in range(len(out)):
            out[row] = 1 / out[row]


@subroutine
def _forward(nodes: np.ndarray, numbers: np.ndarray, inputs: np.ndarray, work: np.ndarray, first: bool) -> None:
    for node in range(len(nodes) - 1, 0, -1):
        kind, out, base, knot = nodes[node, KIND], work[VALUE, node], work[BASE, node], numbers[node, 1]
        if kind <= TERM:
            for row in range(len(out)):
                out[row] = kind
            child = node + 1
            while child < nodes[node, END]:
                part = work[VALUE, child]
                if kind == TERMS:
                    _add(out, numbers[child, 0], part)
                else:
                    for row in range(len(out)):
                        out[row] *= part[row]
                child = nodes[child, END]
        elif first or kind != INPUT or nodes[node, SLOT] >= 0:
            x = inputs[nodes[node, COLUMN]] if kind == INPUT else work[VALUE, node + 1]
            if kind <= SUM:
                _scale(base, 1.0, x)
            else:
                for row in range(len(out)):
                    base[row] = _apply(kind, x[row], knot)
            _raise(out, base, numbers[node, 0])


@subroutine
def _apply(kind: int, x: float, knot: float) -> float:
    if kind == EXP:
        return np.exp(x)
    if kind == LOG:
        return np.log(x)
    if kind == SIN:
        return np.sin(x)
    if kind == COS:
        return np.cos(x)
    if kind == TANH:
        return 1 - 2 / (1 + np.exp(2 * x))
    if kind == ABS:
        return abs(x)
    if kind == STEP:
        return 1.0 if x > knot else 0.0
    return x if (x > knot) == (kind == MAX) else knot


@subroutine
def _slope(kind: int, x: float, base: float) -> float:
    if kind == SUM:
        return 1.0
    if kind == EXP:
        return base
    if kind == LOG:
        return 1 / x
    if kind == SIN:
        return np.cos(x)
    if kind == COS:
        return -np.sin(x)
    if kind == TANH:
        return 1 - base * base
    if kind == STEP:
        return 0.0
    return 1.0 if base == x else -1.0 if kind == ABS else 0.0


@subroutine
def _backward(nodes: np.ndarray, numbers: np.ndarray, work: np.ndarray, basis: np.ndarray) -> None:
    """From the root's pull, fills the other pulls, and `basis` with the derivative by each inner number."""
    for node in range(1, len(nodes)):
        kind, parent, slot = nodes[node, KIND], nodes[node, PARENT], nodes[node, SLOT]
        value, base, pull, inward = work[VALUE, node], work[BASE, node], work[PULL, node], work[BASE_PULL, node]
        if kind == TERM:
            _scale(pull, 1.0, work[PULL, parent])
            if slot >= 0 and parent:
                _product(basis[slot], pull, value)
        elif kind >= INPUT:
            _scale(pull, numbers[parent, 0], work[PULL, parent])
            other, power = parent + 1, numbers[node, 0]
            while other < nodes[parent, END]:
                if other != node:
                    part = work[VALUE, other]
                    for row in range(len(pull)):
                        pull[row] *= part[row]
                other = nodes[other, END]
            for row in range(len(pull)):
                inward[row] = pull[row] * (power * value[row] / base[row] if base[row] else 1.0 * (power == 1))
            if slot >= 0:
                for row in range(len(pull)):
                    basis[slot, row] = pull[row] * value[row] * np.log(base[row]) if base[row] else 0.0
            if kind != INPUT:
                x, onward = work[VALUE, node + 1], work[PULL, node + 1]
                for row in range(len(pull)):
                    onward[row] = inward[row] * _slope(kind, x[row], base[row])
                if nodes[node, KNOT_SLOT] >= 0:
                    _scale(basis[nodes[node, KNOT_SLOT]], 1.0, inward)
                    _add(basis[nodes[node, KNOT_SLOT]], -1.0, onward)


@subroutine
def _solve_outer(
    nodes: np.ndarray,
    numbers: np.ndarray,
    work: np.ndarray,
    target: np.ndarray,
    floor: float,
    ceiling: float,
    basis: np.ndarray,
    triangle: np.ndarray,
    solution: np.ndarray,
) -> float:
    """Returns the squared error. A row does not count where target and output are both at or beyond a limit."""
    output, counts, last, error = work[VALUE, 0], work[PULL, 0], len(basis) - 1, 0.0
    for _ in range(3):
        node, outer = 1, 0
        while node < len(nodes):
            _product(basis[outer], counts, work[VALUE, node])
            node, outer = nodes[node, END], outer + 1
        _product(basis[last], counts, target)
        _orthogonalise(basis, triangle, outer - outer, outer, last)
        _back_substitute(triangle, outer, last, solution)
        for row in range(len(output)):
            output[row] = 0.0
        node = 1
        while node < len(nodes):
            numbers[node, 0] = solution[nodes[node, SLOT]]
            _add(output, numbers[node, 0], work[VALUE, node])
            node = nodes[node, END]
        changed, residual = 0.0, basis[last]
        for row in range(len(output)):
            low, high = max(target[row], output[row]) <= floor, min(target[row], output[row]) >= ceiling
            weight = 0.0 if low | high else 1.0
            changed += abs(weight - counts[row])
            counts[row], residual[row] = weight, weight * (target[row] - output[row])
        error = _dot(residual, residual)
        if changed <= 0.01 * len(output):
            break
    return error


@kernel("i8[:,:] f8[:,:]! f8[:,:] f8[:] f8 f8 i8 i8 f8 f8[:,:,:]! f8[:,:]! f8[:,:]! f8[:,:,:]!")
def solve(
    nodes: np.ndarray,
    numbers: np.ndarray,
    inputs: np.ndarray,
    target: np.ndarray,
    floor: float,
    ceiling: float,
    outer: int,
    steps: int,
    goal: float,
    work: np.ndarray,
    basis: np.ndarray,
    triangle: np.ndarray,
    scratch: np.ndarray,
) -> tuple[float, int]:
    """Fits `numbers` in place, giving up once `goal` is out of reach. Returns the squared error and the passes made.

    The root's pull marks the rows that count at the start. At the end, `basis` (slots + 1, rows) and `triangle` are the
    QR factors of the Jacobian. `scratch` is (4, slots + 1, 2 * slots).
    """
    slots, passes, damping, error, taken = len(basis) - 1, 0, 1e-4, np.inf, 0
    inner, damped, small, move, kept = slots - outer, scratch[0], scratch[1], scratch[2, 0], scratch[2, 1]
    reduced = scratch[3]
    while True:
        _forward(nodes, numbers, inputs, work, passes == 0)
        trial = _solve_outer(nodes, numbers, work, target, floor, ceiling, basis, triangle, move)
        passes += 1
        if trial < error or taken > steps:
            gained, error, taken, damping = error - trial, trial, taken + 1, damping / 10
            _backward(nodes, numbers, work, basis)
            _orthogonalise(basis, triangle, outer, slots, slots)
            promise = 0.0
            for at in range(inner):
                promise += triangle[outer + at, slots] ** 2
                for other in range(inner + 1):
                    reduced[other, at] = triangle[outer + at, outer + other] if other >= at else 0.0
            hopeless = taken > 2 and error - 4 * min(gained, promise) > goal
            if taken > steps or hopeless or not min(gained, promise) * len(target) > 0.2 * error:
                return error, passes
            for node in range(1, len(nodes)):
                for which in range(2):
                    if nodes[node, SLOT + which] >= outer:
                        kept[nodes[node, SLOT + which]] = numbers[node, which]
        elif passes == 1:
            return np.inf, passes
        else:
            damping = max(damping * 20, 1e-3)
            if damping > 1e3 or passes > 2 * steps + 2:
                taken = steps + 1  # one more pass, at the best numbers
        for at in range(inner + 1):
            _scale(damped[at], 1.0, reduced[at])
            if at < inner:
                damped[at, inner + at] = np.sqrt(damping * _dot(reduced[at], reduced[at]))
        _orthogonalise(damped, small, inner - inner, inner, inner)
        _back_substitute(small, inner, inner, move)
        for node in range(1, len(nodes)):
            for which in range(2):
                slot = nodes[node, SLOT + which]
                if slot >= outer:
                    numbers[node, which] = kept[slot] + (move[slot - outer] if taken <= steps else 0.0)


@kernel("f8[:,:]! f8[:,:]!")
def take_out(vectors: np.ndarray, triangle: np.ndarray) -> None:
    """Makes all but the last two vectors orthonormal, and takes them out of those two."""
    count = len(vectors) - 2
    _orthogonalise(vectors, triangle, count - count, count, count)
    _orthogonalise(vectors, triangle, count, count, count + 1)
