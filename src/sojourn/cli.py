"""The `sojourn` command. Each handler imports what it needs, so that `--help` is quick."""

import argparse
import io
import os
import shlex
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import sojourn
from sojourn.errors import InputError, printable, suggest

if TYPE_CHECKING:
    from sojourn.experiments.judging import Judgement

_EXAMPLES = """examples:
  sojourn run experiment.yaml params.p=0.1,0.2 seeds.count=5 --out outputs/trial
  sojourn run model=poisson estimator=exact,monte_carlo --ask 'P(X(2) > 3)'
  sojourn check outputs/trial

exit status:
  0 success, 1 an error or a disagreement, 2 bad input, 3 nothing passed, 130 interrupted"""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def _fraction(text: str) -> float:
    try:
        if 0 < float(text) < 1:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text} must be a number between 0 and 1")


def _parsers() -> tuple[_Parser, dict[str, _Parser]]:
    top = _Parser(
        prog="sojourn",
        description=sojourn.__doc__,
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action="version", version=f"sojourn {sojourn.__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(name: str, handler: Callable[[argparse.Namespace], int]) -> _Parser:
        parser = commands.add_parser(
            name, help=handler.__doc__, description=handler.__doc__, allow_abbrev=False
        )
        parser.set_defaults(handler=handler)
        return parser

    run, check = command("run", _run), command("check", _check)
    compare, diagnose = command("compare", _compare), command("diagnose", _diagnose)
    describe, list_ = command("describe", _describe), command("list", _list)
    for parser in (run, describe):
        parser.add_argument(
            "arguments",
            nargs="*",
            metavar="FILE | key=value",
            help="an experiment file, then overrides; a,b,c sweeps",
        )
    describe.add_argument("--json", action="store_true", help="print it all, a line to a model")
    run.add_argument(
        "--ask",
        action="append",
        default=[],
        metavar="QUESTION",
        help="replace the questions; may be repeated",
    )
    run.add_argument(
        "--out", metavar="DIR", help="where to write (default: outputs/<name>-<plan hash>)"
    )
    run.add_argument("--cfg", choices=["job"], help="print the composed config, and run nothing")
    run.add_argument("-m", "--multirun", action="store_true", help="accepted, and never needed")
    for parser in (check, compare):
        parser.add_argument("folder", metavar="DIR")
    diagnose.add_argument("files", nargs="+", metavar="FILE", help="CmdStan CSV, CSV or Parquet")
    check.add_argument("--brief", action="store_true", help="print only the totals")
    check.add_argument("--strict", action="store_true", help="exit 3 if any row is inconclusive")
    check.add_argument(
        "--alpha", type=_fraction, help="the chance that a correct run fails (default: 0.001)"
    )
    check.add_argument(
        "--resolution",
        type=_fraction,
        help="the share of a value that a pass must resolve (default: 0.2)",
    )
    for parser in (run, describe, list_):
        parser.add_argument(
            "--config-dir",
            action="append",
            default=[],
            metavar="DIR",
            help="a folder of your own options, which win",
        )
    return top, commands.choices


def _parse(argv: list[str]) -> argparse.Namespace:
    top, commands = _parsers()
    if not argv or argv[0].startswith("-"):
        return top.parse_args(argv or ["--help"])
    if argv[0] not in commands:
        raise InputError(f"there is no command {argv[0]}; {suggest(argv[0], commands)}")
    parser = commands[argv[0]]
    flags = [
        word
        for word in parser.format_usage().replace("[", " ").replace("]", " ").split()
        if word.startswith("--")
    ]
    for word in argv[1:]:
        if (flag := word.partition("=")[0]).startswith("--") and flag not in (
            *flags,
            "--help",
            "--multirun",
            "--",
        ):
            raise InputError(f"{argv[0]} has no option {flag}; {suggest(flag, flags)}")
    arguments = parser.parse_intermixed_args(argv[1:])
    arguments.command = ["sojourn", *argv]
    return arguments


def _tell(kind: str, message: object) -> None:
    print(f"{kind}: {printable(str(message))}", file=sys.stderr)


def _show(judgement: "Judgement", brief: bool = False) -> None:
    from rich.console import Console

    from sojourn.reports.table import render, totals

    console = Console(highlight=False, soft_wrap=True)
    width = max(console.width, 60) if console.is_terminal else 100
    for line in totals(judgement) if brief else render(judgement, width):
        console.print(line)


@contextmanager
def _progress() -> Iterator[Callable[[float], None]]:
    """A bar in the terminal, which appears only once a run has proved long."""
    from rich.console import Console
    from rich.progress import Progress

    progress = Progress(console=Console(stderr=True), transient=True)
    task, start = progress.add_task("running", total=1), time.monotonic()

    def report(share: float) -> None:
        progress.update(task, completed=share)
        if progress.console.is_terminal and time.monotonic() > start + 1:
            progress.start()

    try:
        yield report
    finally:
        if progress.live.is_started:
            progress.stop()


def _run(arguments: argparse.Namespace) -> int:
    """Run an experiment, print its answers and store them."""
    from sojourn.experiments.commands import split_arguments
    from sojourn.experiments.documents import dump_yaml
    from sojourn.experiments.plans import make_plan
    from sojourn.experiments.runner import execute
    from sojourn.experiments.store import Store

    plan = make_plan(*split_arguments(arguments.arguments), arguments.ask, arguments.config_dir)
    for notice in plan.notices:
        _tell("notice", notice)
    if arguments.cfg:
        print(dump_yaml(plan.document(stored=False)), end="")
        return 0
    store = Store(arguments.out or Path("outputs", f"{plan.name}-{plan.hash[:8]}"))
    with _progress() as report:
        judgement = execute(plan, store, arguments.command, report)
    _show(judgement)
    print(f"Stored in {printable(shlex.quote(str(store.folder)))}")
    return 1 if judgement.count("error") else 0


def _check(arguments: argparse.Namespace) -> int:
    """Test a stored run against analytic values, computed afresh."""
    from sojourn.experiments.commands import rejudge
    from sojourn.statistics.verdicts import Standard

    standard = Standard(
        arguments.alpha or Standard.alpha, arguments.resolution or Standard.resolution
    )
    judgement = rejudge(arguments.folder, standard)
    _show(judgement, arguments.brief)
    status = judgement.status(arguments.strict)
    doubt = "some rows are inconclusive" if judgement.count("pass") else "no row passed"
    print({0: "Check passed.", 1: "Check failed.", 3: f"Check undecided: {doubt}."}[status])
    return status


def _compare(arguments: argparse.Namespace) -> int:
    """Rank a stored run's estimator and sampler settings over its seeds."""
    from sojourn.experiments.commands import comparison
    from sojourn.reports.convergence import comparison_lines

    print(*comparison_lines(comparison(arguments.folder).to_pylist()), sep="\n")
    print(f"Stored in {printable(shlex.quote(str(Path(arguments.folder, 'comparison.parquet'))))}")
    return 0


def _diagnose(arguments: argparse.Namespace) -> int:
    """Give R-hat, ESS and MCSE of draws made elsewhere."""
    from sojourn.diagnosis import diagnose
    from sojourn.reports.convergence import diagnosis_lines

    print(*diagnosis_lines(diagnose(*arguments.files)), sep="\n")
    return 0


def _describe(arguments: argparse.Namespace) -> int:
    """Show a model's structure: classes, periods, stationary laws, absorption, spectrum."""
    import json

    from sojourn.experiments.commands import descriptions

    found, notices = descriptions(arguments.arguments, arguments.config_dir)
    for notice in notices:
        _tell("notice", notice)
    for k, (labels, description) in enumerate(found):
        if arguments.json:
            print(json.dumps(labels | description.to_dict(), allow_nan=False))
        else:
            title = printable(" ".join(f"{key}={value}" for key, value in labels.items()))
            print("\n" * (k > 0) + f"{title}\n" * bool(title) + repr(description))
    return 0


def _list(arguments: argparse.Namespace) -> int:
    """List the options of every config group."""
    from sojourn.experiments.options import Options

    options = Options([Path(folder) for folder in arguments.config_dir])
    width = max(len(f"{group}={name}") for group, paths in options.paths.items() for name in paths)
    for group, paths in options.paths.items():
        for name in sorted(paths):
            default = " (default)" if options.defaults.get(group) == name else ""
            print(
                printable(f"{f'{group}={name}':{width}}  {options.summary(group, name)}{default}")
            )
    return 0


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # A label may be beyond the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = list(sys.argv[1:] if argv is None else argv)
    try:
        arguments = _parse(words)
        status: int = arguments.handler(arguments)
    except InputError as error:
        _tell("error", error)
        return 2
    except KeyboardInterrupt:
        _tell("interrupted", f"to carry on, run: {shlex.join(['sojourn', *words])}")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has seen enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        _tell("error", error)
        return 1
    return status
