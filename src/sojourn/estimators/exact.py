"""Exact answers: every statistic is reduced to expectations under the model's own laws."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import ClassVar

import numpy as np

from sojourn.arrays import Array
from sojourn.errors import Meaningless, Negligible, Unsupported
from sojourn.estimators.bins import Bins
from sojourn.estimators.estimator import UNDEFINED_DRAWS, Answer, Estimator, Job, attempt
from sojourn.language.intervals import Interval, enclose
from sojourn.language.operators import apply, evaluate
from sojourn.language.questions import Question
from sojourn.language.tree import ONE, UNDEFINED, Expr, Name, Number, Statistic, unknowns
from sojourn.laws.law import CERTAIN, Bounded, Law, Masses, OutOfRange
from sojourn.models.model import Model
from sojourn.statistics.evidence import Magnitude, Value
from sojourn.wide import Wide

_U: Expr = Name("u")
_V: Expr = Name("v")
_W: Expr = Name("w")


def combine(expr: Expr, parts: dict[Expr, Bounded]) -> Bounded:
    """`expr` of values that each carry an error."""
    value = float(evaluate(expr, {name: part.value for name, part in parts.items()}))
    method = max((part.method for part in parts.values()), default="")
    if not math.isfinite(value) or not any(part.error for part in parts.values()):
        return Bounded(value, 0.0, method)
    ranges = {name: Interval(x - error, x + error) for name, (x, error, _) in parts.items()}
    low, high = enclose(expr, ranges)
    error = float(np.fmax(high - value, value - low))
    return Bounded(value, error if error >= 0 else math.inf, method)


class Solver:
    """The exact answers of one model, each worked out once."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._means: dict[Expr, Bounded | Unsupported] = {}

    def _law(self, f: Expr) -> Law:
        if not (free := unknowns(f)):
            return CERTAIN
        return self.model.long_run_law(f) if isinstance(free[0], Name) else self.model.law(f)

    def _expectation(self, f: Expr) -> Bounded:
        if f not in self._means:
            try:
                self._means[f] = self._law(f).mean(f)
            except Unsupported as reason:
                self._means[f] = reason
        if isinstance(mean := self._means[f], Unsupported):
            raise mean
        return mean

    def mean(self, f: Expr, given: Expr = ONE) -> Bounded:
        chance = self._expectation(given)
        if not chance.value > 0:
            raise Meaningless("its condition has probability 0")
        part = self._expectation(apply("if", given, f, 0))
        if math.isnan(part.value):
            raise Meaningless(UNDEFINED_DRAWS)
        return combine(apply("/", _U, _V), {_U: part, _V: chance})

    def central(self, given: Expr, *factors: Expr) -> Bounded:
        """The mean of a product of deviations from their means."""
        means = [self.mean(factor, given).value for factor in factors]
        if not all(map(math.isfinite, means)):
            if len(set(factors)) == 1:
                return Bounded(math.inf)
            raise Meaningless("a mean is infinite, so the covariance is undefined")
        deviations = [apply("-", f, mean) for f, mean in zip(factors, means, strict=True)]
        if not math.prod(map(abs, means)) < 1e300:
            raise OutOfRange(Wide.of(math.inf))
        moment = self.mean(apply("*", *deviations), given)
        return moment._replace(value=0.0) if abs(moment.value) <= moment.error else moment

    def statistic(self, statistic: Statistic) -> Bounded:
        """Raises `OutOfRange` only with the value of the statistic itself."""
        try:
            return self._in_floats(statistic)
        except OutOfRange as part:
            if statistic.kind not in ("P", "E", "Var", "SD"):
                raise Unsupported(str(part)) from None

        def moment(*factors: Expr) -> Wide:
            try:
                f = apply("if", statistic.given, apply("*", 1, *factors), 0)
                return Wide.of(self._expectation(f).value)
            except OutOfRange as part:
                return part.value

        u = statistic.args[0]
        value = moment(u) / moment()
        if statistic.kind in ("Var", "SD"):
            value = moment(u, u) / moment() - value * value
            value = abs(value).sqrt() if statistic.kind == "SD" else value
        if not value.fits:
            raise OutOfRange(value)
        return Bounded(float(value.floats()))

    def _in_floats(self, statistic: Statistic) -> Bounded:
        u, v, given = statistic.args[0], statistic.args[-1], statistic.given
        match statistic.kind:
            case "P":
                chance = self.mean(u, given)
                return chance._replace(value=min(max(chance.value, 0.0), 1.0))
            case "Var" | "Cov":
                return self.central(given, u, v)
            case "SD":
                return combine(apply("sqrt", apply("abs", _U)), {_U: self.central(given, u, u)})
            case "Corr":
                parts = {
                    _U: self.central(given, u, u),
                    _V: self.central(given, v, v),
                    _W: self.central(given, u, v),
                }
                if not all(0 < parts[k].value < math.inf for k in (_U, _V)):
                    raise Meaningless(
                        "a variance is 0 or infinite, so the correlation is undefined"
                    )
                scale = apply("*", apply("sqrt", _U), apply("sqrt", _V))
                return combine(apply("/", _W, scale), parts)
            case "quantile" if isinstance(v, Number):
                return Bounded(self.quantile(u, v.value, given))
        return self.mean(u, given)

    def masses(self, v: Expr, given: Expr) -> Masses:
        f = apply("if", given, v, UNDEFINED)
        masses, chance = self._law(f).masses(f), self._expectation(given).value
        defined = ~np.isnan(masses.values)
        if not chance > 0:
            raise Meaningless("its condition has probability 0")
        if masses.probabilities[defined].sum() + masses.rest < chance * (1 - 1e-9):
            raise Meaningless(UNDEFINED_DRAWS)
        return masses._replace(
            values=masses.values[defined],
            probabilities=masses.probabilities[defined] / chance,
            rest=masses.rest / chance,
        )

    def quantile(self, v: Expr, q: float, given: Expr) -> float:
        """The least x with P(v <= x) >= q."""
        with suppress(Unsupported):
            values, probabilities, _, rest, _ = self.masses(v, given)
            reached = np.cumsum(probabilities) >= q * (1 - 1e-13)
            if q > 0.5:  # The smaller tail keeps its digits.
                above = np.append(np.cumsum(probabilities[:0:-1])[::-1], 0.0) + rest
                reached = above <= (1 - q) * (1 + 1e-13) + 6e-17
            if reached.any() and (rest == 0 or math.isfinite(values[reached][0])):
                return float(values[reached][0])

        def chance(side: str, x: float) -> float:
            try:
                return self.mean(apply(side, v, x), given).value
            except Negligible:
                if min(q, 1 - q) * self._expectation(given).value < 1e-15:
                    raise
                return 0.0

        def reaches(x: float) -> bool:
            return chance(">", x) <= 1 - q if q > 0.5 else chance("<=", x) >= q

        if self.mean(apply("<=", v, math.inf), given).value < 1 - 1e-9:
            raise Meaningless(UNDEFINED_DRAWS)
        with suppress(Unsupported):
            if self.mean(apply("<", v, math.inf), given).value < q:
                return math.inf
        low, high = (-1.0, 0.0) if reaches(0.0) else (0.0, 1.0)
        if high == 0 and not reaches(-1e-300):
            return 0.0
        while reaches(low) or not reaches(high):
            low, high = (4 * low, low) if reaches(low) else (high, 4 * high)
            if math.isinf(high - low):
                return low + high
        closest = 1e-18 if low * high == 0 else 0.0  # Floats crowd around 0 without end.
        while low < (middle := low / 2 + high / 2) < high and high - low > closest:
            low, high = (low, middle) if reaches(middle) else (middle, high)
        return high

    def _solver_for(self, question: Question) -> tuple["Solver", Question]:
        model, freed = self.model.conditioned(question)
        return self if model is self.model else Solver(model), freed

    def law(self, question: Question) -> tuple[Bins, list[Value]]:
        solver, freed = self._solver_for(question)
        (statistic,) = freed.statistics
        masses = solver.masses(statistic.args[0], statistic.given)
        bins = Bins.of(masses)
        rows: Array = np.bincount(bins.locate(masses.values), masses.probabilities, len(bins))
        if masses.rest:
            rows[bins.locate(np.array(np.finfo(float).max))] += masses.rest
        return bins, [Value(p, p * masses.worst.error, masses.worst.method) for p in rows.tolist()]

    def answer(self, question: Question) -> Answer:
        if question.kind == "law":
            bins, rows = self.law(question)
            labels = bins.labels(question.statistics[0].args[0], self.model.signature)
            return dict(zip(labels, rows, strict=True))
        solver, freed = self._solver_for(question)
        try:
            parts: dict[Expr, Bounded] = {s: solver.statistic(s) for s in freed.statistics}
        except OutOfRange as far:
            if question.kind is None:
                raise
            return {None: Magnitude(bool(far.value.data.real < 0), far.value.log10())}
        parts |= {fact: solver.model.fact(fact) for fact in freed.facts}
        answer = combine(freed.expr, parts)
        if math.isnan(answer.value):
            raise Meaningless("the arithmetic is undefined, as 0/0 and inf - inf are")
        return {None: Value(*answer)}

    def sd(self, question: Question) -> float | None:
        """The sd of what a simulation averages: a draw, or half a product of two differences."""
        if question.kind not in ("E", "Var", "SD", "Cov"):
            return None
        with suppress(Unsupported):
            solver, freed = self._solver_for(question)
            (statistic,) = freed.statistics
            u, v, given = statistic.args[0], statistic.args[-1], statistic.given
            variance, error, _ = solver.central(given, u, u)
            if question.kind != "E":
                fourth = solver.central(given, u, u, v, v)
                product = variance * solver.central(given, v, v).value
                variance, error = (fourth.value + product) / 2, fourth.error
            # A variance lost in rounding is 0 only if the rounding is small beside the answer.
            if error <= 0.01 * variance or math.sqrt(error) <= 1e-6 * abs(
                solver.mean(u, given).value
            ):
                return math.sqrt(variance)
        return None


class Exact(Estimator):
    kind: ClassVar[str] = "exact"
    random: ClassVar[bool] = False

    def run(self, job: Job, questions: Sequence[Question]) -> Iterator[Answer | Unsupported]:
        solver = Solver(job.model)
        return (attempt(solver.answer, question) for question in questions)
