"""Actor-critics as PyTorch users write them."""

import numpy as np
import torch
from torch import nn


def perceptron(*sizes, activation=nn.ReLU):
    layers = [
        m for i in range(len(sizes) - 1) for m in (nn.Linear(*sizes[i : i + 2]), activation())
    ]
    return nn.Sequential(*layers[:-1])


class Actor(nn.Module):
    """The least that the contract asks for: it always samples."""

    def __init__(self, obs_size, action_size, width):
        super().__init__()
        self.body = perceptron(obs_size, width, 2 * action_size)

    def gaussian(self, obs):
        mean, log_std = self.body(obs).chunk(2, -1)
        return torch.distributions.Normal(mean, log_std.clamp(-5, 2).exp())

    def squash(self, gaussian, sample):
        action = sample.tanh()
        return action, (gaussian.log_prob(sample) - (1.000001 - action**2).log()).sum(-1)

    def forward(self, obs):
        gaussian = self.gaussian(obs)
        return self.squash(gaussian, gaussian.rsample())


class ActorWithFlags(Actor):
    def forward(self, obs, deterministic=False, with_logprob=True):
        gaussian = self.gaussian(obs)
        return self.squash(gaussian, gaussian.mean if deterministic else gaussian.rsample())


class Critic(nn.Module):
    def __init__(self, inputs, width, squares):
        super().__init__()
        self.body = perceptron(inputs, width, width if squares else 1)
        self.squares = squares

    def forward(self, obs, action):
        out = self.body(torch.cat([obs, action], -1))
        return (out**2 if self.squares else out).sum(-1)


class Minimal(nn.Module):
    actor, critic, critic_names = Actor, Critic, ("L", "L2")

    def __init__(self, observation_space, action_space, width=16):
        super().__init__()
        n, m = observation_space.shape[0], action_space.shape[0]
        self.pi = self.actor(n, m, width)
        for name in self.critic_names:
            setattr(self, name, self.critic(n + m, width, name[0] == "L"))
        self.pi.body[0].bias.data += float(np.random.normal(0, 0.01))  # noqa: NPY002

    def act(self, obs):
        with torch.no_grad():
            return self.pi(obs)[0].numpy()


class SpinningUp(Minimal):
    actor, critic_names = ActorWithFlags, ("q1", "q2")

    def act(self, obs):
        return super().act(torch.from_numpy(obs))
