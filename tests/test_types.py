"""A type checker knows what a fit returns."""

from pathlib import Path

import pytest

PROGRAM = """
import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

df = sma.datasets.conversations()
linear = smf.ols("metric ~ label", df, groups="conv").fit()
share: float = linear.rsquared + linear.rho1_pooled + linear.wild_test("label").pvalue
linear.no_such_thing
smf.logit("label ~ metric", df, groups="conv").fit().rsquared
smf.glm("label ~ metric", df, groups="conv").fit().get_robustcov_results("CR1").no_such_thing
smf.corr("label ~ metric", df, groups="conv").fit().no_such_thing
smf.poisson("label ~ metric", df, groups="conv").fit().no_such_thing
smf.mixedlm("metric ~ label", df, groups="conv").fit().no_such_thing
smf.ordinal("label ~ metric", df, groups="conv").fit().no_such_thing
sma.wrap(linear, "conv").no_such_thing
smf.ols("metric ~ label", df, groups="conv", no_such_option=1)
"""


def test_mypy_refuses_what_a_result_lacks(tmp_path, monkeypatch):
    api = pytest.importorskip("mypy.api")
    monkeypatch.setenv("MYPYPATH", str(Path(__file__).parents[1]))
    (tmp_path / "program.py").write_text(PROGRAM)
    options = ["--config-file=", "--ignore-missing-imports", "--follow-imports=silent", f"--cache-dir={tmp_path}"]
    report = api.run([str(tmp_path / "program.py"), *options])[0]
    faulted = {int(line.split("program.py:")[1].split(":")[0]) for line in report.splitlines() if ": error:" in line}
    assert faulted == set(range(8, 17))
