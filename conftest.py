"""The set-up for the examples in docstrings, which run with the tests."""

import matplotlib
import pytest
from matplotlib import pyplot

matplotlib.use("Agg")
# Collecting doctests imports every module, and the scripts here write the reference data.
collect_ignore = ["tests/reference"]


@pytest.fixture(autouse=True)
def leave_nothing_behind(request, monkeypatch):
    """Examples write their files to a temporary folder, and no test leaves a figure open."""
    if isinstance(request.node, pytest.DoctestItem):
        monkeypatch.chdir(request.getfixturevalue("tmp_path"))
    yield
    pyplot.close("all")
