"""Scores and labels as people type them: numbers, True and False, yes and no, or other text."""

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from numbers import Real
from typing import NamedTuple

import numpy as np
import pandas as pd

from ..arrays import Array
from ..data.ids import factorize
from ..data.source import check_finite, not_numbers, numbers, plain, too_large
from ..options import listing, suggestion

# Words that have one meaning as a score, in any case. A column may draw on only one of these vocabularies, since
# "pass" beside "correct" may well mean that the question was skipped.
VOCABULARIES = (
    {"yes": 1.0, "y": 1.0, "true": 1.0, "no": 0.0, "n": 0.0, "false": 0.0},
    {"pass": 1.0, "passed": 1.0, "success": 1.0, "fail": 0.0, "failed": 0.0, "failure": 0.0},
    {"correct": 1.0, "incorrect": 0.0},
)
WORDS = {word: number for vocabulary in VOCABULARIES for word, number in vocabulary.items()}
NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)")
NO_ANSWER = ""


def meaning(value: Hashable) -> Hashable:
    """1.0 for a yes, 0.0 for a no, a float for a number, and other text without its case and outer spaces."""
    if isinstance(value, Real | Decimal | np.bool_):
        return float(value)
    if not isinstance(value, str):
        return value
    text = value.strip().casefold()
    if NUMBER.fullmatch(text):
        return float(text)
    return NO_ANSWER if text == "nan" else WORDS.get(text, text)


def _distinct(column: pd.Series) -> tuple[Array, list[Hashable]]:
    """The column's codes and distinct values, whose words must have one meaning."""
    try:
        codes, distinct = factorize(column)
    except TypeError:
        raise ValueError(f"{column.name!r} holds lists or dicts. Give each turn a row, with one value in it.") from None
    values = distinct.tolist()
    words = {value.strip().casefold() for value in values if isinstance(value, str)} & WORDS.keys()
    n_vocabularies = sum(bool(words & vocabulary.keys()) for vocabulary in VOCABULARIES)
    beside_ratings = words and any(isinstance(each, float) and each not in (0, 1) for each in map(meaning, values))
    if n_vocabularies > 1 or beside_ratings:
        raise ValueError(f"{column.name!r} mixes kinds of answer: {listing(values)}. Code them alike with .map().")
    return codes, values


def as_scores(column: pd.Series, role: str) -> Array:
    """Floats, with NaN for a turn that has no score. Empty text is no score."""
    column = plain(column)
    if column.dtype.kind in "biufmMc":
        scores = numbers(column, role)
    else:
        codes, values = _distinct(column)
        meanings = [meaning(value) for value in values]
        is_odd = np.array([not isinstance(each, float) and each != NO_ANSWER for each in meanings], bool)
        if is_odd.any():
            raise not_numbers(column[np.append(is_odd, False)[codes]], role)
        scores = np.array([np.nan if each == NO_ANSWER else each for each in meanings] + [np.nan])[codes]
        check_finite(scores, column.name)
    if (abs(scores) >= 1e100).any():
        raise too_large(column.name)
    return scores


class Classes(NamedTuple):
    """Several columns of ratings, coded alike."""

    codes: list[Array]  # for each column; −1 where it has no rating
    names: list[Hashable]  # each class as it was first written
    positions: Array  # each class's place on its scale; NaN where it has none

    def positive(self, chosen: Hashable | None) -> list[int]:
        """The class that counts as a detection, in a list that is empty if there is no telling.

        Unless one is ``chosen``, it is the higher of two classes that have an order.
        """
        if chosen is None:
            has_order = len(self.names) == 2 and not np.isnan(self.positions).any()
            return [int(self.positions.argmax())] if has_order else []
        meanings = [meaning(name) for name in self.names]
        if meaning(chosen) not in meanings:
            hint = suggestion(chosen, self.names)
            raise ValueError(f"positive={chosen!r} is not among the classes: {listing(self.names)}.{hint}")
        return [meanings.index(meaning(chosen))]


def _declared_order(columns: Sequence[pd.Series]) -> dict[Hashable, float]:
    """The positions that ordered Categoricals give their categories."""
    dtypes = [column.dtype for column in columns]
    ordered = [dtype for dtype in dtypes if isinstance(dtype, pd.CategoricalDtype) and dtype.ordered]
    orders = [[meaning(category) for category in dtype.categories] for dtype in ordered]
    longest = max(orders, key=len, default=[])
    if any(order != [each for each in longest if each in order] for order in orders):
        names = listing(column.name for column in columns)
        raise ValueError(f"The ordered Categoricals among {names} differ in their order. Give them one dtype.")
    return {each: float(position) for position, each in enumerate(longest)}


def as_classes(columns: Sequence[pd.Series]) -> Classes:
    """Values with the same ``meaning`` are one class, so a person's "Yes" agrees with a judge's True."""
    names: dict[Hashable, Hashable] = {}
    read = [_distinct(column) for column in columns]
    for _, values in read:
        for value in values:
            names.setdefault(meaning(value), value)
    names.pop(NO_ANSWER, None)
    number = {each: code for code, each in enumerate(names)}
    codes = [np.array([number.get(meaning(value), -1) for value in values] + [-1])[own] for own, values in read]

    if all(isinstance(each, float) for each in names):
        positions = np.array(list(names), float)
        check_finite(positions, listing(column.name for column in columns))
    else:
        declared = _declared_order(columns)
        positions = np.array([declared.get(each, np.nan) for each in names])
    return Classes(codes, list(names.values()), positions)
