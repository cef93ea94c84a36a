"""Synthetic tables with a known rule behind the target."""

import numpy as np
import pandas as pd


def customers(rows=400, seed=0):
    """Numbers, a category, a date, blanks and an ID. `spend` is a quantity, and `churn` a class."""
    rng = np.random.default_rng(seed)
    age, income = rng.integers(18, 80, rows), rng.normal(50_000, 12_000, rows).round(2)
    city = rng.choice(["Zürich", "São Paulo", "New York"], rows)
    signal = (age - 50) / 10 + (income - 50_000) / 12_000 + 1.5 * (city == "Zürich")
    return pd.DataFrame(
        {
            "customer_id": [f"C{number:06d}" for number in rng.permutation(900_000)[:rows]],
            "age": age,
            "income": np.where(rng.random(rows) < 0.05, np.nan, income),
            "city": pd.Series(city).mask(rng.random(rows) < 0.05),
            "joined": pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 900, rows), "D"),
            "spend": (1000 + 100 * signal + rng.normal(0, 30, rows)).round(2),
            "churn": np.where(signal + rng.logistic(0, 0.5, rows) > 1.2, "yes", "no"),
        }
    )
