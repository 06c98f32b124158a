import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from pytest import approx

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.exceptions import UnavailableError

KEYS = {"groups": "conv", "time": "turn"}
LAYOUTS = {
    "in order": lambda d: dd.from_pandas(d, 4),
    "scattered": lambda d: dd.from_pandas(d.sample(frac=1, random_state=0).reset_index(drop=True), 5),
    "empty partitions": lambda d: (lambda frame: frame[frame.conv > 0])(
        dd.from_pandas(pd.concat([d.assign(conv=0), d], ignore_index=True), 6)
    ),
    "indexed by id": lambda d: dd.from_pandas(d.set_index("conv"), 3),
}


@pytest.fixture
def df(df):
    # The last level occurs only in the last partitions, and the first conversations have no usable row.
    return df.assign(x=df.x.mask((df.index % 13 == 0) | (df.conv < 12)), era=np.where(df.conv > 26, "late", "early"))


def same(ours, theirs):
    pd.testing.assert_frame_equal(ours.summary_frame(), theirs.summary_frame(), rtol=1e-8)
    assert (ours.nobs, ours.n_groups) == (theirs.nobs, theirs.n_groups)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    "model, formula",
    [
        (smf.ols, "np.exp(2 * metric) ~ label * x + era + C(problem > 2)"),
        (smf.ols, "label ~ lag(metric)"),
        (smf.corr, "x ~ label"),
    ],
)
def test_fits_equal_those_in_memory(df, layout, model, formula):
    same(model(formula, LAYOUTS[layout](df), **KEYS).fit(n_boot=100), model(formula, df, **KEYS).fit(n_boot=100))


def test_results_work_without_rows(df, engine):
    df["model"] = pd.Categorical(df.model, ["c", "unused", "a", "b"])
    res, want = (smf.ols("metric ~ model + x", data, **KEYS).fit() for data in (dd.from_pandas(df, 3), df))
    same(res, want)
    same(res.get_robustcov_results("CR3"), want.get_robustcov_results("CR3"))
    assert (res.rsquared_adj, res.f_pvalue, res.aic) == approx((want.rsquared_adj, want.f_pvalue, want.aic))
    pd.testing.assert_frame_equal(
        res.get_prediction(df.tail()).summary_frame(), want.get_prediction(df.tail()).summary_frame()
    )
    assert res.summary().notes[1:] == want.summary().notes[1:]
    assert sma.regression_table(res).as_text() == sma.regression_table(want).as_text()
    for needs_rows in (
        lambda: res.resid,
        lambda: res.model.exog,
        res.predict,
        res.group_influence,
        lambda: res.wild_test("x"),
    ):
        with pytest.raises(UnavailableError, match="stay on the workers"):
            needs_rows()


@pytest.mark.parametrize("layout", LAYOUTS)
def test_screen_equals_that_in_memory(df, layout):
    options = {"metrics": ["metric", "x", "seconds", "turn"], "labels": ["label", "wins"], "n_boot": 100, **KEYS}
    pd.testing.assert_frame_equal(
        sma.screen(LAYOUTS[layout](df), **options).table, sma.screen(df, **options).table, rtol=1e-8
    )


def test_bundled_draws_are_the_same_for_any_partitioning():
    data = sma.datasets.conversations(21_000, 2).assign(conv=lambda d: "c" + d.conv.astype(str))
    want = smf.ols("metric ~ label", data, **KEYS).fit(n_boot=50)
    for layout in ("in order", "scattered"):
        same(smf.ols("metric ~ label", LAYOUTS[layout](data), **KEYS).fit(n_boot=50), want)


@pytest.mark.parametrize(
    "model, formula, options, cause",
    [
        (smf.ols, "metric ~ x", {"time": None}, "needs time="),
        (smf.ols, "metric ~ x", {"time": "label"}, "occurs twice"),
        (smf.ols, "metric ~ center(x)", {}, r"center\(x\)"),
        (smf.ols, "metric ~ I(x - x.mean())", {}, "x.mean"),
        (smf.ols, "metric ~ I(x / np.max(x))", {}, "np.max"),
        (smf.ols, "metric ~ I(x / x[0])", {}, "whole column"),
        (smf.ols, "metric ~ lable", {}, "'label'"),
        (smf.ols, "metric ~ x", {"absorb": "conv"}, "absorb"),
        (smf.ols, "metric ~ x", {"groups": ["user", "problem"]}, "takes one"),
        (smf.corr, "metric ~ x", {"method": "spearman"}, "spearman"),
        (smf.mixedlm, "metric ~ x", {}, "compute"),
    ],
)
def test_refusals(df, model, formula, options, cause):
    with pytest.raises(ValueError, match=cause):
        model(formula, dd.from_pandas(df, 3), **KEYS | options).fit()


def test_only_the_needed_columns_are_read(df):
    def read(part, columns=None):
        assert columns is not None and "weight" not in columns
        return part[columns]

    frame = dd.from_map(read, [df[:200], df[200:]], meta=df[:0])
    same(smf.ols("metric ~ x", frame, **KEYS).fit(), smf.ols("metric ~ x", df, **KEYS).fit())


@pytest.mark.parametrize("layout", ["in order", "scattered"])
def test_parquet_on_a_cluster_that_loses_a_worker(df, tmp_path, layout):
    LAYOUTS[layout](df).to_parquet(tmp_path / "log")

    def die_once(part, marker=tmp_path / "died"):
        import os

        if len(part) > 2 and not marker.exists():
            marker.touch()
            os._exit(1)
        return part

    with (
        LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None) as cluster,
        Client(cluster),
    ):
        frame = dd.read_parquet(tmp_path / "log")
        res = smf.ols("metric ~ x + model", frame.map_partitions(die_once, meta=frame), **KEYS).fit()
        same(res, smf.ols("metric ~ x + model", df, **KEYS).fit())
    assert (tmp_path / "died").exists()


def test_importing_the_package_loads_no_extra():
    code = "import sys, statsmodels_autocorr.formula.api; print({'dask', 'matplotlib', 'docx'} & set(sys.modules))"
    assert (
        subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.strip()
        == "set()"
    )
