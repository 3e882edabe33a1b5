"""Experiment files, and sweeps over them."""
