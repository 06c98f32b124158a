"""A Dask frame as shards of whole conversations. Dask is imported only when such a frame arrives."""

import ast
import pickle
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from ..arrays import Array, spans
from ..exceptions import OptionError, UnavailableError
from ..shards import Deferred, Shards, total
from . import transforms
from .build import from_formula, read_formula
from .design import Design, Roles
from .formulas.coding import Coding
from .formulas.engines import check_size
from .formulas.formula import Formula, as_python, scan
from .panel import factorize, hash_ids
from .source import Source, cut

# Calls whose value in a row depends on that row alone, beside numpy's ufuncs.
ROW_WISE = {"C", "I", "Treatment", "Sum", "Diff", "Helmert", "Poly", "np.where", "np.clip", "np.round", "abs"}
FAN_IN = 8

Request = tuple[Any, ...]  # a function of a shard, and its further arguments


def _evaluate(frame: pd.DataFrame, program: bytes) -> tuple[Any, ...] | None:
    steps, requests = pickle.loads(program)
    shard = frame if len(frame) else None
    for function, *args in steps:
        shard = None if shard is None else function(shard, *args)
    return None if shard is None else tuple(function(shard, *args) for function, *args in requests)


def _tree(parts: list[Any], combine: Callable[..., Any]) -> Any:
    import dask

    while len(parts) > 1:
        parts = [dask.delayed(combine)(parts[span]) for span in spans(len(parts), FAN_IN)]
    return parts[0].compute()


def _key(request: Request) -> Any:
    return tuple(
        (each.shape, each.tobytes()) if isinstance(each, np.ndarray) else cloudpickle.dumps(each) for each in request
    )


class LazyShards(Shards):
    """Shards that are read and reduced on the workers for each pass. Only sums come back."""

    in_memory = False

    def __init__(self, parts: list[Any], steps: tuple[Request, ...] = (), unshuffled: list[Any] | None = None) -> None:
        self.parts, self.steps, self.unshuffled = parts, steps, unshuffled or parts
        self.answers: dict[Any, Any] = {}
        self.deferred: list[Request] = []

    def map(self, function: Callable[..., Any], *args: Any) -> "LazyShards":
        return LazyShards(self.parts, (*self.steps, (function, *args)))

    def sum(self, function: Callable[..., Any], *args: Any) -> Any:
        if (key := _key((function, *args))) not in self.answers:
            self._read([*self.deferred, (function, *args)])
            self.deferred = []
        return self.answers[key]

    def defer(self, function: Callable[..., Any], *args: Any) -> Deferred[Any]:
        self.deferred.append((function, *args))
        return super().defer(function, *args)

    def _read(self, requests: Sequence[Request]) -> None:
        import dask

        if not (new := {key: request for request in requests if (key := _key(request)) not in self.answers}):
            return
        program = dask.delayed(cloudpickle.dumps((self.steps, list(new.values()))))
        sums = _tree([dask.delayed(_evaluate)(part, program) for part in self.parts], total)
        self.answers.update(zip(new, sums or [None] * len(new), strict=True))

    def only(self, purpose: str = "This") -> Any:
        raise UnavailableError(
            f"{purpose} needs all rows in memory, and those of a Dask frame stay on the workers. Fit a pandas sample."
        )


def _ids_seen(ids: pd.Series) -> tuple[Array, Array]:
    """The hashes of a partition's ids, and those seen in several partitions."""
    return np.unique(_row_hashes(ids)[0]), np.empty(0, np.uint64)


def _merge_seen(parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    seen, repeated = zip(*parts, strict=True)
    hashes, counts = np.unique(np.concatenate(seen), return_counts=True)
    return hashes, np.unique(np.concatenate([*repeated, hashes[counts > 1]]))


def _row_hashes(ids: pd.Series) -> tuple[Array, Array]:
    """The hash of each run of equal ids, and the runs' lengths. A missing id has the hash 0."""
    opens = np.ones(len(ids), bool)
    opens[1:] = pd.Series(ids.array[1:] != ids.array[:-1]).to_numpy(bool, na_value=True)
    starts = np.flatnonzero(opens)
    codes, distinct = factorize(ids.iloc[starts])
    return np.append(hash_ids(distinct), np.uint64(0))[codes], np.diff(starts, append=len(ids))


def _divide(frame: pd.DataFrame, groups: Any, split: Array) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The rows of whole conversations, and the others."""
    hashes, lengths = _row_hashes(frame[groups])
    moves = np.repeat(np.isin(hashes, split), lengths)
    if moves.all():
        return frame.iloc[:0], frame
    # Where only the ends move, a slice spares copying the partition.
    middle = slice(moves.argmin(), len(moves) - moves[::-1].argmin())
    return frame[~moves] if moves[middle].any() else frame.iloc[middle], frame[moves]


def _hashed(frame: pd.DataFrame, groups: Any) -> pd.DataFrame:
    return frame.assign(_conversation_hash=np.repeat(*_row_hashes(frame[groups])))


def whole_conversations(frame: Any, groups: Any) -> LazyShards:
    """Partitions in which no conversation is split, moving as few rows as will do."""
    import dask

    # Left on, Dask would merge partitions differently for each choice of columns.
    with dask.config.set({"optimization.tune.active": False}):
        parts, id_parts = frame.to_delayed(), frame[groups].to_delayed()
        seen, split = _tree([dask.delayed(_ids_seen)(part) for part in id_parts], _merge_seen)
        if len(split) * len(parts) > len(seen):
            shuffled = frame.map_partitions(_hashed, groups).shuffle("_conversation_hash", ignore_index=True)
            return LazyShards(shuffled.to_delayed(), unshuffled=parts)
    if not len(split):
        return LazyShards(parts)
    # So few are split, at the partitions' edges, that together they make one more partition.
    hashes = dask.delayed(split)
    whole, edges = zip(*(dask.delayed(_divide, nout=2)(part, groups, hashes) for part in parts), strict=True)
    return LazyShards([*whole, dask.delayed(pd.concat)(list(edges))])


def header(frame: Any) -> Source:
    """The names and types of a Dask frame, without reading it."""
    index = pd.Index([], name=frame.index.name if frame.index.name not in frame.columns else None)
    return Source(pd.DataFrame({name: pd.Series(dtype=dtype) for name, dtype in frame.dtypes.items()}, index=index))


def open_frame(frame: Any, roles: Roles, columns: Iterable[Any]) -> tuple[LazyShards, Roles]:
    """Check the options, and keep only the columns that are needed."""
    table, needed = header(frame), list(columns)
    for role in (field.name for field in fields(roles)):
        spec = getattr(roles, role)
        if spec is None or role == "subset":
            continue
        names = spec if isinstance(spec, list) else [spec]
        if role not in ("groups", "time", "series", "metric"):
            raise OptionError(f"{role}= is not available on a Dask frame.")
        if not all(isinstance(name, str | int) for name in names) or (role == "groups" and len(names) > 1):
            raise OptionError(f"On a Dask frame, {role}= takes column names only, and groups= takes one.")
        needed += [table.column(name, role).name for name in names if role != "metric" or name in table]
    if roles.time is None:
        raise ValueError("A Dask frame needs time=, because the order of its rows does not survive a shuffle.")
    if roles.subset is not None:
        raise OptionError("subset= is not available on a Dask frame. Filter the frame itself, as in ddf[ddf.x > 0].")
    if not set(needed) <= set(frame.columns):
        frame = frame.reset_index()
    groups = roles.groups[0] if isinstance(roles.groups, list) else roles.groups
    return whole_conversations(frame[list(dict.fromkeys(needed))], groups), replace(roles, groups=groups)


def check_correlation(method: str, within: bool) -> None:
    if within or method != "pearson":
        raise OptionError(f"{'within=True' if within else 'Spearman'} is not available on a Dask frame.")


def _check_row_wise(formula: Formula) -> None:
    for call in formula.calls:
        if call.function in ROW_WISE or call.function in transforms.ARITHMETIC:
            continue
        root, *path = call.function.split(".")
        function = formula.namespace.get(root, np if root == "np" else None)
        for name in path:
            function = getattr(function, name, None)
        if not isinstance(function, np.ufunc) or function.signature:
            raise ValueError(
                f"{call.function}() may need a whole column, and a Dask frame is read a partition at a time. "
                "Add its result to the frame as a column first."
            )
    if found := re.search(
        r"[\w)`](\.[^\W\d]\w*|\s*\[)|@", re.sub(r"[\w.]+\(|`[^`]*`|'[^']*'|\"[^\"]*\"", "(", formula.text)
    ):
        raise ValueError(
            f"{found[0]!r} in the formula may need a whole column. Add its result to the Dask frame first."
        )


def _factor_calls(formula: Formula) -> list[str]:
    return [formula.engine_text[call.span] for call in scan(formula.engine_text)[1] if call.function == "C"]


def _coded_expression(call: str) -> str:
    return ast.unparse(ast.parse(as_python(call), mode="eval").body.args[0])  # type: ignore[attr-defined]


def _witnesses(frame: pd.DataFrame, formula: Formula, roles: Roles) -> list[pd.DataFrame]:
    """A few usable rows, among which every factor takes each of its levels."""
    _, keep, columns = read_formula(Source(frame), formula, roles)
    if not keep.any():
        return []
    columns = {name: cut(values, keep) for name, values in columns.items()}
    prepared = formula.prepare(columns)
    factors = [values for values in prepared.values() if isinstance(values.dtype, pd.CategoricalDtype)]
    factors += [pd.Series(formula.evaluate(_coded_expression(call), prepared)) for call in _factor_calls(formula)]
    chosen = np.arange(np.count_nonzero(keep)) == 0
    for factor in factors:
        first = ~factor.duplicated().to_numpy()
        check_size(first.sum(), 0, f"The factor {factor.name!r}")
        chosen |= first
    return [pd.DataFrame(columns)[chosen]]


def _design(frame: pd.DataFrame, roles: Roles, coding: Coding) -> Design:
    return from_formula(Source(frame), coding.formula, roles, coding)


def designs(frame: Any, text: str, roles: Roles, scope: Mapping[str, Any]) -> tuple[Shards, Coding]:
    """Each partition's design, all under one coding."""
    table = header(frame)
    formula = Formula(text, table, scope)
    _check_row_wise(formula)
    shards, roles = open_frame(frame, roles, formula.columns)
    numeric = all(table.column(name, "The formula").dtype.kind in "biuf" for name in formula.columns)
    # Only a transform over turns needs whole conversations to tell which rows are usable.
    found, parts = None, shards.parts if formula.transforms else shards.unshuffled
    if numeric and not _factor_calls(formula):
        found = LazyShards(parts[:1]).sum(_witnesses, formula, roles)
    if not (found := found or LazyShards(parts).sum(_witnesses, formula, roles)):
        raise ValueError("No row is complete: each lacks a column of the formula, groups, series or time.")
    coding = Coding(formula, {name: _joined([part[name] for part in found]) for name in found[0]})
    return shards.map(_design, roles, coding), coding


def _joined(parts: list[pd.Series]) -> pd.Series:
    if isinstance(parts[0].dtype, pd.CategoricalDtype):
        return pd.Series(pd.api.types.union_categoricals(parts, ignore_order=True), name=parts[0].name)
    return pd.concat(parts, ignore_index=True)
