"""The memory that this process may use, and the refusal of work that would not fit in it."""

from collections.abc import Iterator
from pathlib import Path

import psutil

CONTROL_GROUPS, OWN_CONTROL_GROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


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
