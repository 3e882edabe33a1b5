from pathlib import Path

import pytest

from slc.errors import SettingsError
from slc.training import machine
from slc.training.memory import require_memory

VERSION_2 = {
    "memberships": "0::/pod/job\n",
    "pod/job/cpu.max": "max 100000\n",
    "pod/job/memory.max": "max\n",
    "pod/cpu.max": "50000 100000\n",
    "pod/memory.max": "2000000000\n",
}
VERSION_1 = {
    "memberships": "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n1:name=systemd:/\n",
    "cpu/cpu.cfs_quota_us": "100000\n",
    "cpu/cpu.cfs_period_us": "100000\n",
    "cpu/docker/cpu.cfs_quota_us": "-1\n",
    "cpu/docker/cpu.cfs_period_us": "100000\n",
    "memory/memory.limit_in_bytes": "2000000000\n",
}


@pytest.mark.parametrize("files", [VERSION_1, VERSION_2], ids=["cgroup v1", "cgroup v2"])
def test_a_containers_limits_count(files, monkeypatch):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(machine, "_MEMBERSHIPS", Path("memberships"))
    monkeypatch.setattr(machine, "_GROUPS", Path())
    assert (machine.available_cores(), machine.total_memory()) == (1, 2e9)
    assert machine.free_memory() < 2e9
    with pytest.raises(SettingsError, match=r"3\.0 GB, but this machine has 2\.0 GB"):
        require_memory(3e9, "It", "")
