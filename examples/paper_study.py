"""Rerun the study of the Φ-critic paper, and write its tables and figures.

    python examples/paper_study.py [--out study] [--backend pytorch]

Condition A is PPO with a plain critic, and Condition B has V = Φ + f.
"""

import argparse
from dataclasses import dataclass
from pathlib import Path

import gymnasium as gym
import numpy as np
from matplotlib.figure import Figure

import slc
from slc.analysis.figures import save
from slc.reporting.curves import curve, draw
from slc.runs.progress import as_columns, read_progress

CONDITIONS = {"A": "ppo", "B": "ppo_phi"}
RETURN = "AverageEpDecrease"
ANGLE, SPEED = np.meshgrid(np.linspace(-np.pi, np.pi, 100), np.linspace(-8, 8, 100))
GRID = np.stack([np.cos(ANGLE), np.sin(ANGLE), SPEED], axis=-1).reshape(-1, 3)
PHI = slc.priors.paper(GRID)

PAPER = {
    "early": ("5.686", "0.734"),
    "final": ("0.0010 ± 0.0003", "0.0029 ± 0.0051"),
    "overall": ("1.057", "0.136"),
    "return": ("-0.778 ± 0.168", "-0.775 ± 0.167"),
    "grid": ("71.98", "10.07"),
    "upright": ("0.0010 ± 0.0018", "0.0041 ± 0.0038"),
}
TABLES = {
    "Table 1: critic loss": {
        "early": "Early training (first 20%)",
        "final": "Final training (last 20%)",
        "overall": "Overall mean",
    },
    "Table 2: summary": {
        "return": "Mean episode return (last 20%)",
        "overall": "Overall critic loss",
        "grid": "MSE(V, Φ) on the state grid",
        "upright": "Mean upright fraction",
    },
}


@dataclass
class Seed:
    agent: slc.Agent
    history: dict[str, np.ndarray]

    def metrics(self) -> dict[str, float]:
        loss = self.history["AverageLossV"]
        loss = loss[np.isfinite(loss)]
        fifth = max(round(len(loss) / 5), 1)
        return {
            "early": loss[:fifth].mean(),
            "final": loss[-fifth:].mean(),
            "overall": loss.mean(),
            "return": np.nanmean(self.history[RETURN][-fifth:]),
            "grid": np.mean((self.agent.value(GRID) - PHI) ** 2),
            "upright": upright_fraction(self.agent),
        }


def upright_fraction(agent: slc.Agent, episodes: int = 10) -> float:
    """The share of steps with |θ| < 0.1, in deterministic episodes from reset seeds 0, 1, ..."""
    plants = gym.make_vec("Pendulum-v1", episodes)
    obs, cosines = plants.reset(seed=0)[0], []
    for _ in range(200):
        obs = plants.step(agent.act(obs))[0]
        cosines.append(obs[:, 0])
    return float(np.mean(np.array(cosines) > np.cos(0.1)))


def mean_and_spread(values: np.ndarray) -> str:
    spread = f" ± {values.std(ddof=1):.2g}" if len(values) > 1 else ""
    return f"{values.mean():.3g}{spread}"


def tables(seeds: dict[str, list[Seed]]) -> str:
    measured = [[seed.metrics() for seed in seeds[condition]] for condition in CONDITIONS]
    a, b = ({key: np.array([m[key] for m in each]) for key in PAPER} for each in measured)
    lines = []
    for title, rows in TABLES.items():
        lines += [f"## {title}", "", "| | A | B | Paper's A | Paper's B |", "|---" * 5 + "|"]
        for key, name in rows.items():
            cells = name, mean_and_spread(a[key]), mean_and_spread(b[key]), *PAPER[key]
            lines.append(f"| {' | '.join(cells)} |")
        lines.append("")
    share = {key: b[key].mean() / a[key].mean() for key in ("overall", "early", "grid")}
    residuals = [np.abs(seed.agent.value_parts(GRID).residual).mean() for seed in seeds["B"]]
    lines += [
        "## B beside A",
        "",
        "| | Here | Paper |",
        "|---|---|---|",
        f"| Overall critic loss is lower by | {1 - share['overall']:.1%} | 87% |",
        f"| Early critic loss is lower by a factor of | {1 / share['early']:.1f} | 8 |",
        f"| MSE(V, Φ) is lower by | {1 - share['grid']:.1%} | 86% |",
        f"| Mean size of f beside Φ on the grid | {np.mean(residuals) / PHI.mean():.1%} | 26% |",
    ]
    return "\n".join(lines) + "\n"


def learning_curves(seeds: dict[str, list[Seed]]) -> Figure:
    figure = Figure(figsize=(11, 4), layout="constrained")
    returns, losses = figure.subplots(1, 2)
    for condition, label in (("A", "A: plain critic"), ("B", "B: V = Φ + f")):
        histories = [seed.history for seed in seeds[condition]]
        draw(returns, curve(histories, RETURN), label)
        loss = curve(histories, "AverageLossV")
        losses.semilogy(loss.x, loss.mean, label=label)
    returns.set(title="Episode return, mean ± std over seeds", ylabel="Sum of Φ(s) - Φ(s')")
    losses.set(title="Critic loss, mean over seeds", ylabel="MSE against GAE returns")
    for axes in (returns, losses):
        axes.set_xlabel("Plant steps")
        axes.grid(alpha=0.3)
        axes.legend()
    return figure


def heatmaps(plain: slc.Agent, structured: slc.Agent) -> Figure:
    """The three values share one colour scale, so that they compare."""
    values = {
        "(a) Φ": PHI,
        "(b) $V_A$": plain.value(GRID),
        "(c) $V_B$ = Φ + f": structured.value(GRID),
    }
    residual = structured.value_parts(GRID).residual
    shared = {"vmin": np.min([*values.values()]), "vmax": np.max([*values.values()])}
    signed = {"vmin": -np.abs(residual).max(), "vmax": np.abs(residual).max(), "cmap": "RdBu_r"}
    panels = [*((*item, shared) for item in values.items()), ("(d) f", residual, signed)]
    figure = Figure(figsize=(9.5, 7), layout="constrained")
    for axes, (title, value, colours) in zip(figure.subplots(2, 2).flat, panels, strict=True):
        mesh = axes.pcolormesh(ANGLE, SPEED, value.reshape(ANGLE.shape), **colours)
        axes.set(title=title, xlabel="θ (rad)", ylabel=r"$\dot\theta$ (rad/s)")
        figure.colorbar(mesh)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", default="study", help="The folder for runs, tables and figures.")
    for flag in ("backend", "seed", "steps"):
        parser.add_argument(f"--{flag}", help="Overrides paper_study.yml.")
    sweep = slc.sweep(Path(__file__).with_suffix(".yml"), **vars(parser.parse_args()))
    if sweep.failures:
        raise SystemExit("The study needs all its runs.")
    seeds = {
        condition: [
            Seed(slc.load(run.dir), as_columns(read_progress(run.dir)))
            for run in sweep.runs
            if run.variant.algo == algo
        ]
        for condition, algo in CONDITIONS.items()
    }
    text = tables(seeds)
    (sweep.dir / "tables.md").write_text(text, encoding="utf-8")
    save(learning_curves(seeds), sweep.dir / "learning_curves.png")
    save(heatmaps(seeds["A"][0].agent, seeds["B"][0].agent), sweep.dir / "heatmaps.png")
    print(f"\n{text}\nThe tables and figures are in {sweep.dir}.")


if __name__ == "__main__":
    main()
