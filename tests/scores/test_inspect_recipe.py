"""The manual's recipe for Inspect AI. Its blocks are marked ``py``, since the other examples run without Inspect."""

import re
import zlib
from pathlib import Path

import numpy as np
import pytest
from pytest import approx
from scipy import stats


def test_the_recipe_reads_a_log_of_the_mock_model(tmp_path, monkeypatch):
    pytest.importorskip("inspect_ai")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    page, namespace = (Path(__file__).parents[2] / "docs" / "logs.md").read_text(encoding="utf-8"), {}
    for code in re.findall(r"```py\n(.*?)```", page, re.DOTALL):
        exec(code, namespace)

    board = namespace["board"]
    difficulty = np.array([zlib.crc32(f"Question {k}".encode()) % 100 for k in range(30)])
    strong, weak = 1.0 * (difficulty < 85), 1.0 * (difficulty < 45)
    assert board.table.estimate.to_dict() == approx({"mockllm/strong": strong.mean(), "mockllm/weak": weak.mean()})
    assert board.pairs().se[0] == approx(stats.sem(strong - weak)) and (board.nobs, board.n_groups) == (120, 30)
