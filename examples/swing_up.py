"""Train the default controller, and draw its swing-up and its Lyapunov function to swing-up.png."""

import gymnasium as gym
import matplotlib.pyplot as plt
import numpy as np

import slc


def observed(angle, speed):
    return np.stack([np.cos(angle), np.sin(angle), speed], axis=-1)


def swing(agent, angle, steps=100):
    """Rows of angle and speed, from rest at this angle."""
    plant = gym.make("Pendulum-v1").unwrapped
    plant.state = np.array([angle, 0.0])
    states = [plant.state]
    for _ in range(steps):
        plant.step(agent.act(observed(*plant.state)))
        states.append(plant.state)
    return np.array(states)


agent = slc.run(seed=0).agent
figure, (plane, trace, fall) = plt.subplots(1, 3, figsize=(11, 3.2), layout="constrained")
grid = np.meshgrid(np.linspace(-np.pi, np.pi, 121), np.linspace(-8, 8, 121))
values = agent.value(observed(*grid).reshape(-1, 3)).reshape(grid[0].shape)
figure.colorbar(plane.contourf(*grid, values, 20, cmap="Greys", alpha=0.7), label="L", pad=0.01)
for start in (3.1, -2.2, 1.0):
    angle, speed = swing(agent, start).T
    wrapped, time = (angle + np.pi) % (2 * np.pi) - np.pi, 0.05 * np.arange(len(angle))
    plane.plot(wrapped, speed, ".", markersize=4)
    trace.plot(time, np.degrees(np.abs(wrapped)))
    fall.plot(time, agent.value(observed(angle, speed)))
plane.set(title="The learned L, and three swing-ups", xlabel="angle (rad)", ylabel="speed (rad/s)")
trace.set(title="Angle from upright", xlabel="time (s)", ylabel="degrees")
fall.set(title="L along the way", xlabel="time (s)", ylabel="L")
figure.savefig("swing-up.png", dpi=90)
