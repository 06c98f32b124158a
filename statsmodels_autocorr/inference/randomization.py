"""Fisher's randomization test for a regressor that is assigned to whole conversations."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations

import numpy as np

from ..arrays import Array, ratio, spans
from ..hints import Seed
from ..progress import with_progress


@dataclass(frozen=True)
class RandomizationTest:
    """The result of ``randomization_test``.

    Attributes
    ----------
    statistic : float
        The term's least-squares coefficient.
    pvalue : float
        The share of assignments, the real one among them, whose coefficient is at least as far from 0.
    n_perm : int
        The assignments tried.
    enumerated : bool
        Whether they are all that there are, so that the p-value has no simulation error.
    """

    statistic: float
    pvalue: float
    n_perm: int
    enumerated: bool


def _log_arrangements(values: Array) -> float:
    counts = np.unique(values, return_counts=True)[1]
    return math.lgamma(len(values) + 1) - sum(math.lgamma(count + 1) for count in counts)


def _arrangements(values: Array) -> Array:
    """Every distinct ordering of ``values``, one a row."""
    is_first = values == values[0]
    if is_first.all():
        return values[None]
    others, rows = _arrangements(values[~is_first]), []
    for places in combinations(range(len(values)), int((~is_first).sum())):
        rows.append(np.full((len(others), len(values)), values[0]))
        rows[-1][:, places] = others
    return np.concatenate(rows)


def _all_assignments(assigned: Array, strata: list[Array]) -> Iterator[Array]:
    choices = [_arrangements(assigned[members]) for members in strata]
    shape = [len(each) for each in choices]
    for span in spans(math.prod(shape), 2**20 // len(assigned)):
        batch = np.tile(assigned, (span.stop - span.start, 1))
        for members, each, chosen in zip(
            strata, choices, np.unravel_index(range(span.start, span.stop), shape), strict=True
        ):
            batch[:, members] = each[chosen]
        yield batch


def _random_assignments(assigned: Array, strata: list[Array], n_perm: int, seed: Seed) -> Iterator[Array]:
    generator = np.random.default_rng(seed)
    by_size: dict[int, list[Array]] = {}
    for members in strata:
        by_size.setdefault(len(members), []).append(members)
    stacks = [np.stack(alike) for alike in by_size.values()]
    for span in spans(n_perm, 2**20 // len(assigned)):
        batch = np.tile(assigned, (span.stop - span.start, 1))
        for members in stacks:
            batch[:, members] = generator.permuted(batch[:, members], axis=-1)
        yield batch


def randomization_test(
    assigned: Array, strata: Array, sizes: Array, totals: Array, n_perm: int, seed: Seed
) -> RandomizationTest:
    """Reassign ``assigned`` within ``strata``. All inputs have one row a conversation.

    ``totals`` are the sums of [Q, e] from the regression on the other columns, and ``sizes`` the sums of weights.
    """
    order = np.argsort(strata, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
    mixed = [members for members in parts if np.ptp(assigned[members]) > 0]
    if not mixed:
        raise ValueError("The term is constant within every stratum, so there is nothing to reassign.")

    def coefficients(batch: Array) -> Array:
        sums, squares = batch @ totals, batch**2 @ sizes
        spread = squares - (sums[:, :-1] ** 2).sum(axis=1)
        # An assignment that the other columns explain has no coefficient, and counts against the finding.
        return np.where(spread > 1e-10 * squares, ratio(sums[:, -1], spread), np.inf)

    log_count = sum(_log_arrangements(assigned[members]) for members in mixed)
    enumerated = log_count <= math.log(n_perm + 0.5)
    n_perm = round(math.exp(log_count)) if enumerated else n_perm
    batches = _all_assignments(assigned, mixed) if enumerated else _random_assignments(assigned, mixed, n_perm, seed)
    observed = float(coefficients(assigned[None])[0])
    tie = 1e-9 * np.abs(totals[:, -1]).sum() / (np.abs(assigned - assigned.mean()) @ sizes)
    as_large = sum(
        np.count_nonzero(abs(coefficients(batch)) >= abs(observed) - tie)
        for batch in with_progress(batches, n_perm, "randomization")
    )
    pvalue = as_large / n_perm if enumerated else (as_large + 1) / (n_perm + 1)
    return RandomizationTest(observed, float(pvalue), n_perm, enumerated)
