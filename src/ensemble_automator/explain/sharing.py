"""Lets the equations of several classes use the very same term, where each had found a slightly different one."""

from ensemble_automator.explain.algebra import tidy
from ensemble_automator.explain.expression import Sum, Term, inputs_in, size
from ensemble_automator.explain.fitting import Fit, Sample, with_constant
from ensemble_automator.explain.simplifying import rounded_outside

MOST_LOSS = 1.02  # the factor by which an equation's error may grow
MOST_OFFERS = 8  # for each term


def _kind(term: Term) -> tuple[frozenset[int], int]:
    return frozenset(inputs_in((term,))), size((Term(1.0, term.factors),))


class SharedTerms:
    def __init__(self) -> None:
        self._offers: dict[object, list[Term]] = {}

    def adopt(self, terms: Sum, sample: Sample, unit: float) -> Sum:
        """With earlier equations' terms in place of its own of the same inputs and size. It then offers its own."""
        first = best = Fit(with_constant(terms), sample, 0)
        for at, term in enumerate(first.terms):
            offers = self._offers.get(_kind(term), [])[:MOST_OFFERS]
            if term.factors not in [offer.factors for offer in offers]:
                fits = (Fit((*best.terms[:at], offer, *best.terms[at + 1 :]), sample, 0, near=best) for offer in offers)
                best = next((fit for fit in fits if fit.error <= MOST_LOSS * first.error), best)
        shared = terms if best is first else tidy(rounded_outside(best, unit))
        terms = shared if size(shared) == size(terms) else terms
        for term in terms:
            self._offers.setdefault(_kind(term), []).append(term)
        return terms
