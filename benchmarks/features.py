"""Seconds for every feature in both backends: as a command, and as a call in a warm process.

A command pays for its imports. A call has them already, but still compiles for a new shape.
"""

import argparse
import tempfile
from collections.abc import Iterator
from functools import partial
from itertools import count
from pathlib import Path

import slc
from benchmarks.timing import command, seconds
from slc.backends import BACKENDS, backend_part

SMALL = {
    "latc": {},
    "lac": {"algo": "lac"},
    "sac": {"algo": "sac"},
    "ppo_phi": {"algo": "ppo_phi"},
    "ppo, 8 plants": {"algo": "ppo", "num_envs": 8},
}
LARGE = {
    "latc, 256 wide, 2,500 steps": {"hidden_sizes": [256, 256], "steps": 2500},
    "sac, HalfCheetah-v5, 4,000 steps": {"algo": "sac", "env": "HalfCheetah-v5", "steps": 4000},
}
Timing = tuple[str, float, float | None]


def custom_class(backend: str) -> type:
    if backend == "tf2":
        from tests.agents.tf_networks import KerasTwin

        return KerasTwin
    from tests.agents.torch_networks import Minimal

    return Minimal


def training(backend: str, folders: Iterator[Path]) -> Iterator[Timing]:
    train = partial(slc.run, backend=backend, seed=0, core=None, quiet=True)
    for name, settings in (SMALL | LARGE).items():
        keywords = dict(settings)
        algo = keywords.pop("algo", "latc")
        flags = [f"--{k}={v}" for k, v in (keywords | {"backend": backend, "seed": 0}).items()]
        call = seconds(partial(train, algo, out=next(folders), **keywords))
        yield f"train {name}", call, command("train", algo, "--out", next(folders), *flags)
    custom = partial(train, "lac", actor_critic=custom_class(backend), steps=2500)
    yield "train a custom class, 2,500 steps", seconds(partial(custom, out=next(folders))), None


def using(backend: str, folder: Path) -> Iterator[Timing]:
    agent = slc.load(folder)
    yield "load", seconds(partial(slc.load, folder)), None
    for episodes in (10, 1000):
        call = seconds(partial(slc.evaluate, agent, episodes=episodes))
        yield f"evaluate {episodes:,}", call, command("eval", folder, "--episodes", episodes)
    yield "check", seconds(partial(slc.check_stability, agent)), command("check", folder)
    yield "report", seconds(partial(slc.report, folder)), command("report", folder)
    for path in (folder / "native", folder / "model.onnx"):
        call = seconds(partial(agent.export, path))
        yield f"export {path.name}", call, command("export", folder, path)
    call = seconds(partial(slc.resume, folder, 11_000, quiet=True))
    yield "resume for 1,000 steps", call, command("resume", folder, "--steps", 12_000)


def main() -> None:
    argparse.ArgumentParser(description=__doc__).parse_args()
    print(f"slc --version: {command('--version'):.2f}\n")
    table: dict[str, list[float | None]] = {}
    for backend in BACKENDS:
        backend_part(backend, "learner")
        with tempfile.TemporaryDirectory() as scratch:
            folders = (Path(scratch, str(number)) for number in count())
            for timings in (training(backend, folders), using(backend, Path(scratch, "0"))):
                for name, *times in timings:
                    table.setdefault(name, []).extend(times)
    print("| | tf2, call | tf2, command | pytorch, call | pytorch, command |")
    print("|---" * 5 + "|")
    for name, times in table.items():
        print(f"| {name} | {' | '.join('' if t is None else f'{t:.2g}' for t in times)} |")


if __name__ == "__main__":
    main()
