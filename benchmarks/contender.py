"""One timed training run of slc, Stable-Baselines3 or SBX, in a process of its own.

`benchmarks.peers` starts this file with the trial as JSON, in the library's own environment. At
every `every` steps it prints the steps, the seconds since the process was started less those
spent on scoring, and the score.
"""

import json
import os
import sys
import tempfile
import time

import gymnasium as gym
import numpy as np


def score(act, env: str, episodes: int) -> float:
    """The mean return on reset seeds 0, 1, ..."""
    plants = [gym.make(env, disable_env_checker=True) for _ in range(episodes)]
    obs = [plant.reset(seed=seed)[0] for seed, plant in enumerate(plants)]
    total = 0.0
    while plants:
        steps = [p.step(a) for p, a in zip(plants, act(np.array(obs)), strict=True)]
        going = [i for i, step in enumerate(steps) if not any(step[2:4])]
        plants, obs = [plants[i] for i in going], [steps[i][0] for i in going]
        total += sum(step[1] for step in steps)
    return float(total / episodes)


def observer(trial: dict):
    excluded = 0.0

    def observe(steps: int, act) -> None:
        nonlocal excluded
        now = time.time()
        result = score(act, trial["env"], trial["episodes"]) if trial["episodes"] else None
        print(json.dumps([steps, now - trial["started"] - excluded, result]), flush=True)
        if trial["goal"] is not None and result >= trial["goal"]:
            sys.exit()
        excluded += time.time() - now

    return observe


def train_slc(trial: dict, observe) -> None:
    import slc

    with tempfile.TemporaryDirectory() as scratch:
        slc.run(
            trial["algo"],
            trial["library"],
            trial["env"],
            steps=trial["steps"],
            steps_per_epoch=trial["every"],
            seed=trial["seed"],
            num_test_episodes=0,
            out=scratch,
            quiet=True,
            callback=lambda row, agent: observe(int(row["TotalEnvInteracts"]), agent.act),
            **trial["settings"],
        )


def train_peer(trial: dict, observe) -> None:
    import torch

    torch.set_num_threads(len(os.sched_getaffinity(0)))
    library = __import__({"sb3": "stable_baselines3", "sbx": "sbx"}[trial["library"]])
    settings, plant = dict(trial["settings"]), gym.make(trial["env"])
    if unit := settings.pop("reward_unit", None):
        plant = gym.wrappers.TransformReward(plant, lambda reward: reward / unit)
    model = getattr(library, trial["algo"].upper())(
        "MlpPolicy", plant, seed=trial["seed"], **settings
    )

    def on_step(*_) -> bool:
        # One step late, so that the updates of the last step are done and counted, as ours are.
        steps = model.num_timesteps - 1
        if steps and steps % trial["every"] == 0:
            observe(steps, lambda obs: model.predict(obs, deterministic=True)[0])
        return steps < trial["steps"]

    model.learn(trial["steps"] + 1, callback=on_step)


if __name__ == "__main__":
    trial = json.loads(sys.argv[1])
    (train_peer if trial["library"] in ("sb3", "sbx") else train_slc)(trial, observer(trial))
