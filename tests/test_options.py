"""The checks of options and of memory."""

import subprocess
import sys

import psutil
import pytest

import statsmodels_autocorr.formula.api as smf
from statsmodels_autocorr import options
from statsmodels_autocorr.exceptions import OptionError

on_linux = pytest.mark.skipif(not psutil.LINUX, reason="control groups and these limits are Linux's")


@on_linux
@pytest.mark.parametrize(
    "own, file", [("0::/jobs/mine", "jobs/memory.max"), ("4:cpu,memory:/mine", "memory/mine/memory.limit_in_bytes")]
)
def test_a_container_limits_the_memory(own, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own + "\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("500000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(options, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(options, "OWN_CONTROL_GROUPS", tmp_path / "own")
    options.check_memory(5e7, "This", "")
    with pytest.raises(ValueError, match=r"0\.8 GB, and the limit is 0\.5"):
        options.check_memory(1e8, "This", "")


@on_linux
def test_a_process_limit_limits_the_memory():
    code = (
        "import resource; from statsmodels_autocorr import options;"
        "resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, -1)); print(options.memory_limit())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 1_500_000_000


def test_an_unknown_option_is_answered_with_the_nearest(df):
    with pytest.raises(OptionError, match="'absorb'"):
        smf.ols("metric ~ x", df, groups="conv", absorbs="conv")
    with pytest.raises(OptionError, match="Repeat the rows"):
        smf.glm("metric ~ x", df, groups="conv", freq_weights="count")
