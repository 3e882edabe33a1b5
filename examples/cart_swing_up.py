"""Train mlac to swing a cart's pole up, and draw it beside the LQR.

Run it from the repository's root: `python -m examples.cart_swing_up`.
"""

import numpy as np
from matplotlib.figure import Figure

import slc
from benchmarks.plants import swing_up

START = [0.0, 0.0, 2.9, 0.0]


def episode(controller) -> np.ndarray:
    """Rows of time, position, angle and force, until the cart leaves its track."""
    plant = swing_up()
    state, rows, over = plant.reset(options={"state": START})[0], [], [False]
    while not any(over):
        force = controller(state)
        rows.append([len(rows) * plant.dt, state[0], state[2], force[0]])
        state, _, *over, _ = plant.step(force)
    return np.array([*rows, [len(rows) * plant.dt, state[0], state[2], force[0]]])


if __name__ == "__main__":
    agent = slc.run("mlac", "pytorch", swing_up, seed=0).agent
    figure = Figure(figsize=(10, 5), layout="constrained")
    left, right = figure.subfigures(1, 2)
    tracks, traces = left.subplots(2, sharex=True), right.subplots(3, sharex=True)
    rivals = (("mlac", agent.act, "#2a6fbb"), ("LQR", swing_up().lqr(), "#b8322a"))
    for (name, controller, colour), track in zip(rivals, tracks, strict=True):
        time, position, angle, force = episode(controller).T
        shown = range(0, min(len(time), 70), 2)
        for i in shown:
            pole = position[i] + [0, 0.5 * np.sin(angle[i])], [0, 0.5 * np.cos(angle[i])]
            track.plot(*pole, "-o", color=colour, alpha=0.15 + 0.85 * i / shown[-1], markevery=[1])
        track.plot([-2.4, 2.4], [0, 0], "-|", color="0.3", markersize=20)
        track.set(title=f"{name}: the pole, later in darker", aspect="equal", ylim=(-0.7, 0.7))
        for axes, values in zip(traces, (angle, position, force), strict=True):
            axes.plot(time, values, color=colour, label=name)
    for axes, label in zip(traces, ("angle [rad]", "position [m]", "force [N]"), strict=True):
        axes.set(ylabel=label, xlim=(0, 4))
    for limit in (-2.4, 2.4):
        traces[1].axhline(limit, color="0.3", linestyle="--", linewidth=0.8)
    tracks[1].set_xlabel("position [m]")
    traces[2].set_xlabel("time [s]")
    traces[0].legend(frameon=False)
    figure.savefig("cart-swing-up.png", dpi=100)
