import numpy as np

import slc
from slc.plants.adapter import AdaptedPlant


def plant_of(dynamics, n=2, **keywords):
    box = {"action_bounds": (-4, 4), "start_bounds": (-np.ones(n), np.ones(n))}
    return slc.Plant(dynamics, **{"dt": 0.1, "Q": 1, "R": 1} | box | keywords)


def model_of(dynamics, n=2, **keywords):
    return AdaptedPlant(plant_of(dynamics, n, **keywords)).require_model("This test")


def step_from(plant, state, action):
    plant.reset(options={"state": state})
    return plant.step(np.array(action, float, ndmin=1))
