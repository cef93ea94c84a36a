"""The problems that equation searches are measured on. Every third one was set aside while the search was tuned."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
import sympy
from sklearn import datasets
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

DATA = Path(os.environ.get("AUTOMATOR_DATA", "data"))
TRAINING_ROWS, TEST_ROWS, NOISE = 500, 2_000, 0.01

# Each is a formula, and the range of any variable that does not lie in [1, 5].
FORMULAS = {
    # Mechanics and relativity
    "gravitation": ("m1*m2/r**2", {}),
    "pendulum period": ("2*pi*sqrt(l/g)*(1 + t**2/16)", {"t": (0, 1.5)}),
    "projectile range": ("v**2*sin(2*t)/g", {"t": (0.1, 1.4)}),
    "relativistic mass": ("m/sqrt(1 - v**2/c**2)", {"v": (1, 2), "c": (3, 10)}),
    "added velocities": ("(u + v)/(1 + u*v/c**2)", {}),
    "centre of mass": ("(m1*r1 + m2*r2)/(m1 + m2)", {}),
    "damped oscillator": ("a*exp(-0.4*t)*cos(3*t)", {"t": (0, 5)}),
    "potential difference": ("g*m1*m2*(1/r2 - 1/r1)", {}),
    "kinetic energy": ("m*(u**2 + v**2 + w**2)/2", {}),
    # Electricity, optics and heat
    "lorentz force": ("q*(e + b*v*sin(t))", {}),
    "thin lens": ("1/(1/d1 + n/d2)", {}),
    "impedance": ("sqrt(r**2 + (w*l - 1/(w*c))**2)", {"w": (0.5, 2)}),
    "interference": ("i1 + i2 + 2*sqrt(i1*i2)*cos(d)", {}),
    "planck oscillator": ("w/(exp(w/(k*t)) - 1)", {}),
    "capacitor charge": ("v*(1 - exp(-t/(r*c)))", {}),
    "refraction": ("asin(n*sin(t))", {"n": (0, 1)}),
    "isothermal work": ("n*t*log(v2/v1)", {}),
    "barometric density": ("n*exp(-m*h/t)", {"m": (0.5, 2), "h": (0, 3)}),
    # Chemistry and biology
    "michaelis-menten": ("v*s/(k + s)", {"s": (0.1, 10)}),
    "arrhenius": ("a*exp(-e/(0.008314*t))", {"e": (10, 20), "t": (280, 600)}),
    "van der waals": ("0.08314*t/(v - b) - a/v**2", {"t": (250, 500), "b": (0.02, 0.2)}),
    "hill": ("d**2.5/(k**2.5 + d**2.5)", {"d": (0.1, 10)}),
    "logistic growth": ("k/(1 + 9*exp(-r*t))", {"r": (0.2, 1), "t": (0, 10)}),
    "body surface": ("0.007184*w**0.425*h**0.725", {"w": (20, 130), "h": (110, 200)}),
    "predator and prey": ("1.1*x*(1 - x/8) - 0.9*x*y/(1 + 0.5*x)", {}),
    "buffer acidity": ("p + log(a/h)/log(10)", {"a": (0.05, 2), "h": (0.05, 2)}),
    "lennard-jones": ("4*e*((s/r)**12 - (s/r)**6)", {"s": (0.9, 1), "r": (1, 2)}),
    # Economics and engineering
    "cobb-douglas": ("a*k**0.37*l**0.63", {"k": (1, 100), "l": (1, 100)}),
    "compound interest": ("p*(1 + r)**t", {"r": (0.01, 0.12), "t": (1, 30)}),
    "order quantity": ("sqrt(2*d*s/h)", {"d": (100, 5000)}),
    "annuity": ("p*r/(1 - (1 + r)**(-n))", {"r": (0.02, 0.12), "n": (5, 30)}),
    "wind chill": ("13.12 + 0.6215*t - 11.37*v**0.16 + 0.3965*t*v**0.16", {"t": (-30, 10), "v": (5, 80)}),
    "beam deflection": ("f*l**3/(4*e*b*h**3)", {"h": (1, 2), "l": (2, 4)}),
    "queue wait": ("a/(m*(m - a))", {"a": (0.5, 3), "m": (4, 8)}),
    "channel capacity": ("b*log(1 + s/n)/log(2)", {"s": (1, 50)}),
    "stopping distance": ("v*t + v**2/(19.6*(f + g))", {"v": (5, 40), "f": (0.3, 0.9), "g": (-0.1, 0.1)}),
    # Geometry, statistics and test functions
    "distance": ("sqrt((x2 - x1)**2 + (y2 - y1)**2)", {}),
    "normal density": ("exp(-(x - m)**2/(2*s**2))/(s*sqrt(2*pi))", {"x": (1, 3), "m": (1, 3), "s": (1, 3)}),
    "cone surface": ("pi*r*(r + sqrt(h**2 + r**2))", {}),
    "friedman 1": ("10*sin(pi*a*b) + 20*(c - 0.5)**2 + 10*d + 5*e", dict.fromkeys("abcde", (0, 1))),
    "nguyen 7": ("log(x + 1) + log(x**2 + 1)", {"x": (0, 2)}),
    "keijzer 11": ("x*y + sin((x - 1)*(y - 1))", dict.fromkeys("xy", (-3, 3))),
}


@dataclass(frozen=True)
class Problem:
    x: np.ndarray
    y: np.ndarray
    test_x: np.ndarray
    test_y: np.ndarray  # without noise, for a formula

    def error(self, predictions: np.ndarray) -> float:
        """The mean squared error as a share of the variance. Anything worse than the mean counts as 1."""
        with np.errstate(all="ignore"):
            return float(np.fmin(np.mean((predictions - self.test_y) ** 2) / self.test_y.var(), 1))


def _formula(name: str, rng: np.random.Generator) -> Problem:
    text, ranges = FORMULAS[name]
    expression = sympy.sympify(text)
    symbols = sorted(expression.free_symbols, key=str)
    x = np.column_stack([rng.uniform(*ranges.get(str(s), (1, 5)), TRAINING_ROWS + TEST_ROWS) for s in symbols])
    y, test_y = np.split(sympy.lambdify(symbols, expression)(*x.T), [TRAINING_ROWS])
    return Problem(x[:TRAINING_ROWS], y + rng.normal(0, NOISE * y.std(), len(y)), x[TRAINING_ROWS:], test_y)


def _table(file: str, target: str, drop: tuple[str, ...] = ()) -> tuple[np.ndarray, np.ndarray]:
    frame = pd.read_csv(DATA / file)
    features = pd.get_dummies(frame.drop(columns=[target, *drop]), drop_first=True, dtype=float)
    return features.fillna(features.median()).to_numpy(float), frame[target].to_numpy()


def _log_odds(model, x: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    chance = model.fit(x, labels).predict_proba(x)[:, 1].clip(1e-6, 1 - 1e-6)
    return x, np.log(chance / (1 - chance))


def _mlp():
    return make_pipeline(StandardScaler(), MLPClassifier((32,), alpha=1, max_iter=2_000, random_state=0))


def _forest(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return x, RandomForestRegressor(min_samples_leaf=5, random_state=0).fit(x, y).predict(x)


TABLES: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {
    "concrete": lambda: _table("concrete/concrete.csv", "strength"),
    "diabetes": lambda: datasets.load_diabetes(return_X_y=True, scaled=False),
    "power plant": lambda: _table("power_plant/power_plant.csv", "EP"),
    "loans, an MLP": lambda: _log_odds(_mlp(), *_table("loans/train.csv", "Loan_Status", ("Loan_ID",))),
    "breast cancer, boosted trees": lambda: _log_odds(
        HistGradientBoostingClassifier(max_iter=40, random_state=0), *datasets.load_breast_cancer(return_X_y=True)
    ),
    "diabetes, a forest": lambda: _forest(*datasets.load_diabetes(return_X_y=True, scaled=False)),
}
NAMES = [*FORMULAS, *TABLES]
SET_ASIDE = NAMES[2::3]


@cache
def _rows(name: str) -> tuple[np.ndarray, np.ndarray]:
    return TABLES[name]()


def problem(name: str, seed: int) -> Problem:
    rng = np.random.default_rng([seed, NAMES.index(name)])
    if name in FORMULAS:
        return _formula(name, rng)
    x, y = _rows(name)
    test, train = np.split(rng.permutation(len(y)), [len(y) // 4])
    x, y = np.ascontiguousarray(x), y.astype(float)
    return Problem(x[train], y[train], x[test], y[test])
