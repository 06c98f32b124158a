"""A formula's columns as a matrix, through patsy or formulaic, whichever statsmodels is set to use."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import patsy
from statsmodels.formula import handle_formula_data

from ...arrays import Array
from ...options import check_memory, listing
from .formula import Formula

MAX_COLUMNS = 2_000
ALTERNATIVE = "For conversation effects use absorb= in ols or wls; otherwise merge rare levels."

Columns = Mapping[str, pd.Series]
Factor = tuple[list[Any], Array]  # the levels, and each one's row of the design


class DesignError(ValueError):
    """An error of ours that passes through an engine."""


def check_size(n_columns: int, n_rows: int, what: str) -> None:
    if n_columns > MAX_COLUMNS:
        raise DesignError(f"{what} makes {n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. {ALTERNATIVE}")
    check_memory(3 * n_columns * n_rows, f"A design of {n_rows:,} rows and {n_columns:,} columns", ALTERNATIVE)


def _codes(values: Any, levels: Any, name: str) -> Array:
    """Each value's place among the levels; −1 where it is missing."""
    found = values if isinstance(values, pd.Categorical) else pd.Categorical(values)
    places = pd.Index(levels, dtype=object, tupleize_cols=False).get_indexer(found.categories.astype(object))
    if np.array_equal(places, np.arange(len(places))):
        return found.codes
    if len(unseen := [code for code in np.flatnonzero(places < 0) if (found.codes == code).any()]):
        raise DesignError(f"{name} has the value {found.categories[unseen[0]]!r}, not one of {listing(levels)}.")
    return np.append(places, -1)[found.codes]


def _factor(data: Any, contrast: Any = None, levels: Any = None) -> pd.Categorical:
    """patsy's ``C``, without its Python loop over the rows, and without unused levels."""
    name = f"C({getattr(data, 'name', '...')})"
    factor = pd.Categorical(data) if levels is None else pd.Categorical.from_codes(_codes(data, levels, name), levels)
    if not (used := np.bincount(factor.codes.astype(np.intp) + 1, minlength=len(factor.categories) + 1)[1:]).all():
        factor = factor.set_categories(factor.categories[used > 0])
    check_size(len(factor.categories), len(factor), name)
    factor.contrast = contrast
    return factor


class PatsyEngine:
    """patsy parses, names and codes. The matrix is filled here, a column at a time, which is several times faster."""

    def __init__(self, response: patsy.DesignInfo | None, regressors: patsy.DesignInfo) -> None:
        self.response, self.regressors = response, regressors
        self.names = list(regressors.column_names)
        self.terms = {name: range(span.start, span.stop) for name, span in regressors.term_name_slices.items()}

    @classmethod
    def learn(cls, formula: Formula, columns: Columns) -> "PatsyEngine":
        model = patsy.ModelDesc.from_formula(formula.engine_text)
        scope = patsy.EvalEnvironment([{} if formula.as_written else {"C": _factor}, formula.namespace, {"np": np}])

        def looked_up(term: patsy.Term) -> patsy.Term:
            # A bare column needs none of the tokenising and compiling that an expression gets.
            return patsy.Term(patsy.LookupFactor(each.code) if each.code in columns else each for each in term.factors)

        sides = [list(map(looked_up, terms)) for terms in (model.lhs_termlist, model.rhs_termlist)]
        return cls(*patsy.design_matrix_builders(sides, lambda: [columns], scope))

    def responses(self, columns: Columns) -> dict[str, Any]:
        factors = [factor for term in self.response.terms for factor in term.factors]  # type: ignore[union-attr]
        infos = self.response.factor_infos  # type: ignore[union-attr]
        return {factor.name(): factor.eval(infos[factor].state, columns) for factor in factors}

    def fill(self, columns: Columns, out: Array) -> None:
        values = {factor: self._evaluate(info, columns) for factor, info in self.regressors.factor_infos.items()}
        rows = iter(out)
        for subterm in itertools.chain.from_iterable(self.regressors.term_codings.values()):
            codings = {factor: coding.matrix for factor, coding in subterm.contrast_matrices.items()}
            # patsy's columns run fastest over a term's first factor.
            factors = subterm.factors[::-1]
            widths = [codings.get(factor, values[factor]).shape[1] for factor in factors]
            for choice in itertools.product(*map(range, widths)):
                parts = [
                    np.append(codings[factor][:, j], np.nan).take(values[factor])
                    if factor in codings
                    else values[factor][:, j]
                    for factor, j in zip(factors, choice, strict=True)
                ]
                row = next(rows)
                row[:] = parts[0] if parts else 1
                for part in parts[1:]:
                    row *= part

    @staticmethod
    def _evaluate(info: patsy.FactorInfo, columns: Columns) -> Array:
        value = info.factor.eval(info.state, columns)
        if info.type == "categorical":
            # patsy's own C, in a wrapped model, boxes its values.
            value = value if hasattr(value, "__len__") else value.data
            return _codes(value, info.categories, info.factor.name()).astype(np.intp)
        return np.asarray(value, dtype=float).reshape(-1, info.num_columns)

    def factor(self, term_name: str) -> Factor | None:
        term = self.regressors.terms[self.regressors.term_names.index(term_name)]
        if len(term.factors) != 1 or (info := self.regressors.factor_infos[term.factors[0]]).type != "categorical":
            return None
        return list(info.categories), self.regressors.term_codings[term][0].contrast_matrices[term.factors[0]].matrix


class FormulaicEngine:
    def __init__(self, response: Any, regressors: Any, namespace: Mapping[str, Any]) -> None:
        self.response, self.regressors, self.namespace = response, regressors, dict(namespace)
        self.names = list(regressors.column_names)
        self.terms = {
            "Intercept" if str(term) == "1" else str(term): indices for term, indices in regressors.term_indices.items()
        }

    @classmethod
    def learn(cls, formula: Formula, columns: Columns) -> "FormulaicEngine":
        text, namespace = formula.engine_text, formula.namespace
        matrices, _, regressors = handle_formula_data(pd.DataFrame(columns), None, text, dict(namespace), "ignore")
        return cls(matrices[0].model_spec, regressors, namespace)

    def _matrix(self, spec: Any, columns: Columns, n_rows: int) -> pd.DataFrame:
        frame = pd.DataFrame(columns, index=pd.RangeIndex(n_rows))
        for factor, contrasts in spec.factor_contrasts.items():
            # formulaic would code an unseen level as the reference.
            if (name := str(factor).removeprefix("C(").split(",")[0].removesuffix(")")) in frame:
                _codes(frame[name], contrasts.levels, name)
        return spec.get_model_matrix(frame, context=self.namespace, na_action="ignore")

    def responses(self, columns: Columns) -> dict[str, Any]:
        return dict(self._matrix(self.response, columns, len(next(iter(columns.values())))).items())

    def fill(self, columns: Columns, out: Array) -> None:
        out[:] = self._matrix(self.regressors, columns, out.shape[1]).to_numpy(float).T

    def factor(self, term_name: str) -> Factor | None:
        for factor, contrasts in self.regressors.factor_contrasts.items():
            if str(factor) == term_name:
                reduced = len(self.terms[term_name]) < len(contrasts.levels)
                return list(contrasts.levels), np.asarray(contrasts.get_coding_matrix(reduced_rank=reduced))
        return None


ENGINES: dict[str, Any] = {"patsy": PatsyEngine, "formulaic": FormulaicEngine}
