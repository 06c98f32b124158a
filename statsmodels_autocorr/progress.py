"""Progress bars for long work. They appear after two seconds, and only where a person is watching."""

import sys
from collections.abc import Iterable, Iterator

from tqdm import tqdm

from .arrays import Array, spans


def progress_bar(total: int, name: str, unit: str = "draws") -> tqdm:
    # A notebook's stream is no terminal, but it is watched all the same.
    watched = sys.stderr.isatty() or type(sys.stderr).__module__.startswith("ipykernel")
    return tqdm(total=total, desc=name, unit=f" {unit}", delay=2, leave=False, disable=not watched)


def with_progress(batches: Iterable[Array], n_draws: int, name: str, most: int = 2**30) -> Iterator[Array]:
    """Hand on batches of draws, at most ``most`` at a time, and count them on a bar."""
    with progress_bar(n_draws, name) as bar:
        for batch in batches:
            for span in spans(len(batch), most):
                yield batch[span]
                bar.update(span.stop - span.start)
