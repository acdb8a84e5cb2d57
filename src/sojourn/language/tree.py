"""The tree of an expression, whose leaves may be random variables of a path."""

import hashlib
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np

from sojourn.arrays import Array

_Node = TypeVar("_Node", bound="Expr")


@dataclass(frozen=True)
class Expr:
    @property
    def children(self) -> tuple["Expr", ...]:
        return tuple(field for field in vars(self).values() if isinstance(field, Expr))

    def map(self, change: Callable[["Expr"], "Expr"]) -> Self:
        """A copy with `change` applied to each child."""
        changed = {key: change(old) for key, old in vars(self).items() if isinstance(old, Expr)}
        return replace(self, **changed) if changed else self


@dataclass(frozen=True, eq=False)
class Number(Expr):
    """A constant. NaN stands for "undefined", as X(inf) is, and here equals itself."""

    value: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "value", float(self.value) + 0.0)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Number) and self.value.hex() == other.value.hex()

    def __hash__(self) -> int:
        return hash(self.value.hex())


@dataclass(frozen=True, repr=False)
class Table(Expr):
    """A constant: ascending keys and their values, packed so that a large one hashes quickly."""

    packed: bytes

    @property
    def rows(self) -> Array:
        return np.frombuffer(self.packed, "<f8").reshape(2, -1)

    def __repr__(self) -> str:
        return f"Table({hashlib.sha256(self.packed).hexdigest()})"


@dataclass(frozen=True)
class Label(Expr):
    text: str


@dataclass(frozen=True)
class Name(Expr):
    id: str


@dataclass(frozen=True)
class Apply(Expr):
    """An operator or function of `operators.OPERATORS`, applied."""

    op: str
    args: tuple[Expr, ...]

    @property
    def children(self) -> tuple[Expr, ...]:
        return self.args

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, args=tuple(map(change, self.args)))


ZERO, ONE, INF, UNDEFINED = Number(0), Number(1), Number(math.inf), Number(math.nan)
X: Expr = Name("X")
T: Expr = Name("t")


@dataclass(frozen=True)
class Variable(Expr):
    """A random variable of the path. Its `f` or `condition` is a function of the state."""


@dataclass(frozen=True)
class At(Variable):
    """f at `time`; undefined if that is infinite."""

    f: Expr
    time: Expr


@dataclass(frozen=True)
class Hit(Variable):
    """The first time from `since` on at which `condition` holds; infinite if it never does."""

    condition: Expr
    since: Expr = ZERO


@dataclass(frozen=True)
class Total(Variable):
    """The sum or integral of f over [since, until)."""

    f: Expr
    since: Expr = ZERO
    until: Expr = INF


@dataclass(frozen=True)
class Extreme(Variable):
    """The "max" or "min" of f over [since, until]."""

    op: str
    f: Expr
    since: Expr = ZERO
    until: Expr = INF


@dataclass(frozen=True)
class NextJump(Variable):
    """The first time after `time` at which X changes."""

    time: Expr


@dataclass(frozen=True)
class LastJump(Variable):
    """The last time up to `time` at which X changed; 0 if it has not."""

    time: Expr


@dataclass(frozen=True)
class Statistic(Expr):
    """P, E, Var, SD, Cov, Corr, quantile or law of `args`, conditional on `given`."""

    kind: str
    args: tuple[Expr, ...]
    given: Expr = ONE

    @property
    def children(self) -> tuple[Expr, ...]:
        return (*self.args, self.given)

    def map(self, change: Callable[[Expr], Expr]) -> Self:
        return replace(self, args=tuple(map(change, self.args)), given=change(self.given))


@dataclass(frozen=True)
class Fact(Expr):
    """A number that belongs to the model rather than to a path, such as its period."""

    name: str
    argument: Expr = ZERO


def walk(expr: Expr, stop: type[Expr] | tuple[type[Expr], ...] = ()) -> Iterator[Expr]:
    """Every node, children first, without looking inside nodes of the types `stop`."""
    if not isinstance(expr, stop):
        for child in expr.children:
            yield from walk(child, stop)
    yield expr


def find(kind: type[_Node], *exprs: Expr) -> list[_Node]:
    """The distinct nodes of one type, each after those that it depends on."""
    nodes = (node for expr in exprs for node in walk(expr) if isinstance(node, kind))
    return list(dict.fromkeys(nodes))


def unknowns(expr: Expr) -> list[Expr]:
    """The names and outermost variables that `expr` is a function of."""
    nodes = (node for node in walk(expr, Variable) if isinstance(node, Name | Variable))
    return list(dict.fromkeys(nodes))


def times_of(variable: Variable) -> tuple[Expr, ...]:
    """The times at which `variable` starts and stops reading the path."""
    return tuple(v for key, v in vars(variable).items() if key in ("time", "since", "until"))
