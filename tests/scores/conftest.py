import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def from_r():
    """Values from clubSandwich, survey and pROC, written by reference/scores.R."""
    return json.loads((Path(__file__).parents[1] / "reference" / "scores.json").read_text())


@pytest.fixture
def bench():
    """Four models answer the same 40 questions over five turns."""
    rng = np.random.default_rng(3)
    levels = {"model": ["tiny", "best", "good", "fair"], "question": range(40), "turn": range(1, 6)}
    frame = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    skill = frame.model.map({"tiny": -1.0, "best": 2.0, "good": 1.9, "fair": 0.8}).astype(float)
    frame["quality"] = skill + rng.normal(size=40)[frame.question] - 0.1 * frame.turn + rng.normal(size=len(frame))
    return frame.assign(passed=(frame.quality > 0) * 1)
