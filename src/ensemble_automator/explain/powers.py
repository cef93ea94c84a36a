"""The plainest form: y = x1^e1 + x2^e2 + ..., with no coefficients, and whole exponents that start at 1."""

import numpy as np

from ensemble_automator.explain.algebra import tidy
from ensemble_automator.explain.expression import Factor, Span, Sum, Term, alone, is_finite, size

EXPONENTS = np.arange(-10, 11)
_NODES = np.select([EXPONENTS == 0, EXPONENTS == 1], [0, 1], 3)


def search_powers(
    inputs: np.ndarray, target: np.ndarray, box: list[Span], max_size: int, budget: float, rng: np.random.Generator
) -> list[Sum]:
    """The best sum of each size. A step raises or lowers the one exponent that helps most, and keeps the others."""
    count, columns = len(inputs), np.arange(len(inputs))
    table = inputs[:, None] ** EXPONENTS[:, None].astype(float)  # (d, 21, n)
    usable = np.array(
        [[is_finite(alone(Factor("input", at, float(e))), box) for e in EXPONENTS] for at in range(count)]
    )
    usable &= np.abs(table).max(axis=2) < 1e100
    table[~usable] = 0
    squares, front = np.square(table).sum(axis=2), dict[int, tuple[float, Sum]]()
    now = best = np.where(usable[:, 11], 11, 10)  # places in EXPONENTS
    record, work = (np.inf, np.inf), 0.0
    while work < budget or not front:
        held = table[columns, now]
        others = target - held.sum(axis=0) + held  # (d, n): what is left for each column to fit
        errors = np.square(others).sum(axis=1)[:, None] - 2 * (table @ others[:, :, None])[:, :, 0] + squares
        zeros = np.sum(now == 10) - (now == 10)[:, None] + (EXPONENTS == 0)
        nodes = _NODES[now].sum() - _NODES[now][:, None] + _NODES + (zeros > 0)
        excess = np.where(usable, np.maximum(nodes + (count - zeros + (zeros > 0) > 1) - max_size, 0), np.inf)
        column, exponent = np.unravel_index(np.lexsort((errors.ravel(), excess.ravel()))[0], errors.shape)
        terms = tidy(tuple(Term(1.0, (Factor("input", at, float(EXPONENTS[e])),)) for at, e in enumerate(now)))
        here = excess[0, now[0]], float(np.square(others[0] - held[0]).sum())
        if not here[0] and here[1] <= front.get(size(terms), (np.inf,))[0]:
            front[size(terms)] = here[1], terms
        if here < record:
            record, best = here, now
        work += 200 + 8 * count + 0.0012 * table.size
        if (excess[column, exponent], errors[column, exponent]) < (here[0], errors[column, now[column]] * (1 - 1e-9)):
            now = np.where(columns == column, exponent, now)
        else:
            shaken = (best + rng.integers(-2, 3, count) * (rng.random(count) < 3 / count)).clip(0, 20)
            now = np.where(usable[columns, shaken], shaken, best)
    return [terms for _, terms in front.values()]
