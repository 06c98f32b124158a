"""The notes under a summary: plain sentences, each only where it applies."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from ..inference.bootstrap import MAX_UNITS
from ..inference.degrees import MAX_JOINT_SIZE
from ..inference.guard import RESIDUAL_SKEW, residual_skew
from ..options import listing
from .analysis import Analysis

FEW_DF = 10
SHORT_CONVERSATION = 20


def describe_covariance(analysis: Analysis, kind: str, maxlags: int | None) -> str:
    clustered = "clustered two ways" if analysis.two_way else "clustered by conversation"
    return {
        "guarded": f"Errors are {clustered} "
        + ("(guarded jackknife)." if analysis.two_way else "(guarded CR2, Satterthwaite df)."),
        "CR2": f"Errors are {clustered} (CR2, Satterthwaite df).",
        "bootstrap": f"Errors, p-values and intervals come from {analysis.resampling.n_boot:,} draws of conversations.",
        "chelton": "Errors are the ordinary ones, widened to the effective sample size.",
        "nonrobust": "Errors are naive: they treat turns as independent.",
        "hac-panel": f"Errors are Newey-West within conversations, with {maxlags} lags.",
    }.get(kind, f"Errors are {clustered} ({kind}).")


def notes(results: Any, names: pd.Index, rows: pd.DataFrame, alpha: float) -> list[str]:
    """``names`` are all the coefficients', and ``rows`` the shown ones of ``summary_frame``."""
    analysis = results._analysis
    shown = analysis.fit.shown
    robust = analysis.coefficients(*results._robust_choice)
    return [
        *_verdicts(rows, robust.test().pvalue[shown], alpha),
        *_joint_tests(results),
        *_reliability(results, names, shown, alpha),
        *_sample(analysis),
        *_autocorrelation(analysis, shown),
        *_bootstrap(analysis, names),
        *results._model_notes(),
    ]


def _verdicts(frame: pd.DataFrame, robust_p: Any, alpha: float) -> Iterator[str]:
    if len(names := frame.index[(frame.p_naive.to_numpy() < alpha) & (robust_p >= alpha)]):
        yield f"Significant at {alpha:g} only if turns are treated as independent: {listing(names)}."
    if len(names := frame.index[frame.p_final.to_numpy() < alpha]):
        yield (
            f"Passing the paper's rule (p final, the larger of Chelton's and the bootstrap's, under {alpha:g}): "
            f"{listing(names)}."
        )


def _joint_tests(results: Any) -> Iterator[str]:
    fit = results._analysis.fit
    covariance = results._analysis.covariance(*results._choice) if len(fit.names) > 1 else None
    if covariance and covariance.past_limit(np.count_nonzero(~fit.is_constant)):
        yield f"CR2 joint tests stop at {MAX_JOINT_SIZE:,} constraints times columns. cov_type='CR3' has no such limit."
    for term, columns in fit.terms.items():
        if len(columns) < 2:
            continue
        test = results._joint_if_possible(np.eye(len(fit.names))[columns])
        if not np.isnan(test.pvalue):
            pvalue = "< 0.001" if test.pvalue < 0.001 else f"= {test.pvalue:.3f}"
            yield f"Joint test of {term}: F({test.df_num}, {test.df_denom:.1f}) = {test.fvalue:.2f}, p {pvalue}."


def _reliability(results: Any, names: pd.Index, shown: Any, alpha: float) -> Iterator[str]:
    analysis, choice = results._analysis, results._robust_choice
    slopes = analysis.slopes(*choice)
    if len(lone := names[np.isnan(slopes.se)]):
        yield f"No robust error, because the estimate rests on one conversation: {listing(lone)}."
    if len(few := names[(slopes.df < FEW_DF) & shown]):
        yield f"Few conversations carry the estimate (under {FEW_DF} df), so the test has little power: {listing(few)}."
    if analysis.fit.is_constant.all() and abs(residual_skew(analysis.regression)) > RESIDUAL_SKEW:
        yield (
            "The response is skewed. If the sample lacks its largest values, no interval of its mean can allow for "
            "them."
        )
    if results.cov_type == "guarded":
        plain = replace(slopes, rivals=())
        raised = slopes.test().se > slopes.se
        widened = (abs(slopes.interval(alpha) - plain.interval(alpha)) > 0).any(axis=1) & ~raised
        if raised.any():
            yield (
                "The guard raised the error, because the sandwich alone can be too small on such data: "
                f"{listing(names[raised])}."
            )
        if widened.any():
            yield (
                "The guard widened the interval on its side away from 0, and left the p-value alone: "
                f"{listing(names[widened])}."
            )
    if analysis.covariance(*results._choice).clipped:
        yield "The two-way covariance had negative eigenvalues, which were set to zero."
    significant = (results.pvalues < alpha) & shown
    for j, ids in analysis.sign_changes.items() if significant.any() else ():
        if significant[j]:
            yield f"Leaving out conversation {' or '.join(map(str, ids[:5]))} changes the sign of {names[j]}."


def _sample(analysis: Analysis) -> Iterator[str]:
    fit = analysis.fit
    if fit.sample.n_missing:
        yield f"Rows dropped for missing values: {fit.sample.n_missing:,}."
    if fit.separated[0]:
        yield f"Rows dropped because {listing(fit.separated[1])} predicts them perfectly: {fit.separated[0]:,}."
    if aliased := [name for name in fit.aliased if name not in fit.separated[1] and fit.reported == slice(None)]:
        yield f"Left out as constant or collinear: {listing(aliased)}."
    if not fit.sample.variation[0] and fit.sample.nobs > fit.sample.way_sizes[0] and not analysis.weighs_groups_equally:
        yield (
            f"{fit.response_name} is constant within conversations, so long ones count more. wls with "
            "weights='equal_groups' counts each once."
        )


def _autocorrelation(analysis: Analysis, shown: Any) -> Iterator[str]:
    dependence = analysis.dependence
    counts = dict(zip(np.compress(shown, dependence.metrics), dependence.n_series[shown], strict=True))
    if found := [f"{metric} ({count:,} series)" for metric, count in counts.items() if count]:
        bias = f" The median conversation has {dependence.median_length:g} turns, so rho1 reads too low."
        yield f"rho1 is the mean lag-1 autocorrelation of {listing(found)}." + bias * (
            dependence.median_length < SHORT_CONVERSATION
        )
    if absent := [metric for metric, count in counts.items() if not count]:
        yield f"No conversation has 4 turns over which {listing(absent)} varies, so it has no rho1."
    if dependence.rule == "bartlett":
        yield "n_eff follows Bartlett's rule, from the autocorrelations of both the response and the term."


def _bootstrap(analysis: Analysis, names: pd.Index) -> Iterator[str]:
    if analysis.two_way:
        yield "The conversation bootstrap has no two-way form, so p boot and p final are empty."
        return
    draws: Any = analysis.coefficients("bootstrap")
    n_boot = analysis.resampling.n_boot
    if failed := [
        f"{name} ({count:,})" for name, count in zip(names, draws.n_failed, strict=True) if 0 < count < n_boot
    ]:
        yield f"Of {n_boot:,} bootstrap draws, some had no estimate and count against significance: {listing(failed)}."
    if analysis.one_step:
        yield "With this many conversations, each bootstrap draw is one Newton step from the fit, not a refit."
    if analysis.regression.n_groups > MAX_UNITS:
        yield f"The bootstrap draws from {MAX_UNITS:,} bundles of conversations."
