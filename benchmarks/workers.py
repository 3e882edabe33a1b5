"""Collecting from a plant that computes for 2 ms a step, with one worker and with two.

The floor is the same computation in one and in two bare processes, which never wait for each other.
"""

import argparse
import multiprocessing
import statistics
import tempfile
import time

import numpy as np

import slc

STEP_SECONDS = 0.002


def compute(steps: int = 1) -> None:
    """Counts processor time, so that workers which share a core gain nothing."""
    end = time.thread_time() + steps * STEP_SECONDS
    while time.thread_time() < end:
        pass


def slow_plant() -> slc.Plant:
    def dynamics(x: np.ndarray, u: np.ndarray) -> np.ndarray:
        compute()
        return 0.9 * x + u

    return slc.Plant(
        dynamics, discrete=True, dt=1, action_bounds=(-1, 1), start_bounds=(-1, 1), Q=1, R=1
    )


def collecting(steps: int, num_envs: int, mode: str) -> float:
    """Steps a second under LATC's policy, with no updates. The first epoch is start-up."""
    with tempfile.TemporaryDirectory() as folder:
        history = slc.run(
            "latc",
            "pytorch",
            slow_plant,
            num_envs=num_envs,
            vectorization_mode=mode,
            epochs=3,
            steps_per_epoch=steps // 2,
            start_steps=0,
            update_after=10**9,
            num_test_episodes=0,
            out=folder,
            quiet=True,
        ).history
    return float(np.ptp(history["TotalEnvInteracts"]) / np.ptp(history["Time"]))


def bare(steps: int, processes: int) -> float:
    with multiprocessing.get_context("spawn").Pool(processes) as pool:
        pool.map(compute, [250] * processes)  # until every process has started
        start = time.perf_counter()
        pool.map(compute, [steps // processes] * processes)
        return steps / (time.perf_counter() - start)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = ((1, "sync"), (1, "async"), (2, "async"))
    rates = [[collecting(options.steps, *case) for case in cases] for _ in range(options.repeats)]
    here, one, two = map(statistics.median, zip(*rates, strict=True))
    print(f"one plant in this process  {here:6.0f} steps/s")
    print(f"one worker                 {one:6.0f} steps/s")
    print(f"two workers                {two:6.0f} steps/s")
    print(f"two workers / one worker   {two / one:6.2f} (target: 1.7)")
    print(f"two workers / no worker    {two / here:6.2f}")
    print(f"two bare processes / one   {bare(options.steps, 2) / bare(options.steps, 1):6.2f}")


if __name__ == "__main__":
    main()
