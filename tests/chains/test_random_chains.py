"""Random reducible, periodic and stiff chains, against rational arithmetic and QuantEcon."""

import math
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, exact

import sojourn as sj

WEIGHTS = st.sampled_from([0, 0, 0, 0, 1, 1, 2, 7, 1e-7, 1e-20])


@st.composite
def weights(draw):
    n, period = draw(st.integers(1, 7)), draw(st.sampled_from([1, 1, 2, 3]))
    i, j = np.indices((n, n))
    matrix = np.reshape(draw(st.lists(WEIGHTS, min_size=n * n, max_size=n * n)), (n, n))
    return matrix * ((j - i - 1) % period == 0)


def rational(matrix, time):
    """The generator, or P - I, in fractions."""
    rows = [[Fraction(float(x)) for x in row] for row in matrix]
    for i, row in enumerate(rows):
        row[:] = [x / (sum(row) or 1) for x in row] if time == "discrete" else row
        row[i] -= sum(row)
    return np.array(rows)


def solve(a, b):
    """Gauss and Jordan."""
    table = np.column_stack([a, b])
    for k in range(len(b)):
        pivot = next(i for i in range(k, len(b)) if table[i, k])
        table[[k, pivot]] = table[[pivot, k]]
        table[k] /= table[k, k]
        table -= np.outer(table[:, k] * (np.arange(len(b)) != k), table[k])
    return table[:, -1]


def reaches(generator):
    return np.linalg.matrix_power((generator != 0) + np.eye(len(generator)), len(generator)) > 0


def chain(matrix, time, **more):
    edges = [[i, j, w] for (i, j), w in np.ndenumerate(matrix)]
    return sj.FiniteChain(edges=edges, time=time, **more)


TIMES = st.sampled_from(["discrete", "continuous"])


@settings(max_examples=150)
@given(weights(), TIMES)
def test_hitting_the_first_state_from_the_last(matrix, time):
    n, model = len(matrix), chain(matrix, time, start=len(matrix) - 1)
    q = rational(matrix, time)
    q[0] = 0
    reach = reaches(q)
    able = [i for i in range(1, n) if reach[i, 0]]
    chance = solve(-q[np.ix_(able, able)], q[able, 0])[-1] if n - 1 in able else n == 1
    assert exact(model, "P(hit(X == 0) < inf)") == close(float(chance), 1e-12)
    mean = second = Fraction(0) if n == 1 else math.inf
    if chance == 1 and n > 1:
        sure = [i for i in able if reach[-1, i]]
        block = -q[np.ix_(sure, sure)]
        means = solve(block, [Fraction(1)] * len(sure))
        mean, second = means[-1], solve(block, 2 * means - (time == "discrete"))[-1]
    assert exact(model, "E(hit(X == 0))") == close(float(mean), 1e-12)
    assert exact(model, "E(hit(X == 0)^2)") == close(float(second), 1e-12)


@settings(max_examples=150)
@given(weights(), TIMES)
def test_the_cesaro_limit_in_every_entry(matrix, time):
    q = rational(matrix, time)
    reach, limit = reaches(q), np.full(q.shape, Fraction(0))
    recurrent = (reach <= reach.T).all(axis=1)
    for i in np.flatnonzero(recurrent):
        own = np.flatnonzero(reach[i])
        equations = np.vstack([q[np.ix_(own, own)].T[1:], [Fraction(1)] * len(own)])
        limit[i, own] = solve(equations, [Fraction(k == len(own) - 1) for k in range(len(own))])
    for j in np.flatnonzero(recurrent) if not recurrent.all() else ():
        inflow = q[~recurrent][:, recurrent] @ limit[recurrent, j]
        limit[~recurrent, j] = solve(-q[~recurrent][:, ~recurrent], inflow)
    found = sj.describe(chain(matrix, time)).cesaro_limit.to_numpy()
    np.testing.assert_allclose(found, limit.astype(float), rtol=1e-12, atol=0)


@settings(max_examples=100)
@given(weights())
def test_structure_agrees_with_quantecon(matrix):
    import quantecon

    ours = sj.describe(chain(matrix, "discrete"))
    theirs = quantecon.MarkovChain(
        (rational(matrix, "discrete") + np.eye(len(matrix), dtype=int)).astype(float)
    )
    assert ours.classes == sorted(each.tolist() for each in theirs.communication_classes)
    assert ours.closed_classes == sorted(each.tolist() for each in theirs.recurrent_classes)
    laws = {law.nonzero()[0][0]: law for law in theirs.stationary_distributions}
    for law in ours.stationary_by_class:
        np.testing.assert_allclose(law, laws[law.index[0]][law.index], rtol=1e-12)
    if theirs.is_irreducible:
        assert ours.period == theirs.period
        assert ours.cyclic_classes == [[each.tolist() for each in theirs.cyclic_classes]]


@pytest.mark.parametrize("coupling", [1e-8, 1e-14, 1e-20])
def test_dense_blocks_that_are_barely_coupled(coupling):
    import quantecon

    matrix = np.random.default_rng(0).random((600, 600)) ** 8
    matrix *= np.where(np.kron(np.eye(3), np.ones((200, 200))), 1, coupling)
    matrix /= matrix.sum(axis=1, keepdims=True)
    law = exact(sj.FiniteChain(matrix=matrix), "law(X)")
    np.testing.assert_allclose(law, quantecon.gth_solve(matrix), rtol=1e-12)
