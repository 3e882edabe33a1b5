"""Han's impulse test: the share of episodes in which one push makes the cart-pole fail.

The push lasts one step, 2 s into an episode of 10 s, in a random direction, and is added after the
actuator's limit of 20 N. Every controller meets the same starts and pushes.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import slc

PLANT = "slc/CartPoleCost-v1"
FORCES = range(80, 151, 10)
PUSH_STEP = 100


def measure(controller: Any, episodes: int) -> tuple[np.ndarray, bool]:
    sweep = slc.check_robustness(controller, PLANT, "impulse", FORCES, episodes, at=PUSH_STEP)
    check = slc.check_stability(controller, PLANT)
    return sweep.termination_rate, check.stable


def row(name: str, results: list[tuple[np.ndarray, bool]]) -> str:
    rates, stable = map(np.array, zip(*results, strict=True))
    cells = [
        f"{r.mean():.0f}" + (f" ({r.min():.0f}–{r.max():.0f})" if np.ptp(r) else "")
        for r in 100 * rates.T
    ]
    return f"| {name} | {stable.sum()} of {len(stable)} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="pytorch")
    parser.add_argument("--seeds", type=int, default=3, help="Runs of each algorithm.")
    parser.add_argument("--episodes", type=int, default=100, help="For each run and force.")
    parser.add_argument("--steps", type=int, help="Train this long instead, for a smoke test.")
    options = parser.parse_args()
    settings = {"preset": "cartpole", "quiet": True}
    settings |= {"steps": options.steps} if options.steps else {}
    print(
        f"Episodes that terminate, in % of {options.episodes}: "
        f"the mean (and range) over {options.seeds} training seeds.\n"
    )
    print(f"| Controller | Stable | No push | {' | '.join(f'{force} N' for force in FORCES)} |")
    print("|---" * (len(FORCES) + 3) + "|")
    for algo in ("latc", "lac", "sac"):
        results = []
        for seed in range(options.seeds):
            with tempfile.TemporaryDirectory() as scratch:
                out = Path(scratch, "run")
                run = slc.run(
                    algo, options.backend, PLANT, seed=seed, out=out, core=None, **settings
                )
            results.append(measure(run.agent, options.episodes))
        print(row(algo.upper(), results), flush=True)
    print(row("LQR", [measure(slc.plants.CartPoleCost().lqr(), options.episodes)]))


if __name__ == "__main__":
    main()
