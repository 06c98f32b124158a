"""Clustered inference for turns within conversations, as statsmodels results."""

from . import datasets, exceptions
from .data.frame_transforms import cumsum, diff, ewma, lag, rolling_mean
from .inference.correlation.chelton import chelton_test, effective_n
from .logs.chats import read_chats
from .logs.inspect_logs import read_inspect
from .logs.lm_eval_logs import read_lm_eval
from .models.correlation import Correlation
from .models.generalized import GLM, Logit, Probit
from .models.linear import OLS, WLS
from .models.mixed import MixedLM
from .models.ordinal import Ordinal
from .models.poisson import Poisson
from .models.wrap import wrap
from .monitor.monitor import Monitor
from .planning.assumed_plan import power
from .protocol.diagnosis import diagnose
from .protocol.holdout import split
from .protocol.permutation import permutation_test
from .protocol.screen import screen
from .report.figures.forest import plot_forest
from .report.tables.regression_table import regression_table
from .report.tables.table import frame_table
from .scores.agreement import agreement
from .scores.auc import auc
from .scores.bootstrap import bootstrap
from .scores.means import means
from .scores.pass_rates import pass_rates
from .scores.preferences import preferences
from .scores.quantiles import quantiles
from .scores.survival import survival

__version__ = "0.3.0"

__all__ = [
    "GLM",
    "OLS",
    "WLS",
    "Correlation",
    "Logit",
    "MixedLM",
    "Monitor",
    "Ordinal",
    "Poisson",
    "Probit",
    "agreement",
    "auc",
    "bootstrap",
    "chelton_test",
    "cumsum",
    "datasets",
    "diagnose",
    "diff",
    "effective_n",
    "ewma",
    "exceptions",
    "frame_table",
    "lag",
    "means",
    "pass_rates",
    "permutation_test",
    "plot_forest",
    "power",
    "preferences",
    "quantiles",
    "read_chats",
    "read_inspect",
    "read_lm_eval",
    "regression_table",
    "rolling_mean",
    "screen",
    "split",
    "survival",
    "wrap",
]
