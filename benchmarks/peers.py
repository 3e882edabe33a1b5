"""slc beside Stable-Baselines3 and SBX. The contenders alternate, each in a new process.

Each contender first runs on one core and on two, and keeps the faster. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
import time
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np

from slc.algos.settings import LacSettings

OURS, PEERS = ("tf2", "pytorch"), ("sb3", "sbx")
GOAL = -160


@dataclass(frozen=True)
class Trial:
    library: str
    algo: str
    steps: int
    every: int
    settings: dict = field(default_factory=dict)
    env: str = "Pendulum-v1"
    episodes: int = 0
    goal: float | None = None
    seed: int = 0
    cores: int = 1


def marks(trial: Trial, peer_python: str) -> np.ndarray:
    """Rows of steps, seconds and score."""
    python = peer_python if trial.library in PEERS else sys.executable
    script = Path(__file__).with_name("contender.py")
    cores = sorted(os.sched_getaffinity(0))[-trial.cores :]
    output = subprocess.check_output(
        [python, "-P", script, json.dumps(asdict(trial) | {"started": time.time()})],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
    )
    return np.array([json.loads(line) for line in output.splitlines()], float)


def per_step(rows: np.ndarray) -> float:
    """Milliseconds, from the second mark on, when start-up and compilation are over."""
    return 1e3 * median(np.diff(rows[1:, 1]) / np.diff(rows[1:, 0]))


def to_goal(rows: np.ndarray) -> float:
    return rows[-1, 1] if rows[-1, 2] >= GOAL else np.inf


def contest(title: str, trials: dict[str, Trial], figure, repeats: int, run) -> dict[str, float]:
    """Print each contender's median, and how many times as fast as each peer we are."""
    results = {}
    for name, trial in trials.items():
        best, cores = min((figure(run(replace(trial, cores=n))), n) for n in (1, 2))
        results[name], trials[name] = [best], replace(trial, cores=cores)
    for seed in range(1, repeats):
        for name, trial in trials.items():
            results[name].append(figure(run(replace(trial, seed=seed))))
    medians = {name: median(values) for name, values in results.items()}
    print(f"\n{title}")
    for name, trial in trials.items():
        peers = [p for p in trials if trials[p].library in PEERS] if trial.library in OURS else []
        ratios = ", ".join(f"{medians[p] / medians[name]:.2f} × {p}" for p in peers)
        spread = f"({min(results[name]):.3g}–{max(results[name]):.3g})"
        print(f"  {name:16}{medians[name]:8.3g} {spread:16}{trial.cores} core(s)  {ratios}")
    return medians


def race(run) -> None:
    def trial(library: str, algo: str, steps: int, settings: dict) -> Trial:
        return Trial(library, algo, steps, 250, settings, episodes=100, goal=GOAL)

    # Our defaults, as far as each peer has the setting. We divide costs by their first mean, 6.
    ours = LacSettings()
    widths = {"net_arch": ours.hidden_sizes["critic"]}
    like_ours = {
        "learning_rate": ours.lr_a,
        "batch_size": ours.batch_size,
        "gamma": ours.gamma,
        "tau": 1 - ours.polyak,
        "learning_starts": ours.update_after - 1,
        "train_freq": ours.update_every,
        "gradient_steps": ours.steps_per_update,
        "ent_coef": f"auto_{ours.alpha}",
        "target_entropy": ours.entropy_per_action,
        "reward_unit": 6,
        "policy_kwargs": widths,
    }
    sbx_only = {"qf_learning_rate": ours.lr_c, "policy_kwargs": widths | {"layer_norm": True}}
    # The peers are not told the equations, so we run both without our LQR core and with it.
    trials = {backend: trial(backend, "latc", 10_000, {"core": None}) for backend in OURS}
    trials |= {f"{backend}, core": trial(backend, "latc", 10_000, {}) for backend in OURS}
    trials["sb3, as ours"] = trial("sb3", "sac", 20_000, like_ours)
    trials["sbx, as ours"] = trial("sbx", "sac", 20_000, like_ours | sbx_only)
    for peer in PEERS:  # RL Zoo's settings for Pendulum
        trials[f"{peer}, published"] = trial(peer, "sac", 20_000, {"learning_rate": 1e-3})
    contest(f"Seconds from process start to a return of {GOAL}", trials, to_goal, 5, run)


def update_flops(width: int, batch: int) -> int:
    """Of LATC's hidden-to-hidden products, which are nearly all of its arithmetic.

    Per sample: the target 3, the critics' step 2 × 3, the actor on s and s' 2 × 3, and the critics
    under the actor's gradient 2 × 2.
    """
    return 19 * 2 * width**2 * batch


def peak_flops() -> float:
    """The best rate of large float32 products that NumPy or PyTorch reaches on one core."""
    import timeit

    import torch

    torch.set_num_threads(1)
    x = torch.rand(1024, 1024)
    products = [
        lambda: x @ x,
        partial(torch.ops.mkldnn._linear_pointwise, x, x, None, "none", [], ""),
    ]
    return 2 * 1024**3 / min(min(timeit.repeat(p, number=1, repeat=20)) for p in products)


def step(run) -> None:
    peak = peak_flops()
    for width, every in ((64, 500), (256, 200)):
        ours = {"hidden_sizes": [width] * 2, "start_steps": 100, "update_after": 100, "core": None}
        theirs = {
            "policy_kwargs": {"net_arch": [width] * 2},
            "train_freq": 50,
            "gradient_steps": 50,
        }
        batch = {"batch_size": 256}
        trials = {b: Trial(b, "latc", max(6 * every, 2200), every, ours | batch) for b in OURS}
        trials |= {p: Trial(p, "sac", 5 * every, every, theirs | batch) for p in PEERS}
        # Our critics normalise their layers and the peers' do not, so each also runs as the other.
        plain = ours | batch | {"activation": "relu"}
        normalised = {"policy_kwargs": theirs["policy_kwargs"] | {"layer_norm": True}}
        trials["tf2, plain relu"] = replace(trials["tf2"], settings=plain)
        trials["sbx, layer norm"] = replace(trials["sbx"], settings=theirs | batch | normalised)
        title = f"Milliseconds per step with one update, batch 256, {width} wide"
        medians = contest(title, trials, per_step, 5, run)
        for backend in OURS:
            floor = 1e3 * update_flops(width, 256) / (peak * trials[backend].cores)
            print(f"  {backend}: {floor / medians[backend]:.0%} of the arithmetic limit", end="")
            print(f" ({peak / 1e9:.0f} GFLOP/s a core)")


def ppo(run) -> None:
    import timeit

    import gymnasium as gym

    paper = {"n_steps": 2048, "n_epochs": 4, "batch_size": 64, "ent_coef": 0.01}
    trials = {b: Trial(b, "ppo_phi", 12 * 4096, 4096, {"preset": "paper"}) for b in OURS}
    trials |= {p: Trial(p, "ppo", 5 * 4096, 4096, paper) for p in PEERS}
    contest("Milliseconds per step of PPO at the paper's settings", trials, per_step, 3, run)
    plant, action = gym.make("Pendulum-v1"), np.float32([0.5])
    plant.reset(seed=0)
    floor = min(timeit.repeat(partial(plant.step, action), number=1000, repeat=10))
    print(f"  the plant's own step: {floor:.3g}")


def cheetah(run, names: list[str] | None = None) -> None:
    print("\nReturn on HalfCheetah-v5 after 100,000 steps, with each library's defaults")
    for name in names or ("tf2:sac", "tf2:latc", "sb3:sac"):
        library, algo = name.split(":")
        settings = {"opt_type": "maximize"} if library in OURS else {}
        trial = Trial(library, algo, 100_000, 100_000, settings, "HalfCheetah-v5", episodes=10)
        _, seconds, scores = np.transpose([run(replace(trial, seed=s))[-1] for s in range(3)])
        print(f"  {name:10}{scores.round()}, mean {scores.mean():.0f}, {median(seconds):.0f} s")


def main() -> None:
    contests = {job.__name__: job for job in (race, step, ppo, cheetah)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("contests", nargs="*", help=f"of {', '.join(contests)}; by default all")
    parser.add_argument("--peer-python", default=".venv-peers/bin/python")
    options = parser.parse_args()
    for name in options.contests or contests:
        contests[name](partial(marks, peer_python=options.peer_python))


if __name__ == "__main__":
    main()
