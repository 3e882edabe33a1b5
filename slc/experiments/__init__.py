"""Experiment files and sweeps."""

from slc.experiments.sweeping import Sweep, sweep

__all__ = ["Sweep", "sweep"]
