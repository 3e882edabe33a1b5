"""What a run hands back."""

from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from slc.agents.agent import Agent
from slc.training.experience import Experience


@dataclass(frozen=True)
class Run:
    """A finished run. `history` holds the columns of progress.csv."""

    dir: Path
    agent: Agent
    history: dict[str, np.ndarray] = field(repr=False)
    replay_buffer: Experience = field(repr=False)
