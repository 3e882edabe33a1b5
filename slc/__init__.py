"""Learn controllers that stabilise a plant, in TensorFlow or PyTorch."""

from slc import plants
from slc.agents.agent import Agent
from slc.agents.loading import load
from slc.agents.result import Run
from slc.algos import priors
from slc.analysis.attraction import region_of_attraction
from slc.analysis.evaluation import evaluate
from slc.analysis.margins import margins
from slc.analysis.response import step_response
from slc.analysis.robustness import check_robustness
from slc.analysis.stability import check_stability, closed_loop
from slc.api.run import resume, run
from slc.errors import SlcError
from slc.experiments import Sweep, sweep
from slc.plants import Plant
from slc.proof.proving import prove, verify
from slc.proof.result import Proof
from slc.registry import algorithms
from slc.reporting.curves import plot
from slc.reporting.report import report

__version__ = "0.1.0"

__all__ = [
    "Agent",
    "Plant",
    "Proof",
    "Run",
    "SlcError",
    "Sweep",
    "algorithms",
    "check_robustness",
    "check_stability",
    "closed_loop",
    "evaluate",
    "load",
    "margins",
    "plants",
    "plot",
    "priors",
    "prove",
    "region_of_attraction",
    "report",
    "resume",
    "run",
    "step_response",
    "sweep",
    "verify",
]
