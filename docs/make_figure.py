"""Draw overview.png, the README's figure: python docs/make_figure.py"""

from pathlib import Path

from matplotlib import pyplot

import statsmodels_autocorr as sma
import statsmodels_autocorr.formula.api as smf

figure, (left, right) = pyplot.subplots(1, 2, figsize=(7.4, 2.2), layout="constrained")
turns = sma.datasets.conversations(metric_rho=0.9, label_rho=0.9, rng=6)
smf.ols("metric ~ label", turns, groups="conv", time="turn").fit().plot_forest(ax=left)
sma.means(sma.datasets.benchmark(), "passed", by="model", groups="question").plot(ax=right)
figure.savefig(Path(__file__).with_name("overview.png"), dpi=130)
