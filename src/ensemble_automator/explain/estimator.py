"""The equation search as a scikit-learn estimator."""

from numbers import Integral, Real
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils import Tags, check_consistent_length, check_random_state
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_array, check_is_fitted, column_or_1d, validate_data

from ensemble_automator.errors import InputError
from ensemble_automator.explain.equation import Equation
from ensemble_automator.explain.inputs import MAX_LEVELS, as_levels
from ensemble_automator.explain.measures import r_squared, stability
from ensemble_automator.explain.policies import POLICIES
from ensemble_automator.explain.search import MAX_SIZE, Search, restarts_for
from ensemble_automator.explain.smoothing import fit_measured
from ensemble_automator.explain.wording import describe

_SCORED_ROWS = 50_000


class EquationRegressor(RegressorMixin, BaseEstimator):
    """Finds the best equation of each size, and picks one.

    X is an array or a DataFrame. Text and categorical columns become conditions such as `[area = Rural]`, and any cell
    may be blank. Every prediction is finite: numbers and the output are clipped to the equation's printed domain.

    Parameters
    ----------
    max_size
        The most nodes that `sympy()` may have.
    effort
        A counted amount of work: 1.0 takes about one CPU second.
    policy
        What orders the edits: the "learned" actor, or the baselines "random" and "greedy".
    random_state
        The same seed and data give the same equations.
    form
        "any", or "powers" for x1^e1 + x2^e2 + ... with whole exponents from -10 to 10 and no coefficients.
    trigonometry
        Whether sines and cosines may be used.
    n_jobs
        Processes for the restarts, of which there is one for each two units of effort. It does not change the result.

    Attributes
    ----------
    equation_
        The pick. It prints as text, and its `domain` gives the ranges.
    equations_
        A row for each size: `size`, `r2` on the training rows, `equation`, `domain` and `pick`.

    Examples
    --------
    >>> rows = pd.DataFrame(np.random.default_rng(0).uniform(1, 5, (200, 2)), columns=["mass", "radius"])
    >>> print(EquationRegressor().fit(rows, 6.67 * rows.mass / rows.radius**2).equation_)
    6.67 * mass / radius^2
    """

    _parameter_constraints: ClassVar = {
        "max_size": [Interval(Integral, 1, MAX_SIZE, closed="both")],
        "effort": [Interval(Real, 0, 10_000, closed="right")],
        "policy": [StrOptions(set(POLICIES))],
        "random_state": ["random_state"],
        "form": [StrOptions({"any", "powers"})],
        "trigonometry": ["boolean"],
        "n_jobs": [Integral, None],
    }

    def __init__(
        self,
        max_size: int = 40,
        effort: float = 1.0,
        policy: Any = "learned",
        random_state: Any = 0,
        *,
        form: Any = "any",
        trigonometry: bool = True,
        n_jobs: int | None = None,
    ) -> None:
        self.max_size = max_size
        self.effort = effort
        self.policy = policy
        self.random_state = random_state
        self.form = form
        self.trigonometry = trigonometry
        self.n_jobs = n_jobs

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.regressor_tags.poor_score = self.form == "powers"
        return tags

    def _rows(self, X: Any, fitting: bool) -> pd.DataFrame:
        if not isinstance(X, pd.DataFrame):
            X = pd.DataFrame(
                validate_data(self, X, reset=fitting, dtype=np.float64, ensure_all_finite=False), copy=False
            )
        else:
            validate_data(self, X, reset=fitting, skip_check_array=True)
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(X.shape[1])])
        columns = {str(name): cells.infer_objects() for name, (_, cells) in zip(names, X.items(), strict=True)}
        if fitting:
            if not X.size:
                raise InputError(f"X has {len(X)} rows and {X.shape[1]} columns, and needs at least one of each.")
            self._is_number = {name: _holds_numbers(cells) for name, cells in columns.items()}
        typed = {name: _typed(name, cells, self._is_number[name], fitting) for name, cells in columns.items()}
        return pd.DataFrame(typed, copy=False)

    def _target(self, y: Any, rows: pd.DataFrame) -> np.ndarray:
        if y is None:
            raise InputError("EquationRegressor requires y to be passed, but the target y is None.")
        target = check_array(column_or_1d(y, warn=True), ensure_2d=False, dtype=np.float64, input_name="y")
        check_consistent_length(rows, target)
        return target

    def fit(self, X: Any, y: Any) -> Self:
        self._validate_params()
        rows = self._rows(X, fitting=True)
        target = self._target(y, rows)
        seed = int(check_random_state(self.random_state).randint(2**31))
        settings = self.max_size, self.effort, restarts_for(self.effort), self.policy, self.form, self.trigonometry
        parallel = Parallel(self.n_jobs)
        ladder = fit_measured(
            rows, target, Search(*settings, seed), lambda run, jobs: parallel(map(delayed(run), jobs))
        )
        self._by_size = {equation.size: equation for equation in ladder.equations}
        self.equation_ = ladder.picked
        some = slice(None, None, len(rows) // _SCORED_ROWS + 1)
        self.equations_ = pd.DataFrame(
            {
                "size": equation.size,
                "r2": r_squared(target[some], equation(rows[some])),
                "equation": str(equation),
                "domain": equation.domain,
                "pick": equation is ladder.picked,
            }
            for equation in ladder.equations
        )
        return self

    def equation(self, size: int | None = None) -> Equation:
        """The pick, or the best equation with at most `size` nodes."""
        check_is_fitted(self)
        if size is None:
            return self.equation_
        if size < min(self._by_size):
            raise InputError(f"No equation has {size} nodes or fewer. The sizes are {list(self._by_size)}.")
        return self._by_size[max(each for each in self._by_size if each <= size)]

    def predict(self, X: Any, size: int | None = None) -> np.ndarray:
        return self.equation(size)(self._rows(X, fitting=False))

    def sympy(self, size: int | None = None) -> Any:
        return self.equation(size).sympy()

    def latex(self, size: int | None = None) -> str:
        return self.equation(size).latex()

    def describe(self, X: Any, output: str = "the output", size: int | None = None) -> list[str]:
        """What the equation says about rows like these, in a sentence for each column."""
        equation, rows = self.equation(size), self._rows(X, fitting=False)
        if len(rows) < 2:
            raise InputError(f"An equation is described over many rows, and X has {len(rows)}.")
        return describe(equation, rows, output)

    def stability(self, X: Any, y: Any, size: int | None = None) -> pd.Series:
        """By term, the share of resamples of these rows that keep it. Give rows that were not fitted."""
        equation, rows = self.equation(size), self._rows(X, fitting=False)
        return pd.Series(stability(equation, rows, self._target(y, rows)), dtype=float)


def _holds_numbers(cells: pd.Series) -> bool:
    """Numbers written as text count too, if there are too many different ones to be categories."""
    if isinstance(cells.dtype, pd.CategoricalDtype) or cells.dtype.kind != "O":
        return cells.dtype.kind in "biuf"
    known = cells.dropna()
    all_read = pd.to_numeric(known.astype(object), errors="coerce").notna().all()
    return bool(all_read and (pd.api.types.infer_dtype(known) != "string" or known.nunique() > MAX_LEVELS))


def _typed(name: str, cells: pd.Series, is_number: bool, fitting: bool) -> Any:
    if cells.dtype.kind in "mMc":
        raise InputError(f"The column {name!r} holds {cells.dtype}. Turn it into real numbers, such as days, or text.")
    if not is_number:
        return as_levels(cells).array
    try:
        values = cells.to_numpy(dtype=np.float64, na_value=np.nan)
    except TypeError, ValueError:
        raise InputError(
            f"The column {name!r} held numbers when it was fitted, and now holds something else."
        ) from None
    if fitting and np.isinf(values).any():
        raise InputError(f"The column {name!r} holds infinity. Use NaN for a blank.")
    return values
