"""Checks of scalar options, and the wording that their errors share."""

import difflib
import inspect
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import wraps
from numbers import Integral, Real
from pathlib import Path
from typing import ParamSpec, TypeVar

import numpy as np
import psutil

from .exceptions import OptionError
from .hints import Seed

Options = ParamSpec("Options")
Result = TypeVar("Result")
CONTROL_GROUPS, OWN_CONTROL_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")
# Options that a user may well look for, and why they are absent.
ABSENT = {
    "freq_weights": "Repeated turns have no order. Repeat the rows instead.",
    "absorb": "Only ols, wls and poisson absorb effects. In a logit, a probit and most other likelihoods, an effect "
    "for each conversation biases the coefficients (the incidental-parameter bias). Use C() for a few levels.",
}


def suggestion(name: object, known: Iterable[object]) -> str:
    """A sentence that offers the nearest known name, or nothing."""
    by_text = {str(each).lower(): each for each in known}
    close = difflib.get_close_matches(str(name).lower(), by_text, n=1)
    return f" Did you mean {by_text[close[0]]!r}?" if close else ""


def listing(names: Iterable[object], most: int = 8) -> str:
    """Names in a row, cut after ``most``."""
    texts = [str(name) for name in names]
    return ", ".join(texts[:most]) + (f" and {len(texts) - most:,} more" if len(texts) > most else "")


def check_choice(option: str, value: object, choices: Collection[str]) -> str:
    """The choice that ``value`` spells, in any case."""
    for choice in choices:
        if isinstance(value, str) and value.lower() == choice.lower():
            return choice
    raise OptionError(f"{option}={value!r} is not one of {', '.join(map(repr, choices))}.{suggestion(value, choices)}")


def check_known(given: Iterable[str], known: Collection[str], owner: str) -> None:
    for name in given:
        if name not in known:
            hint = f" {ABSENT[name]}" if name in ABSENT else suggestion(name, known) or f" It takes {', '.join(known)}."
            raise OptionError(f"{owner} has no option {name!r}.{hint}")


def with_checked_options(function: Callable[Options, Result]) -> Callable[Options, Result]:
    """Answer an unknown keyword with the nearest known one, or the reason for its absence, in an ``OptionError``."""
    known = inspect.signature(function).parameters

    @wraps(function)
    def checked(*args: Options.args, **options: Options.kwargs) -> Result:
        check_known(options, known, function.__name__)
        return function(*args, **options)

    return checked


def check_count(option: str, value: object, least: int = 1) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise OptionError(f"{option} must be a whole number, {least} or more, not {value!r}.")
    return int(value)


def check_share(option: str, value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise OptionError(f"{option} must lie between 0 and 1, not {value!r}.")
    return float(value)


def check_flag(option: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise OptionError(f"{option} must be True or False, not {value!r}.")
    return bool(value)


def memory_limit() -> int:
    """The least of the machine's memory, this process's limits and its container's, in bytes."""
    limits = [psutil.virtual_memory().total]
    if psutil.LINUX:
        process = psutil.Process()
        limits += [process.rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
        texts = (path.read_text().strip() for path in _control_group_files() if path.is_file())
        limits += [int(text) for text in texts if text.isdigit()]
    # No limit reads as −1.
    return min(limit for limit in limits if limit > 0)


def _control_group_files() -> Iterator[Path]:
    """The memory limits of this process's control groups and of all above them, under either version."""
    for line in OWN_CONTROL_GROUPS.read_text().splitlines() if OWN_CONTROL_GROUPS.is_file() else ():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield CONTROL_GROUPS / folder / "memory.max"
            elif "memory" in controllers.split(","):
                yield CONTROL_GROUPS / "memory" / folder / "memory.limit_in_bytes"


def check_memory(n_floats: float, what: str, alternative: str) -> None:
    """Refuse work that would not fit in the memory that this process may use."""
    needed = 8 * n_floats
    if needed > 2**27 and needed > (limit := memory_limit()):
        raise ValueError(
            f"{what} needs about {needed / 1e9:,.1f} GB, and the limit is {limit / 1e9:,.1f}. {alternative}"
        )


def as_seed(rng: Seed) -> Seed:
    """Turn ``rng`` into a seed that gives the same draws however often it is used."""
    if isinstance(rng, int) and rng >= 0:
        return rng
    generator = np.random.default_rng(rng)  # which also refuses what is no seed
    if isinstance(rng, Integral | np.random.SeedSequence):
        return rng
    if isinstance(rng, list | tuple | np.ndarray):
        return tuple(int(part) for part in rng)
    return int(generator.integers(2**63))
