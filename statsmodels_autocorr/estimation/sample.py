"""What the first pass over a design's rows finds. All of it adds up over shards."""

from collections import Counter
from typing import Any, NamedTuple

import numpy as np

from ..arrays import Array, few_values
from ..data.design import Design
from ..data.panel import Sequences
from ..data.source import too_large
from ..inference import response
from ..inference.autocorrelation import lag_one_sums
from ..inference.guard import COARSE_VALUES
from .basis import Pooled


class Sample(NamedTuple):
    n_missing: int
    nobs: int = 0
    way_sizes: Any = None
    n_absorbed: int = 0
    response_values: Any = None
    variation: Any = None
    pooled: Any = None
    names: Any = None


def survey(design: Design, within: Design | None = None) -> Sample:
    if not len(design.index):
        return Sample(design.n_missing)
    within = within or design
    design.panel.check_times()
    try:
        pooled = Pooled.of(within.values, design.weights)
    except OverflowError as error:
        raise too_large([*design.names, design.response_name][error.args[0]]) from None
    return Sample(
        design.n_missing,
        len(design.index),
        np.array([len(way) for way in design.panel.ways]),
        len(design.absorb) if design.absorb else 0,
        Counter(few_values(design.response, COARSE_VALUES)),
        response.variation(within.response, design.panel.groups),
        pooled,
        Counter([(design.response_name, *design.names)]),
    )


def metric_series(design: Design, name: str | None) -> tuple[Array, Sequences]:
    """A variable's values in series and time order. ``None`` is the user's choice of metric, or else the response."""
    name = design.metric if name is None else name
    if "metric" in design.extras and name == design.metric:
        present = ~np.isnan(design.extras["metric"])
        sequences = design.panel.sequences.take(present)
        return sequences.arrange(design.extras["metric"][present]), sequences
    row = design.names.index(name) if name in design.names else -1
    return design.panel.sequences.arrange(design.values[row]), design.panel.sequences


def autocorrelations(design: Design) -> tuple[Array, tuple[Counter[float], ...], Counter[int]] | None:
    """Sums for the default metric and then for each column, the columns' values, and the series' lengths."""
    if not len(design.index):
        return None
    # Only beside a two-valued response can a regressor be the metric.
    binary = design.metric is None and len(few_values(design.response, 2)) <= 2
    sums = np.zeros((len(design.names) + 1, 2))
    for row, name in zip(sums, [None, *design.names * binary], strict=False):
        values, sequences = metric_series(design, name)
        row[:] = lag_one_sums(values, sequences) if len(values) else 0
    distinct = tuple(Counter(few_values(row, 2) if binary else ()) for row in design.regressors)
    lengths = np.bincount(design.panel.sequences.sizes)
    return sums, distinct, Counter({int(n): lengths[n] for n in np.flatnonzero(lengths)})
