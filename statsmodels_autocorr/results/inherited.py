"""The statsmodels results that ours extend.

statsmodels has no type hints, and a class with an unknown base would pass any attribute. So inherited.pyi declares
what these give to users.
"""

from statsmodels.base.model import LikelihoodModelResults
from statsmodels.discrete.discrete_model import LogitResults, PoissonResults, ProbitResults
from statsmodels.genmod.generalized_linear_model import GLMResults
from statsmodels.regression.linear_model import OLSResults

__all__ = ["GLMResults", "LikelihoodModelResults", "LogitResults", "OLSResults", "PoissonResults", "ProbitResults"]
