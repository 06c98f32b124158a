"""The memory check respects the limits of a container and of a process."""

import subprocess
import sys

import psutil
import pytest

from statsmodels_autocorr import memory

on_linux = pytest.mark.skipif(not psutil.LINUX, reason="control groups and these limits are Linux's")


@on_linux
@pytest.mark.parametrize(
    "own, file", [("0::/jobs/mine", "jobs/memory.max"), ("4:cpu,memory:/mine", "memory/mine/memory.limit_in_bytes")]
)
def test_a_container_limits_the_memory(own, file, tmp_path, monkeypatch):
    (tmp_path / "own").write_text(own + "\n")
    (tmp_path / file).parent.mkdir(parents=True)
    (tmp_path / file).write_text("500000000\n")
    (tmp_path / "memory.max").write_text("max\n")
    monkeypatch.setattr(memory, "CONTROL_GROUPS", tmp_path)
    monkeypatch.setattr(memory, "OWN_CONTROL_GROUPS", tmp_path / "own")
    memory.check_memory(5e7, "This", "")
    with pytest.raises(ValueError, match=r"0\.8 GB, and the limit is 0\.5"):
        memory.check_memory(1e8, "This", "")


@on_linux
def test_a_process_limit_limits_the_memory():
    code = (
        "import resource; from statsmodels_autocorr import memory;"
        "resource.setrlimit(resource.RLIMIT_DATA, (1_500_000_000, -1)); print(memory.memory_limit())"
    )
    assert int(subprocess.check_output([sys.executable, "-c", code])) == 1_500_000_000
