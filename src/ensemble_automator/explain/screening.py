"""Orders the inputs by what each adds to those before it, and keeps the few that a search can use."""

import numpy as np

MOST_INPUTS, FEWEST_INPUTS = 20, 12
_MOST_PAIRED = 400


class Screen:
    """For inputs (d, n). Each stands for a small basis: its values, and a cubic in their ranks."""

    def __init__(self, values: np.ndarray) -> None:
        count, rows = values.shape
        self._bases = np.zeros((count, 4, rows), np.float32)
        for basis, own in zip(self._bases, values, strict=True):
            _, places, ties = np.unique(own, return_inverse=True, return_counts=True)
            ranks = (np.cumsum(ties) - ties / 2)[places] / rows - 0.5
            shifted = own / 2 - own[0] / 2
            vectors = np.array([np.ones(rows), ranks, ranks**2, ranks**3, shifted / (np.abs(shifted).max() or 1)])
            unit, triangle = np.linalg.qr(vectors.T)
            basis[: len(triangle) - 1] = (unit * (np.abs(triangle.diagonal()) > 1e-7)).T[1:]

    def __call__(self, target: np.ndarray) -> list[int]:
        count, _, rows = self._bases.shape
        residual = (target - target.mean()).astype(np.float32)
        held, chosen, useful = np.empty((0, rows), np.float32), list[int](), 0
        chance = 2 * np.log(count + 1) + 12  # about the most that an unrelated input gains, in variances
        for _ in range(min(count, MOST_INPUTS)):
            # With few rows a cubic would use them up, so the straight line alone counts.
            bases = self._bases[:, : 4 if rows > 200 else 1]
            gains = np.square(bases @ residual).sum(axis=1)
            gains[chosen] = -1
            chosen.append(best := int(gains.argmax()))
            useful += gains[best] > chance * residual.var()
            unit, triangle = np.linalg.qr((bases[best] - bases[best] @ held.T @ held).T)
            new = unit.T[np.abs(triangle.diagonal()) > 1e-3]
            held, residual = np.vstack([held, new]), residual - new @ residual @ new
        if count <= FEWEST_INPUTS:
            return chosen
        ordered = dict.fromkeys([*chosen[: min(useful, FEWEST_INPUTS)], *self._paired(residual, chosen), *chosen])
        return list(ordered)[: np.clip(len(ordered) - len(chosen) + useful + 2, FEWEST_INPUTS, MOST_INPUTS)]

    def _paired(self, residual: np.ndarray, chosen: list[int]) -> list[int]:
        """Inputs that matter only through a product, as in x * y about zero."""
        lines, squares = self._bases[:, 0], residual**2 - np.mean(residual**2)
        likely = np.argsort(-np.square(self._bases @ squares).sum(axis=1), kind="stable")[:_MOST_PAIRED]
        places = np.union1d(likely, chosen)
        weighted = lines[places] * residual
        scores = np.triu((weighted @ lines[places].T) ** 2 / (weighted**2 @ lines[places].T ** 2 + 1e-30), 1).ravel()
        best = np.argsort(-scores, kind="stable")[:4]
        pairs = np.unravel_index(best[scores[best] > 4 * np.log(len(places)) + 4], (len(places),) * 2)
        return places[np.ravel(pairs, order="F")].tolist()
