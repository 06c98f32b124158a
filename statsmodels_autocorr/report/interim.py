"""The earlier, positional facts of a result, read as `TableFacts`."""

from typing import Any, NamedTuple

import numpy as np

from .facts import ODDS_RATIOS, ClusterCount, TableFacts

ERROR_NAMES = {
    "guarded": "guarded CR2",
    "cluster": "CR1",
    "chelton": "Chelton",
    "nonrobust": "naive",
    "hac-panel": "Newey-West",
}


class PositionalFacts(NamedTuple):
    kind: str
    fit: dict[str, float]
    response: str
    terms: dict[str, list[str]]
    described: Any
    absorbed: Any
    two_way: bool


def facts_of(result: Any) -> TableFacts:
    old = result._table_facts()
    if isinstance(old, TableFacts):
        return old
    errors = ERROR_NAMES.get(result.cov_type, result.cov_type)
    if old.two_way and result.cov_type not in ("nonrobust", "chelton", "hac-panel"):
        errors = "two-way " + errors.replace("CR2", "CR3")
    return TableFacts(
        fitted=result,
        kind=old.kind,
        response=old.response,
        terms=old.terms,
        from_formula=bool(getattr(result.model, "formula", None)),
        errors=errors,
        clusters=[ClusterCount("", int(size)) for size in result._analysis.regression.way_sizes],
        described=list(result.params.index[old.described]),
        measures=old.fit,
        absorbed=[] if old.absorbed is None else [str(name) for name in np.atleast_1d(old.absorbed)],
        ratio_name=ODDS_RATIOS if old.kind == "Logit" else "",
    )


def guarded_of(result: Any) -> Any:
    return getattr(result, "guarded", np.zeros(len(result.params), bool))
