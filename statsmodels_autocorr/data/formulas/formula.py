"""What a formula's text asks for: its columns, its functions and its transforms over turns."""

import ast
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from ...arrays import Array, all_finite
from .. import transforms
from ..panel import Panel
from ..source import Source, check_finite, cut, not_numbers, plain

MAX_TEXT_LEVELS = 50
# Inside these a missing value is the user's business, and does not drop the row.
GAP_HANDLERS = {"fillna", "isna", "isnull", "notna", "notnull", "isnan", "isfinite", "nan_to_num"}

TOKEN = re.compile(
    r"""\bQ\(\s*(?P<quote>["'])(?P<quoted>.*?)(?P=quote)\s*\) | `(?P<ticked>[^`]*)` | "[^"]*" | '[^']*'
    | (?<![\w.]) (?P<name>[^\W\d]\w*) (?P<keyword>\s*=(?!=))? | \d[\w.]* | (?P<open>[(\[{]) | (?P<close>[)\]}]) | ~""",
    re.VERBOSE,
)
CALLEE = re.compile(r"((?:[^\W\d]|\.)[\w.]*)\s*$")
ATTRIBUTES = re.compile(r"((?:\.\w+)*)(\s*\()?")


@dataclass(frozen=True)
class Use:
    """One mention of a name."""

    name: str
    calls: tuple[str, ...]  # the functions that it passes through, outermost first
    is_function: bool
    in_response: bool


@dataclass(frozen=True)
class Call:
    function: str
    span: slice
    outer: tuple[str, ...]


def scan(text: str) -> tuple[list[Use], list[Call]]:
    """Names and calls in a formula. The two engines' grammars agree on everything that this reads."""
    uses, calls, in_response = [], [], "~" in text
    stack: list[tuple[str, int]] = []
    for token in TOKEN.finditer(text):
        outer = tuple(function for function, _ in stack if function)
        if token[0] == "~" and not stack:
            in_response = False
        elif token["open"]:
            callee = CALLEE.search(text, 0, token.start()) if token[0] == "(" else None
            stack.append((callee[1], callee.start()) if callee else ("" if token[0] == "(" else "I", 0))
        elif token["close"] and stack:
            function, start = stack.pop()
            if function and token[0] == ")":
                calls.append(Call(function, slice(start, token.end()), outer[:-1]))
        elif (name := token["quoted"] or token["ticked"] or token["name"]) and not token["keyword"]:
            attributes, called = ATTRIBUTES.match(text, token.end()).groups()  # type: ignore[union-attr]
            through = (*outer, attributes) if attributes else outer
            uses.append(Use(name, through, bool(called) and not attributes, in_response))
    return uses, calls


def as_python(code: str) -> str:
    return re.sub(r"`([^`]*)`", lambda match: f"Q({match[1]!r})", code)


class Formula:
    """A formula with its transforms over turns set aside as columns of their own.

    They are worked out before any row is dropped, so that a lag never reaches across a missing turn. A formula
    taken ``as_written`` has been fitted by statsmodels already, and means what it meant there.
    """

    def __init__(
        self, text: str, table: Source, scope: Mapping[str, Any], as_written: bool = False, *, ordinal: bool = False
    ) -> None:
        if not isinstance(text, str) or not re.match(r"\s*[^~\s].*~", text, re.DOTALL):
            raise ValueError(f"The formula must be text of the form 'response ~ terms', not {text!r}.")
        self.text, self.ordinal = text, ordinal
        self.all_uses, self.calls = scan(text)
        self.columns = list(dict.fromkeys(u.name for u in self.all_uses if u.name in table and not u.is_function))
        self.namespace = {
            u.name: scope[u.name] for u in self.all_uses if u.name in scope and u.name not in self.columns
        }
        self.as_written = as_written
        self.outside = self._row_variables(table)
        self.transforms: dict[str, str] = {}
        self.engine_text = text if as_written else self._set_transforms_aside()
        self.uses = [use for use in scan(self.engine_text)[0] if not use.is_function]
        known = {*self.columns, *self.outside, *self.transforms}
        for use in self.uses:
            if not use.calls and use.name not in known and not as_written:
                raise table.unknown(use.name, "The formula")
        unbound = [u.name for u in self.all_uses if not u.is_function and u.name not in {*known, *self.namespace}]
        self.unknown = {name: str(table.unknown(name, "The formula")) for name in unbound}

    def _row_variables(self, table: Source) -> dict[str, pd.Series]:
        """Move the caller's arrays with one value a row out of the namespace, to be cut with the columns."""
        found = {}
        for name, value in list(self.namespace.items()):
            if isinstance(value, pd.DataFrame) or (
                is_list_like(value) and getattr(value, "ndim", 1) > 1 and len(value) == len(table)
            ):
                if self.as_written:
                    del self.namespace[name]
                    continue
                raise ValueError(f"The formula uses the table {name!r}. Name columns of the data, as in 'y ~ x'.")
            if is_list_like(value) and not isinstance(value, Mapping | Iterator) and len(value) == len(table):
                found[name] = table.values(self.namespace.pop(name), name).rename(name)
        return found

    def _set_transforms_aside(self) -> str:
        text = self.text
        for call in reversed(self.calls):
            if call.function not in transforms.ARITHMETIC:
                continue
            theirs = self.namespace.pop(call.function, None)
            if callable(theirs) and theirs not in transforms.FRAME_TRANSFORMS:
                raise ValueError(
                    f"In a formula, {call.function}() is the transform within conversations, but you have a function "
                    "of that name too. Rename yours."
                )
            if transforms.ARITHMETIC.keys().isdisjoint(call.outer):
                code = ast.unparse(ast.parse(as_python(self.text[call.span])))
                known = {code: name for name, code in self.transforms.items()}
                name = known.get(code, f"_turns{len(known)}_")
                self.transforms[name] = code
                text = text[: call.span.start] + name + text[call.span.stop :]
        return text

    def restore(self, name: str) -> str:
        """A column or term's name as the user wrote it."""
        for placeholder, code in self.transforms.items():
            name = name.replace(placeholder, code)
        return name

    def evaluate(self, code: str, columns: Mapping[str, pd.Series], **functions: Any) -> Any:
        builtins = {"Q": columns.__getitem__, "I": lambda value: value, "np": np}
        try:
            return eval(as_python(code), {}, ChainMap(functions, dict(columns), self.namespace, builtins))
        except NameError as error:
            raise self.explain(error, columns) from error

    def read(self, table: Source, rows: Array, panel: Panel | None) -> dict[str, pd.Series]:
        """What the engine needs, on the given rows. Without a panel, only what the regressors need."""
        wanted = {use.name for use in self.uses if panel or not use.in_response}
        names = self.columns if panel else [name for name in (*self.columns, *self.outside) if name in wanted]
        columns = {name: cut(table.column(name, "The formula"), rows) for name in names}
        if panel:
            columns |= {name: cut(values, rows) for name, values in self.outside.items()}
        if panel and self.transforms:
            inputs = {name: plain(values) for name, values in columns.items()}
            functions = transforms.for_formula(panel)
            columns |= {name: self.evaluate(code, inputs, **functions) for name, code in self.transforms.items()}
        return {name: values for name, values in columns.items() if name in wanted}

    def complete(self, columns: Mapping[str, pd.Series], n_rows: int) -> Array:
        """The rows that lack no value. Infinite values are refused."""
        needed = {u.name for u in self.uses if GAP_HANDLERS.isdisjoint(call.rpartition(".")[2] for call in u.calls)}
        keep = np.ones(n_rows, bool)
        for name in needed & columns.keys():
            values = plain(columns[name])
            if values.dtype == float and not all_finite(raw := values.to_numpy()):
                check_finite(raw, self.restore(name))
                keep &= ~np.isnan(raw)
            elif not isinstance(values.dtype, np.dtype) or values.dtype.kind not in "biuf":
                keep &= values.notna().to_numpy()
        return keep

    def prepare(self, columns: Mapping[str, pd.Series]) -> dict[str, pd.Series]:
        """Types that either engine reads rightly: plain numbers, and factors without unused levels."""
        return {name: self._prepare(name, plain(values)) for name, values in columns.items()}

    def _prepare(self, name: str, values: pd.Series) -> pd.Series:
        uses = [use for use in self.uses if use.name == name]
        bare = [use for use in uses if not use.calls]
        if values.dtype.kind in "iu" and len(bare) < len(uses) and not any("C" in use.calls for use in uses):
            # Powers of large integers overflow without a word.
            return values.astype(float) if len(values) and max(values.max(), -int(values.min())) > 2**12 else values
        if values.dtype.kind in "biuf":
            return values
        if any(use.in_response for use in bare):
            if (
                isinstance(values.dtype, pd.CategoricalDtype)
                and (values := plain(values.astype(object))).dtype != object
            ):
                return values
            raise not_numbers(values, "The response")
        if isinstance(values.dtype, pd.CategoricalDtype):
            return values.cat.remove_unused_categories()
        if not bare:
            return values
        if values.dtype.kind in "mM":
            raise not_numbers(values, "The regressor")
        factor = values.astype("category")
        if (n_levels := len(factor.cat.categories)) > MAX_TEXT_LEVELS:
            hint = f" If you mean a factor with {n_levels:,} levels, write C({name})."
            raise ValueError(f"{not_numbers(values, 'The regressor')}{hint}")
        return factor

    def explain(self, error: Exception, columns: Mapping[str, pd.Series]) -> ValueError:
        """An engine's error as one that names the column."""
        for name, message in self.unknown.items():
            if re.search(rf"['`]{re.escape(name)}['`]", str(error)):
                return ValueError(message)
        for name in self._names_in_arithmetic():
            if name in columns and columns[name].dtype.kind not in "biuf" and "TypeError" in str(error):
                return not_numbers(columns[name], "The column")
        return ValueError(f"The formula {self.text!r} cannot be evaluated. {self.restore(str(error))}")

    def _names_in_arithmetic(self) -> Iterator[str]:
        return (use.name for use in self.uses if use.calls and use.calls[-1] != "C")

    @property
    def lags_response(self) -> bool:
        """Whether a regressor is a transform, over turns, of a column in the response."""
        response = {use.name for use in self.all_uses if use.in_response} & {*self.columns, *self.outside}
        regressors = (use for use in self.all_uses if not use.in_response and use.name in response)
        return any(not transforms.ARITHMETIC.keys().isdisjoint(use.calls) for use in regressors)
