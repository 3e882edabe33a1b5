"""Actor-critics as TensorFlow users write them."""

import keras
import numpy as np
import tensorflow as tf


def squash(mean, log_std, noise):
    log_std = tf.clip_by_value(log_std, -5, 2)
    action = tf.tanh(mean + tf.exp(log_std) * noise)
    density = -0.5 * (noise**2 + np.log(2 * np.pi)) - log_std - tf.math.log(1.000001 - action**2)
    return action, tf.reduce_sum(density, -1)


class KerasActor(keras.Model):
    def __init__(self, action_size, width):
        super().__init__()
        dense = keras.layers.Dense
        self.body = keras.Sequential([dense(width, "relu"), dense(2 * action_size)])

    @tf.function
    def call(self, obs, deterministic=False, with_logprob=True):
        mean, log_std = tf.split(self.body(obs), 2, -1)
        noise = tf.zeros_like(mean) if deterministic else keras.random.normal(tf.shape(mean))
        return squash(mean, log_std, noise)


class KerasCritic(keras.Model):
    def __init__(self, width):
        super().__init__()
        self.body = keras.Sequential([keras.layers.Dense(width, "relu"), keras.layers.Dense(width)])

    @tf.function
    def call(self, inputs):
        return tf.reduce_sum(self.body(tf.concat(inputs, -1)) ** 2, -1)


class KerasTwin(keras.Model):
    """As in stable-learning-control: lazy layers, `tf.function`s, and critics that take a list."""

    def __init__(self, observation_space, action_space, width=16):
        super().__init__()
        self.pi = KerasActor(action_space.shape[0], width)
        self.L, self.L2 = KerasCritic(width), KerasCritic(width)

    @tf.function
    def act(self, obs, deterministic=False):
        return self.pi(obs, deterministic=deterministic)[0]


class Perceptron(tf.Module):
    def __init__(self, inputs, width, outputs):
        shapes = (inputs, width), (width, outputs)
        self.kernels = [tf.Variable(tf.random.normal(s) / s[0] ** 0.5 / 2) for s in shapes]
        self.biases = [tf.Variable(tf.random.uniform(s[1:], -0.1, 0.1)) for s in shapes]

    def body(self, x):
        return tf.nn.relu(x @ self.kernels[0] + self.biases[0]) @ self.kernels[1] + self.biases[1]


class ModuleActor(Perceptron):
    def __call__(self, obs):
        mean, log_std = tf.split(self.body(obs), 2, -1)
        return squash(mean, log_std, tf.random.normal(tf.shape(mean)))


class ModuleCritic(Perceptron):
    def __call__(self, obs, action):
        return self.body(tf.concat([obs, action], -1))[:, 0]


class ModuleSoft(tf.Module):
    """The least that the contract asks for, with no Keras: it always samples."""

    actor, critic = ModuleActor, ModuleCritic

    def __init__(self, observation_space, action_space, width=16):
        n, m = observation_space.shape[0], action_space.shape[0]
        self.pi = self.actor(n, width, 2 * m)
        self.Q1, self.Q2 = self.critic(n + m, width, 1), self.critic(n + m, width, 1)

    def act(self, obs):
        return self.pi(obs)[0].numpy()
