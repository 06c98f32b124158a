import datetime
import subprocess
import sys

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from pytest import approx

import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr.data.source import as_pandas

WITHOUT_PYARROW = """
import sys
sys.modules["pyarrow"] = None
import polars as pl, statsmodels_autocorr as sma, statsmodels_autocorr.formula.api as smf
df = sma.datasets.conversations(20).assign(arm=lambda d: d.conv.mod(2).map({0: "a", 1: "b"}))
frame = pl.DataFrame(df.to_dict("list"))
for call in (
    lambda d: smf.ols("metric ~ label + arm", d, groups=d["conv"], time="turn", subset=d["turn"] > 1).fit().bse,
    lambda d: sma.OLS(d["metric"], d[["label", "turn"]], groups=d["conv"]).fit().bse,
    lambda d: smf.ols("metric ~ arm", df, groups="conv").fit().predict(d),
    lambda d: sma.screen(d, ["metric"], ["label"], groups="conv").table.r,
    lambda d: sma.cumsum(d, "metric", groups="conv"),
):
    assert list(call(frame)) == list(call(df))
"""


def test_polars_needs_no_pyarrow():
    done = subprocess.run([sys.executable, "-c", WITHOUT_PYARROW], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    "values, dtype",
    [
        (["b", "a"], pl.String),
        (["b", "a"], pl.Categorical),
        (["b", "a"], pl.Enum(["b", "a"])),
        ([True, False], pl.Boolean),
        ([2**64 - 1, 2**64 - 2], pl.UInt64),
        ([2**100, 2**100 + 1], pl.Int128),
        ([1.5, 2.0], pl.Float32),
        ([datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)], pl.Datetime("us", "Europe/Paris")),
        ([datetime.timedelta(3)], pl.Duration),
        ([], pl.String),
    ],
)
def test_values_and_gaps_arrive_as_they_are(values, dtype):
    converted = as_pandas(pl.Series("z", [*values, None], dtype))
    assert converted.tolist()[:-1] == values and pd.isna(converted.iloc[-1])


@pytest.mark.parametrize(
    "convert",
    [lambda frame: frame, pl.DataFrame.to_arrow, lambda frame: frame.to_arrow().to_pandas(types_mapper=pd.ArrowDtype)],
)
def test_hashed_ids_with_a_gap(df, convert):
    hashed = pa.array([2**64 - conv if conv != 30 else None for conv in df.conv.tolist()], pa.uint64())
    frame = convert(pl.from_pandas(df).with_columns(conv=pl.from_arrow(hashed)))
    formula = "metric ~ x.groupby(conv).shift() + label"
    got, want = (smf.ols(formula, each, groups="conv").fit() for each in (frame, df[df.conv != 30]))
    assert [got.n_groups, *got.bse] == approx([want.n_groups, *want.bse])
