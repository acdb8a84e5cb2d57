import numpy as np
import pytest
from scipy import signal

from sojourn.statistics import diagnostics


def autoregression(rho, chains, draws):
    noise = np.random.default_rng(0).normal(size=(chains, draws))
    return signal.lfilter([1], [1, -rho], noise)


@pytest.mark.parametrize("rho", [-0.6, 0, 0.9, 0.999])
@pytest.mark.parametrize("shape", [(4, 1000), (2, 51)])
def test_diagnostics_match_arviz(rho, shape):
    import arviz

    draws = autoregression(rho, *shape)
    assert diagnostics.rhat(draws) == pytest.approx(arviz.rhat(draws), rel=1e-8)
    assert diagnostics.ess(draws) == pytest.approx(arviz.ess(draws, method="mean"), rel=1e-8)


def test_constant_chains_have_no_diagnostics():
    stuck = np.full((4, 1000), 2.5)
    assert diagnostics.rhat(stuck) is None
    assert diagnostics.ess(stuck) is None
