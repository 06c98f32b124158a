"""The two-stage screen of many metrics against a few labels."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from scipy import stats
from tqdm import tqdm

from ..arrays import Array, per_contrast, spans
from ..data.design import Roles
from ..data.panel import hash_ids
from ..data.read import read_frames
from ..inference import pearson
from ..inference.autocorrelation import mean_lag_one
from ..inference.bootstrap import RememberedResampling, Resampling
from ..inference.chelton import chelton_df, effective_n
from ..inference.covariances import Chelton, Covariance, Guarded, Ordinary
from ..inference.estimates import Contrasts, Estimates
from ..inference.regression import Regression
from ..options import as_seed, check_choice, check_count, check_flag, check_share, suggestion
from ..shards import Shards
from .columns import Columns, as_names, check_conversations
from .pairs import Pairs, read_batch
from .screen_result import ScreenResult

COLUMNS = [
    *("metric", "label", "family", "n", "n_groups", "r", "ci_low", "ci_high", "rho1", "n_eff"),
    *("p_naive", "q_naive", "p_chelton", "p_boot", "p_final", "two_stage"),
    *("p_robust", "q_robust", "confirmed", "r_detrended", "q_detrended", "note"),
]
# Metrics are screened in batches of about this many values, or pairs times conversations, which bounds the memory.
BATCH_VALUES, BATCH_PRODUCTS, MAX_BATCH = 2**23, 2**20, 128


@dataclass(frozen=True)
class Settings:
    metrics: list[Any]
    labels: list[Any]
    families: dict[Any, Any]
    method: str
    within: bool
    q: float
    alpha: float
    resampling: Resampling


def screen(
    data: Any,
    metrics: Any,
    labels: Any,
    *,
    groups: Any,
    time: Any = None,
    series: Any = None,
    families: Mapping[Any, Any] | None = None,
    method: str = "pearson",
    q: float = 0.05,
    alpha: float = 0.05,
    n_boot: int = 2000,
    rng: Any = 0,
    subset: Any = None,
    within: bool = False,
    covar: Any = None,
) -> ScreenResult:
    """Correlate every metric with every label, and say which findings survive clustering.

    Each pair uses the rows where both columns are present, and has the numbers of
    ``corr("metric ~ label", metric="metric")``.

    Parameters
    ----------
    data : DataFrame
        pandas, polars or Dask, with one row a turn.
    metrics, labels : list of str
        Column names. Labels may be 0/1, boolean or ratings.
    groups, time, series, subset
        As in :func:`statsmodels_autocorr.formula.api.ols`, with one column in ``groups``.
    families : dict, optional
        Each metric's family, or each family's list of metrics. Without it every metric is its own.
    method, within, covar
        As in :func:`statsmodels_autocorr.formula.api.corr`.
    q : float, default 0.05
        The false discovery rate.
    alpha : float, default 0.05
        The level of the paper's second stage, and one less the intervals' level.
    n_boot, rng
        As in ``fit``.

    Returns
    -------
    ScreenResult
    """
    metrics, labels = as_names(metrics, "metrics"), as_names(labels, "labels")
    settings = Settings(
        metrics,
        labels,
        _family_of(metrics, families),
        check_choice("method", method, pearson.METHODS),
        check_flag("within", within),
        check_share("q", q),
        check_share("alpha", alpha),
        Resampling(check_count("n_boot", n_boot, 2), as_seed(rng)),
    )
    return run(data, Roles(groups, time, series, subset=subset, covar=covar), settings)


def _family_of(metrics: list[Any], families: Mapping[Any, Any] | None) -> dict[Any, Any]:
    if families is None:
        return {metric: metric for metric in metrics}
    given: dict[Any, Any] = {}
    for key, value in dict(families).items():
        for metric, family in ((each, key) for each in value) if is_list_like(value) else [(key, value)]:
            if given.setdefault(metric, family) != family:
                raise ValueError(f"families puts {metric!r} in both {given[metric]!r} and {family!r}.")
    unassigned = [metric for metric in metrics if metric not in given]
    if unassigned and (strays := [name for name in given if name not in metrics]):
        raise ValueError(
            f"families names {strays[0]!r}, which is not among the metrics.{suggestion(strays[0], unassigned)}"
        )
    return {metric: given.get(metric, "other") for metric in metrics}


def _extent(columns: Columns) -> tuple[int, int, list[Array], list[int]]:
    n_covariates = 0 if columns.covar is None else len(columns.covar)
    return len(columns.panel.groups.codes), columns.n_unplaced, [hash_ids(columns.panel.groups.ids)], [n_covariates]


def run(data: Any, roles: Roles, settings: Settings) -> ScreenResult:
    frames = read_frames(data, roles, settings.metrics + settings.labels, "metrics or labels")
    pearson.check_options(settings.method, settings.within, frames.in_memory)
    shards, lazy = frames.map(Columns.of, roles), not frames.in_memory
    n_turns, n_unplaced, hashes, (n_covariates, *_) = shards.sum(_extent) or (0, 0, [np.empty(0)], [0])
    conversations = np.concatenate(hashes)
    check_conversations(len(conversations))
    # On Dask every batch reads the data again, and a partition is smaller than the whole.
    per_shard = len(hashes) * (4 if lazy else 1)
    products = len(conversations) * len(settings.labels) * (n_covariates + 3) ** 2 // 9
    size = min(BATCH_VALUES * per_shard // n_turns, BATCH_PRODUCTS * per_shard // products, MAX_BATCH)
    batches = [settings.metrics[span] for span in spans(len(settings.metrics), size)]
    shared = settings
    if len(batches) > 1:
        shared = replace(
            settings, resampling=RememberedResampling(settings.resampling.n_boot, settings.resampling.seed)
        )
    progress = tqdm(batches, desc="screen", unit=" batches", delay=2, leave=False, disable=len(batches) == 1)
    parts = [_screen_batch(shards, metrics, n_covariates, shared) for metrics in progress]
    table = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    _add_verdicts(table, settings)
    frame = pd.DataFrame({name: table[name] for name in COLUMNS}).infer_objects()
    # Only names can be looked up again in a hold-out, and values would keep the user's data alive.
    named = {
        role: spec if _is_names(spec) else NotImplemented for role, spec in vars(roles).items() if spec is not None
    }
    return ScreenResult(frame, settings, n_turns, n_unplaced, conversations, named)


def _is_names(spec: Any) -> bool:
    return not is_list_like(spec) or (isinstance(spec, list | tuple) and len(spec) <= 8)


def _slope_tests(regression: Regression) -> tuple[Contrasts, Covariance, Estimates]:
    p = regression.effects.shape[-1]
    slope = Contrasts(regression.effects[:, -1:], np.eye(p)[:, -1:], np.ones((1, 1), bool))
    naive = Ordinary(regression)
    return slope, naive, Guarded(regression).estimates(slope)


def _screen_batch(shards: Shards, metrics: list[Any], n_covariates: int, settings: Settings) -> dict[str, Array]:
    names = pd.Index(metrics + settings.labels, dtype=object, tupleize_cols=False).to_numpy()
    pairs = Pairs(shards.map(read_batch, list(names)), len(metrics), n_covariates, settings.method, settings.within)
    faults = {
        "no turn has both values": pairs.nobs == 0,
        "the metric is the label": names[pairs.metric] == names[pairs.label],
        "the metric is constant": pairs.metric_values < 2,
        "the label is constant": pairs.label_values < 2,
        "only one conversation has both values": pairs.n_groups < 2,
    }
    note = np.select(list(faults.values()), list(faults), "").astype(object)
    table = {
        name: np.full(len(note), np.nan)
        for name in (*COLUMNS[5:11], *COLUMNS[12:15], "p_robust", "r_detrended", "p_detrended")
    }

    def put(rows: Array, **values: Array) -> None:
        for name, value in values.items():
            table[name][rows] = np.ravel(value)

    regression, tested, squares = pairs.regression(note == "")
    left_out = (note == "") & ~np.isin(np.arange(len(note)), tested)
    controls = "within conversations" if settings.within else "given covar"
    note[left_out] = np.where((squares > 0).all(axis=0), "too few turns", f"a column is constant {controls}")[left_out]
    if regression:
        jackknife = pearson.Jackknife(regression)
        slope, naive, robust = _slope_tests(regression)
        rho1 = mean_lag_one(pairs.autocorrelation[tested])
        n_eff = effective_n(regression.nobs, rho1, regression.n_groups)
        chelton = Chelton(regression, per_contrast(chelton_df(n_eff, regression.rank, regression.df_resid)))
        estimates = pearson.RobustCorrelation.of(jackknife, robust)
        limits = estimates.interval(settings.alpha)
        put(tested, r=estimates.effect, ci_low=limits[..., 0], ci_high=limits[..., 1], rho1=rho1, n_eff=n_eff)
        put(tested, p_naive=naive.estimates(slope).test().pvalue, p_chelton=chelton.estimates(slope).test().pvalue)
        put(
            tested,
            p_robust=robust.test().pvalue,
            p_boot=pearson.bootstrap(regression, settings.resampling).test().pvalue,
        )
        note[tested[np.isnan(table["p_robust"][tested])]] = "rests on one conversation, so it has no robust test"
        regression, tested, _ = pairs.regression(note == "", 1e-13 * squares, detrended=True)
    if regression:
        slope, naive, robust = _slope_tests(regression)
        put(
            tested,
            r_detrended=slope.effect,
            p_detrended=np.maximum(robust.test().pvalue, naive.estimates(slope).test().pvalue),
        )
    note[(note == "") & np.isnan(table["r_detrended"])] = "a column depends on the turn's position alone"
    table |= {"n": pairs.nobs, "n_groups": pairs.n_groups, "note": note}
    table |= {"metric": names[pairs.metric], "label": names[pairs.label]}
    order = np.lexsort([pairs.label, pairs.metric])
    return {name: values[order] for name, values in table.items()}


def _adjusted(pvalues: Any) -> Array:
    """Benjamini-Hochberg q-values over the pairs that have a p-value."""
    adjusted = np.array(pvalues, float)
    if (tested := ~np.isnan(adjusted)).any():
        adjusted[tested] = stats.false_discovery_control(adjusted[tested])
    return adjusted


def _add_verdicts(table: dict[str, Any], settings: Settings) -> None:
    table["family"] = [settings.families[metric] for metric in table["metric"]]
    table["p_final"] = np.maximum(table["p_chelton"], table["p_boot"])
    table["q_naive"], table["q_detrended"] = _adjusted(table["p_naive"]), _adjusted(table["p_detrended"])
    table["q_robust"] = _adjusted(np.maximum(table["p_robust"], table["p_naive"]))
    table["confirmed"] = table["q_robust"] <= settings.q
    pooled = table["q_naive"] <= settings.q
    verdicts = {
        "robust": pooled & (table["p_final"] < settings.alpha),
        "weak": pooled,
        "not tested": np.isnan(table["r"]),
    }
    table["two_stage"] = np.select(list(verdicts.values()), list(verdicts), "not significant")
