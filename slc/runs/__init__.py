"""The run folder: its config, progress and checkpoints."""
