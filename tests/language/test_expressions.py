import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sojourn import InputError
from sojourn.language.binding import formula, number
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import tabulate
from sojourn.language.params import resolve
from sojourn.language.tree import T


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("2*3^2", 18),
        ("-2^2", -4),
        ("2^3^2", 512),
        ("2**-1", 0.5),
        ("1/3 + 1e6", 1 / 3 + 1e6),
        ("1 < 2 <= 2", 1),
        ("3 > 2 > 2", 0),
        ("1 = 1 and not 2 != 2", 1),
        ("1 if 0 else 2 if 1 else log(-1)", 2),
        ("3 in {1, 3}", 1),
        ("comb(52, 5) + factorial(5) + gamma(4)", 2_598_960 + 120 + 6),
        ("Phi(0) + min(3, 1, 2) + floor(-0.5)", 0.5),
        ("sum(k^2 for k in range(1, 11))", 385),
        ("prod(v for v in column)", 6),
        ("lambda * gamma(gamma)", 4),
        ("inf < inf", 0),
    ],
)
def test_values(text, value):
    assert number(text, {"lambda": 2.0, "gamma": 3.0, "column": (1.0, 2.0, 3.0)}) == value


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2p", r"write `\*` for a product"),
        ("1 in [0, 20]", r"X in \{a, b\}.*a <= X <= b"),
        ("sqr(2)", "did you mean sqrt"),
        ("rat + 1", "did you mean rate"),
        ("0,5", "decimals take a point"),
        ("min(1", "do not balance"),
        ("0/0", "undefined"),
        ("__import__('os')", "unknown function"),
        ("rate.real", "unexpected `.`"),
        ("(" * 60 + "1" + ")" * 60, "nested at most"),
        ("1+" * 6000 + "1", "at most 10,000 characters"),
        ("sum(k for k in range(1e12))", "the limit is"),
    ],
)
def test_refusals_name_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        number(text, {"rate": 1.0, "p": 0.5})


@given(st.text("0123456789.eXt+-*/^%()<>={},|'\" ", max_size=30) | st.text(max_size=30))
def test_any_text_gives_a_number_or_a_message(text):
    try:
        assert isinstance(number(text, {"t": 1.0}), float)
    except InputError as error:
        assert str(error)


def test_params_may_use_one_another_but_not_in_a_circle():
    assert resolve({"q": "1 - p", "p": "1/4"}) == {"q": 0.75, "p": 0.25}
    with pytest.raises(InputError, match="circle"):
        resolve({"p": "q + 1", "q": "p + 1"})


RATES = ["sin(3*t) * t^2", "exp(-(t - 1)^2)", "1 / (1 + abs(t))", "t % 2 - floor(t)", "tan(t)"]


@given(st.sampled_from([*RATES, "2 if t < 1 else t^3"]), st.floats(-9, 9), st.floats(0, 9))
def test_bounds_hold_every_value(text, start, length):
    expr = formula(text, {}, "t")
    values = tabulate(expr, T, np.linspace(start, start + length, 101))
    low, high = enclose(expr, {T: Interval(start, start + length)})
    slack = 1e-14 * np.abs(values).max()
    assert math.isnan(low) or low - slack <= values.min() <= values.max() <= high + slack
