"""Finds a sparse sum of powers by forward selection, with least squares for the coefficients."""

from collections.abc import Iterator
from decimal import ROUND_CEILING, ROUND_FLOOR, Context

import numpy as np
import pandas as pd

from ensemble_automator.explain.equation import Domain, Equation, Factor, Term, significant

EXPONENTS = (1.0, 2.0, 0.5, -1.0, 3.0, -0.5, -2.0)
MAX_TERMS = 10
MAX_ROWS = 5_000
MAX_FACTORS = 2_000  # kept after screening, which bounds memory on wide tables
MAX_LEVELS = 30
MAX_LEVERAGE = 0.2  # a power with more of its variance in one row describes that outlier, not the model
PLAIN_BONUS = 1.1  # a plain column or a category wins over a power or a step that is only slightly better


def _domain(known: np.ndarray) -> Domain:
    """The range seen, rounded outwards to a few more digits than tell its ends apart."""
    low, high = float(known.min()), float(known.max())
    digits = 3 + int(np.log10(max(abs(low), abs(high)) / (high - low)).clip(0, 14))
    down, up = (Context(digits, rounding).create_decimal for rounding in (ROUND_FLOOR, ROUND_CEILING))
    return Domain(float(down(repr(low))), float(up(repr(high))), significant(np.median(known), digits + 1))


def _factors(name: str, cells: pd.Series) -> Iterator[Factor]:
    least = max(3, len(cells) // 100)  # a condition must hold for this many rows, and fail for as many
    if least <= cells.isna().sum() <= len(cells) - least:
        yield Factor(name, "blank")
    if cells.dtype.kind != "f":
        counts = cells.value_counts().sort_index().sort_values(ascending=False, kind="stable")
        yield from (Factor(name, "equals", level) for level in counts[counts >= least].index[:MAX_LEVELS])
        return
    known = cells.dropna().to_numpy()
    if (distinct := len(np.unique(known))) < 2:
        return
    domain = _domain(known)
    for exponent in EXPONENTS if distinct > 2 else (1.0,):
        if (exponent > 0 or domain.low > 0) and (exponent.is_integer() or domain.low >= 0):
            yield Factor(name, "power", exponent, domain)
    cuts = np.quantile(known, np.linspace(0.1, 0.9, 9), method="lower") if distinct > 2 else []
    digits = 3 + int(np.log10(np.abs(known).max() / np.ptp(known)).clip(0, 14))
    for cut in sorted({significant(cut, digits) for cut in cuts}):
        if least <= (known > cut).sum() <= len(known) - least:
            yield Factor(name, "above", cut, domain)


def _unit_columns(factors: list[Factor], rows: pd.DataFrame) -> np.ndarray:
    """(n, factors): centred and of length 1; all zero where a factor is constant or overflows."""
    with np.errstate(all="ignore"):
        bank = np.array([factor(rows) for factor in factors]).reshape(len(factors), len(rows)).T
        peak = np.abs(bank).max(axis=0)
        bank = bank / np.where((peak > 1e-120) & (peak < 1e120), peak, np.nan)  # or its variance is out of range
        bank -= bank.mean(axis=0)
        length = np.linalg.norm(bank, axis=0)
        return np.where(length > 1e-12, bank / length, 0)


def _screen(rows: pd.DataFrame, outputs: np.ndarray) -> list[Factor]:
    """The factors of the columns most related to any output, up to the limit."""
    by_column = [list(_factors(name, cells)) for name, cells in rows.items()]
    if sum(map(len, by_column)) > MAX_FACTORS:
        centred = outputs - outputs.mean(axis=0)
        by_column.sort(key=lambda factors: -np.abs(_unit_columns(factors, rows).T @ centred).max(initial=0))
    return [factor for factors in by_column for factor in factors][:MAX_FACTORS]


def _select(gram: np.ndarray, alignment: np.ndarray, total: float, bonus: np.ndarray) -> Iterator[list[int]]:
    """Ever longer lists of factors. Each step adds the best one, then swaps earlier ones while that helps."""

    def gains(held: list[int]) -> np.ndarray:
        projection = np.linalg.solve(gram[np.ix_(held, held)], gram[held])
        novelty = gram.diagonal() - np.einsum("ij,ij->j", gram[held], projection)
        # Near-copies of held terms would come with huge coefficients that cancel, and read as nonsense.
        return np.where(novelty > 1e-3, (alignment - alignment[held] @ projection) ** 2 / np.maximum(novelty, 1e-3), 0)

    chosen: list[int] = []
    while len(chosen) < min(MAX_TERMS, len(gram)):
        gain = gains(chosen)
        if gain.max() <= 1e-4 * total:
            return
        chosen.append(int((gain * bonus).argmax()))
        for place in range(len(chosen) - 1):
            gain = gains(chosen[:place] + chosen[place + 1 :])
            if gain.max() > gain[chosen[place]] + 2e-3 * total:
                chosen[place] = int(gain.argmax())
        yield list(chosen)


def _fit(factors: list[Factor], rows: pd.DataFrame, output: np.ndarray) -> Equation:
    """Least squares, rounded to the fewest digits that leave the values all but unchanged."""
    design = np.array([factor(rows) for factor in factors]).reshape(len(factors), len(rows)).T
    typical, spread = design.mean(axis=0), design.std(axis=0)
    exact = np.linalg.lstsq((design - typical) / spread, output - output.mean())[0] / spread
    for digits in range(3, 18):
        coefficients = np.array([significant(value, digits) for value in exact])
        constant = significant(output.mean() - typical @ coefficients, digits)
        drift = constant + design @ coefficients - (output.mean() + (design - typical) @ exact)
        if np.sqrt(np.mean(drift**2)) <= 0.01 * output.std():
            break
    order = np.argsort(-np.abs(exact * spread), kind="stable")
    return Equation(constant, [Term(float(coefficients[i]), factors[i], float(typical[i])) for i in order])


def fit_equations(rows: pd.DataFrame, outputs: np.ndarray) -> list[list[Equation]]:
    """For each column of `outputs` (n, k), equations with 0, 1, 2, ... terms.

    Float columns of `rows` are numbers and all others are categories. Either may have blanks.
    """
    sample = np.sort(np.random.default_rng(0).permutation(len(rows))[:MAX_ROWS])
    rows, outputs = rows.iloc[sample], outputs[sample]
    factors = _screen(rows, outputs)
    bank = _unit_columns(factors, rows)
    plain = np.array([f.kind == "equals" or (f.kind == "power" and f.value == 1) for f in factors], dtype=bool)
    bank[:, ~plain & (np.square(bank).max(axis=0) > max(MAX_LEVERAGE, 10 / len(rows)))] = 0
    gram = bank.T @ bank
    equations = []
    for output in outputs.T:
        centred = output - output.mean() if np.ptp(output) else np.zeros(len(output))
        steps = _select(gram, bank.T @ centred, float(centred @ centred), np.where(plain, PLAIN_BONUS, 1))
        equations.append([_fit([factors[i] for i in chosen], rows, output) for chosen in [[], *steps]])
    return equations


def r_squared(truth: np.ndarray, estimate: np.ndarray) -> float:
    """1 - squared error / variance, pooled over columns. With no variance: 1 for an exact estimate, else 0."""
    error, variance = np.square(truth - estimate).sum(), np.square(truth - truth.mean(axis=0)).sum()
    return float(1 - error / variance) if np.ptp(truth, axis=0).any() else float(np.allclose(truth, estimate))


def pick(equations: list[Equation], rows: pd.DataFrame, output: np.ndarray) -> int:
    """The position of the shortest equation whose R² on these rows is within 0.01 of the best."""
    fits = np.array([r_squared(output, equation(rows)) for equation in equations])
    return int((fits >= fits.max() - 0.01).argmax())
