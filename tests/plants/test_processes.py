import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from slc.errors import PlantError
from slc.plants.source import PlantSource
from slc.plants.vector import launch
from tests.plants.probes import Probe

SIMULATOR = "import signal, time; print(int(signal.getsignal(15)), flush=True); time.sleep(60)"


class Simulated(Probe):
    """Starts a simulator, and forgets to end it."""

    def reset(self, **keywords):
        child = subprocess.Popen([sys.executable, "-c", SIMULATOR], stdout=subprocess.PIPE)
        Path("simulator").write_text(f"{child.pid} {int(child.stdout.readline())}")
        return super().reset(**keywords)

    def step(self, action):
        os._exit(1)


@pytest.mark.parametrize("crashes", [False, True])
def test_a_workers_simulator_hears_signals_and_ends_with_the_run(crashes):
    fleet = launch(PlantSource(Simulated), 1, in_workers=True)
    fleet.reset([0])
    pid, handler = map(int, Path("simulator").read_text().split())
    simulator = psutil.Process(pid)
    if crashes:
        with pytest.raises(PlantError, match="died"):
            fleet.step(fleet.envs.action_space.sample())
    fleet.close()
    assert handler == signal.SIG_DFL
    for _ in range(100):
        if not psutil.wait_procs([simulator], 0.05)[1] or simulator.status() == "zombie":
            return
    simulator.kill()
    pytest.fail("The simulator outlived the run.")
