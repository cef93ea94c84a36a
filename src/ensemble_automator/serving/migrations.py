"""Brings a predictor's tree from each stored format to the next."""

from collections.abc import Callable
from typing import Any

import numpy as np

Tree = dict[str, Any]


def _joined(parts: list[Tree]) -> Tree:
    """Format 1 kept each part of a calibration apart, with its tied scores repeated."""
    firsts = [np.unique(part["scores"], return_index=True)[1] for part in parts]
    return {
        "scores": np.concatenate([np.append(p["scores"][at], np.nan) for p, at in zip(parts, firsts, strict=True)]),
        "weight_above": np.concatenate(
            [np.append(p["weight_above"][at], 0) for p, at in zip(parts, firsts, strict=True)]
        ),
        "starts": np.cumsum([0, *(len(at) + 1 for at in firsts)]),
        "units": np.array([round(part["weight_above"][0]) for part in parts]),
        "columns": len(parts),
        "grouped": False,
    }


def _from_1(tree: Tree) -> Tree:
    trust = tree["trust"]
    classes = trust.get("classes", [])
    if classes:
        present = np.isfinite(trust["centroids"]["centroids"]).all(axis=1)
        centroids = {
            "points": trust["centroids"]["centroids"][present],
            "starts": np.cumsum([0, *present]),
            "scale": trust["centroids"]["scale"],
        } | {"k": 1, "distance": "euclidean", "classes": None, "columns": None}
        marginal = {name: _joined(calibration["parts"]) for name, calibration in trust["marginal"].items()}
        trust = trust | {"centroids": centroids, "marginal": marginal, "for_sets": _joined(trust["for_sets"]["parts"])}
    else:
        trust = trust | {"difficulty": None, "calibration": _joined([trust["calibration"]])}
    column = {
        "name": tree["schema"]["target"],
        "kind": "category" if any(isinstance(label, str | bool) for label in classes) else "number",
        "keep_case": len({str(label).casefold() for label in classes}) < len(classes),
    }
    model = tree["model"] | {"kind": "ensemble"}
    return tree | {"trust": trust, "target": {"column": column, "classes": classes}, "model": model}


def _equation_from_2(old: Tree) -> Tree:
    """Format 2 had a constant plus terms of one factor, each of which described its own column."""
    inputs, terms, means = list[Tree](), list[Any]([[old["constant"], []]]), [old["constant"]]
    for term in old["terms"]:
        factor, kind = term["factor"], term["factor"]["kind"]
        own = {"column": factor["column"], "kind": "number" if factor["domain"] else kind, "domain": factor["domain"]}
        own |= {"level": factor["value"] if kind == "equals" else "", "mean": 0.0}  # only a shared term reads the mean
        inputs += [own] * (own not in inputs)
        plain = ["input", inputs.index(own), factor["value"] if kind == "power" else 1.0, 0.0]
        terms.append(
            [term["coefficient"], [["step", [[1.0, [plain]]], 1.0, factor["value"]] if kind == "above" else plain]]
        )
        means.append(term["coefficient"] * term["typical"])
    return {"inputs": inputs, "terms": terms, "means": means, "limits": None}


def _from_2(tree: Tree) -> Tree:
    old = tree["explanation"]
    return tree | {"explanation": old and old | {"equations": list(map(_equation_from_2, old["equations"]))}}


# Format 4 only added fields, for text, images and the monitor.
MIGRATIONS: dict[int, Callable[[Tree], Tree]] = {1: _from_1, 2: _from_2, 3: lambda tree: tree}
