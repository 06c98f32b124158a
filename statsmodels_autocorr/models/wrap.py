"""Clustered inference for a statsmodels result that the user already has."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.discrete import discrete_model
from statsmodels.genmod import generalized_linear_model
from statsmodels.regression import linear_model

from ..arrays import Array
from ..data.build import from_arrays
from ..data.design import Roles
from ..data.formulas.coding import Coding
from ..data.formulas.engines import FormulaicEngine, PatsyEngine
from ..data.formulas.formula import Formula
from ..data.source import Source
from ..exceptions import OptionError
from ..shards import Shards
from .clustered_model import caller_scope
from .generalized import GLM, Logit, Probit
from .linear import OLS, WLS

COUNTERPARTS: dict[type, Any] = {
    linear_model.OLS: OLS,
    linear_model.WLS: WLS,
    discrete_model.Logit: Logit,
    discrete_model.Probit: Probit,
    generalized_linear_model.GLM: GLM,
}


def wrap(
    result: Any,
    groups: Any,
    *,
    time: Any = None,
    series: Any = None,
    metric: Any = None,
    subset: Any = None,
    data: Any = None,
    **fit_options: Any,
) -> Any:
    """Give a fitted statsmodels model clustered inference. The original is left as it is.

    Parameters
    ----------
    result : statsmodels results
        From ``OLS``, ``WLS``, ``Logit``, ``Probit`` or ``GLM``, by formula or on arrays.
    groups, time, series, metric, subset
        As in :func:`statsmodels_autocorr.formula.api.ols`. Arrays may cover all rows, or only those that the model
        kept.
    data : DataFrame, optional
        Where to look names up. By default the formula's frame.
    **fit_options
        Passed to ``fit``, such as ``cov_type``.

    Returns
    -------
    ClusteredResults
    """
    theirs: Any = getattr(result, "model", None)
    _check_supported(result, theirs)
    specs = {"groups": groups, "time": time, "series": series, "metric": metric, "subset": subset}
    frame, places = _locate(theirs, data, groups)

    def on_all_rows(values: Array) -> Array:
        """Rows that statsmodels dropped come back as gaps, so that their neighbours are not taken as adjacent."""
        if len(places) == len(frame) and (np.diff(places) > 0).all():
            return values
        spread = np.full((len(frame), *values.shape[1:]), np.nan)
        spread[places] = values
        return spread

    kind = COUNTERPARTS[type(theirs)]
    extras = {"offset": getattr(theirs, "offset", None), "weights": theirs.weights if kind is WLS else None}
    name = theirs.endog_names if isinstance(theirs.endog_names, str) else theirs.endog_names[0]
    endog = {name: theirs.endog}
    if kind is GLM:
        extras["exposure"] = None if theirs.exposure is None else np.exp(theirs.exposure)
        extras["weights"] = theirs.var_weights if (theirs.var_weights != 1).any() else None
        if (theirs.n_trials != 1).any():
            endog = {name: theirs.endog * theirs.n_trials, "failures": (1 - theirs.endog) * theirs.n_trials}
    roles = Roles(
        **specs, **{role: on_all_rows(np.asarray(each, float)) for role, each in extras.items() if each is not None}
    )
    design = from_arrays(
        pd.DataFrame({key: on_all_rows(values) for key, values in endog.items()}, index=frame.index, copy=False),
        pd.DataFrame(on_all_rows(theirs.exog), index=frame.index, columns=theirs.exog_names, copy=False),
        roles,
        Source(frame, indexed=hasattr(theirs.data.orig_endog, "index") or data is not None),
    )
    if isinstance(getattr(theirs, "formula", None), str):
        design = replace(design, coding=_coding(theirs, caller_scope(0)))
    model = kind.from_designs(Shards(design), design.coding, **({"family": theirs.family} if kind is GLM else {}))
    if design.coding:
        model.formula = theirs.formula
    return model.fit(**fit_options)


def _check_supported(result: Any, model: Any) -> None:
    if type(model) not in COUNTERPARTS:
        kind = type(result if model is None else model)
        raise OptionError(
            f"wrap takes a fitted statsmodels OLS, WLS, Logit, Probit or GLM, not {kind.__module__}.{kind.__name__}."
        )
    if (
        hasattr(result, "constraints")
        or any(word in type(result).__name__ for word in ("Regularized", "L1"))
        or getattr(result, "regularized", False)
    ):
        raise OptionError("wrap cannot take a constrained or penalised fit.")
    if model.endog is None:
        raise ValueError("wrap needs the model's data, and remove_data() has removed it.")
    if np.any(getattr(model, "freq_weights", 1) != 1):
        raise OptionError("wrap cannot take freq_weights: repeated turns have no order. Repeat the rows instead.")
    if type(model) is linear_model.OLS and getattr(model, "offset", None) is not None:
        raise OptionError("wrap cannot take an OLS offset. Subtract it from the response.")


def _locate(model: Any, data: Any, groups: Any) -> tuple[pd.DataFrame, Array]:
    """The frame that names refer to, and the place in it of each of the model's rows."""
    n_used, labels = len(model.endog), model.data.row_labels
    dropped = list(getattr(model.data, "missing_row_idx", None) or [])
    places = np.delete(np.arange(n_used + len(dropped)), dropped)
    frame = getattr(model.data, "frame", None) if data is None else data
    if frame is not None:
        frame = frame.to_pandas() if hasattr(frame, "to_pandas") else pd.DataFrame(frame)
        if len(frame) != n_used + len(dropped) or not (labels is None or frame.index[places].equals(labels)):
            if labels is None or not frame.index.is_unique or not labels.isin(frame.index).all():
                raise ValueError("The frame no longer matches the model's rows. Pass the one that was fitted as data=.")
            places = frame.index.get_indexer(labels)
    only_used = not isinstance(groups, pd.Series | str) and np.shape(groups)[:1] == (n_used,)
    if frame is not None:
        return (frame.iloc[places], np.arange(n_used)) if only_used and len(frame) > n_used else (frame, places)
    if isinstance(groups, pd.Series) and labels is not None and len(groups) == n_used + len(dropped):
        only_used = not groups.index[places].equals(labels)
        index = labels if only_used else groups.index
    else:
        only_used = np.shape(groups)[:1] != (n_used + len(dropped),) or not dropped
        index = (
            (pd.RangeIndex(n_used) if labels is None else labels)
            if only_used
            else _with_gaps(labels, places, len(dropped))
        )
    return pd.DataFrame(index=index), np.arange(n_used) if only_used else places


def _with_gaps(labels: pd.Index | None, places: Array, n_dropped: int) -> pd.Index:
    """An index over all rows. The dropped rows' labels are lost, and never shown."""
    rows = np.arange(len(places) + n_dropped)
    return pd.Index(rows) if labels is None else labels[np.searchsorted(places, rows).clip(max=len(places) - 1)]


def _coding(model: Any, scope: Mapping[str, Any]) -> Coding:
    """The model's own coding, so that predictions are made as the user's model makes them."""
    table, spec = Source(model.data.frame), model.data.model_spec
    formula = Formula(model.formula, table, scope, as_written=True)
    is_patsy = isinstance(spec, patsy.DesignInfo)
    coding = Coding(
        formula,
        {name: table.column(name, "The formula") for name in formula.columns},
        "patsy" if is_patsy else "formulaic",
    )
    coding.engine = PatsyEngine(None, spec) if is_patsy else FormulaicEngine(None, spec, formula.namespace)
    return coding
