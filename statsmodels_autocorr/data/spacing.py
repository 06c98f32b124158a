"""Whether the turns' times have holes, which a lag that counts rows would reach across."""

import math
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..exceptions import AutocorrWarning, warn
from .panel import Panel

# Whole-numbered times are a counter, and not a clock, if at least this share of their steps are the smallest one.
REGULAR_SHARE = 0.2


@dataclass(frozen=True)
class Spacing:
    """The steps in ``time`` from one turn to the next. Those of several shards add up."""

    n_steps: int = 0
    smallest: float = math.inf
    n_smallest: int = 0
    divisor: int = 0  # the steps' greatest common one
    is_whole: bool = True

    @classmethod
    def of(cls, panel: Panel) -> "Spacing":
        if len(panel.time) != 1 or not len(panel.time[0]):
            return cls()
        time, sequences = panel.time[0], panel.sequences
        if isinstance(time.dtype, pd.CategoricalDtype) or time.dtype.kind not in "iuf":
            return cls(is_whole=False)
        steps = np.diff(sequences.arrange(time.to_numpy())).compress(sequences.steps[:-1] > 0)
        if not len(steps):
            return cls()
        if steps.dtype.kind == "f" and ((steps != np.floor(steps)).any() or steps.max() > 2**53):
            return cls(is_whole=False)
        smallest = steps.min()
        longer = steps[steps > smallest].astype(np.int64)
        return cls(
            len(steps), int(smallest), len(steps) - len(longer), int(np.gcd.reduce(longer, initial=int(smallest)))
        )

    def __add__(self, other: "Spacing") -> "Spacing":
        smallest = min(self.smallest, other.smallest)
        return Spacing(
            self.n_steps + other.n_steps,
            smallest,
            sum(each.n_smallest for each in (self, other) if each.smallest == smallest),
            math.gcd(self.divisor, other.divisor),
            self.is_whole and other.is_whole,
        )

    @property
    def n_holes(self) -> int:
        """The steps that skip a value of a regular counter."""
        is_regular = self.is_whole and self.divisor == self.smallest and self.n_smallest >= REGULAR_SHARE * self.n_steps
        return self.n_steps - self.n_smallest if is_regular else 0

    def warn_of_holes(self, transform: str) -> None:
        if self.n_holes:
            warn(
                f"{transform} counts rows, and time skips a value in {self.n_holes:,} places, so there it reaches "
                f"further than it says. Add step={self.smallest} to count in units of time, which leaves a gap after "
                "a missing turn, or step='rows' to count rows without this warning.",
                AutocorrWarning,
            )


def warn_of_removed_rows(transform: str, n_places: int) -> None:
    warn(
        f"{transform} reaches across rows that subset or a weight of 0 removed, in {n_places:,} places. To take values "
        "from those rows, add the column first with sma.lag or sma.diff. Otherwise add step=1 to count in units of "
        "time, or step='rows' to count the remaining rows without this warning.",
        AutocorrWarning,
    )
