"""A cell: one model, estimator, sampler and list of questions, with every value fixed."""

import json
import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

from sojourn.errors import InputError, blame, suggest
from sojourn.estimators.estimator import Estimator
from sojourn.estimators.study import Study
from sojourn.experiments.groups import class_of
from sojourn.language.binding import Binder, is_state
from sojourn.language.params import resolve
from sojourn.language.parser import mentions, parse
from sojourn.language.questions import Question
from sojourn.language.scope import Params, is_plain_number
from sojourn.language.tree import Number
from sojourn.models.model import Model
from sojourn.models.target import Target
from sojourn.samplers.sampler import Sampler
from sojourn.settings import Settings, using
from sojourn.statistics.evidence import Truth
from sojourn.streams.sfc64 import digest

AGREEMENT = 1e-9  # How closely, relative to their size, two computed values must agree.


def tolerance(value: float) -> float:
    return AGREEMENT * abs(value) if value else 1e-12


@dataclass(frozen=True, eq=False)
class Cell:
    """`config` is all that it takes to build the cell again."""

    id: str
    config: dict[str, Any]
    settings: dict[str, Any]
    study: Study
    estimator: Estimator
    questions: list[tuple[str, Question]]

    def expected(self, name: str, question: Question, value: str | None) -> Truth | None:
        """The user's own formula for one row, if there is one."""
        written = self.config["expect"].get(name)
        if written is None or (question.kind == "law" and (value is None or value[0] in "<>")):
            return None
        params = dict(self.study.params)
        if question.index and question.at is not None:
            params[question.index] = question.at
        if value is not None:
            params["value"] = float(value) if is_plain_number(value) or value == "inf" else value
        with blame(f"expect.{name}", written):
            if isinstance(written, dict | list):
                raise InputError(
                    "give one number or expression; for a law, an expression in `value`"
                )
            bound = Binder(params).numeric(parse(text := str(written).strip()))
        assert isinstance(bound, Number)
        allowed = tolerance(bound.value)
        # A decimal copied from a book is as good as its last digit.
        if (
            re.fullmatch(r"-?\d*\.\d+([eE][-+]?\d+)?", text)
            and len((decimal := Decimal(text).as_tuple()).digits) >= 4
        ):
            allowed = max(allowed, 0.5 * 10.0 ** min(int(decimal.exponent), 300) * (1 + 1e-9))
        return None if value == "inf" and math.isnan(bound.value) else Truth(bound.value, allowed)


def params_of(config: dict[str, Any]) -> Params:
    for name in config["params"].keys() & config.get("data", {}).keys():
        raise InputError(f"data.{name} has the name of a param; rename one of them")
    return resolve(config.get("data", {}) | config["params"])


class CellBuilder:
    """Checks configs and turns them into cells, which share what they have in common.

    `locate` gives the place of each file that a config names.
    """

    def __init__(self, locate: Callable[[str], Path]) -> None:
        self.locate = locate
        self._made: dict[str, Any] = {}

    def _once(self, key: object, make: Callable[[], Any]) -> Any:
        if (text := digest(key)) not in self._made:
            self._made[text] = make()
        return self._made[text]

    def settings(self, group: str, block: dict[str, Any], params: Params) -> Any:
        def make() -> Settings:
            kind = class_of(group, block)
            values = {
                key: value for key, value in block.items() if key != "kind" or group == "seeds"
            }
            for key in kind.files if issubclass(kind, Model) else ():
                if isinstance(values.get(key), str):
                    values[key] = str(self.locate(values[key]))
            with using(params):
                return kind(**values)

        # Mappings are listed, since the order of their keys may matter and a digest sorts them.
        used = {name: params[name] for name in mentions(block) & params.keys()}
        return self._once([group, json.dumps(block), used], make)

    def build(self, config: dict[str, Any]) -> Cell:
        params = params_of(config)
        settings: dict[str, Any] = {
            g: self.settings(g, config[g], params)
            for g in ("model", "estimator", "sampler")
            if g in config
        }
        model, estimator = settings["model"], settings["estimator"]
        sampler: Sampler | None = settings.get("sampler") if isinstance(model, Target) else None
        study = self._once([id(model), id(sampler), params], lambda: Study(model, params, sampler))
        questions = []
        for name, text in config["ask"].items():
            with blame(f"ask.{name}" if name != text else "ask", text):
                if not isinstance(text, str):
                    raise InputError(
                        "a question is text such as P(X(1) == 0); quote one that has `: ` or `,`"
                    )
                asked = self._once([id(study), text], partial(study.ask, text))
                questions += [(name, question) for question in asked]
        for name in config["expect"].keys() - config["ask"].keys():
            raise InputError(
                f"expect.{name}: nothing under ask has that name; {suggest(name, config['ask'])}"
            )
        identity = digest([study.identity, estimator.identity(), config["ask"]])
        cell = Cell(identity[:16], config, settings, study, estimator, questions)
        for name, question in questions:
            labels = study.process.signature.labels
            cell.expected(
                name, question, _some_value(question, labels) if question.kind == "law" else None
            )
        return cell


def _some_value(question: Question, labels: tuple[str, ...] | None) -> str:
    """A value with which to try out the formula for a law."""
    return labels[0] if labels and is_state(question.statistics[0].args[0]) else "1"
