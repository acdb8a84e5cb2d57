"""Each figure is a function that returns a matplotlib figure, with a `caption`.

Those of a run take its folder or its rows, and the name of a question. Those of a model take one,
or a mapping from title to model. One that does not apply raises `Unsupported`.
"""

from sojourn.figures.accuracy import agreement, error
from sojourn.figures.canvas import Figure
from sojourn.figures.convergence import convergence, ess, total_variation
from sojourn.figures.diagram import states
from sojourn.figures.draws import autocorrelation, ranks, running_averages, traces
from sojourn.figures.heat import heat_map
from sojourn.figures.laws import law
from sojourn.figures.offspring import generating_function
from sojourn.figures.paths import paths
from sojourn.figures.patterns import points, spins
from sojourn.figures.sweeps import sweep

__all__ = [
    "Figure",
    "agreement",
    "autocorrelation",
    "convergence",
    "error",
    "ess",
    "generating_function",
    "heat_map",
    "law",
    "paths",
    "points",
    "ranks",
    "running_averages",
    "spins",
    "states",
    "sweep",
    "total_variation",
    "traces",
]
