import os
from pathlib import Path

import pytest
from processes import COIN, MANY_SMALL, ONE_LARGE, blocks, python, run
from support import assert_identical

import sojourn as sj


def test_workers_give_the_same_bits():
    arguments = ["model=gamblers_ruin,mm1_queue,brownian,nhpp,branching,ising,normal"]
    arguments += ["estimator=exact,monte_carlo,mcmc", "estimator.paths=3e4", "estimator.draws=2000"]
    assert_identical(sj.run(*arguments), sj.run(*arguments, "executor.workers=2"))


@pytest.mark.parametrize("overrides", [MANY_SMALL, ONE_LARGE])
def test_processes_start_once_the_work_is_worth_it(overrides, monkeypatch):
    monkeypatch.setattr("sojourn.executors.local.WORTH", 1.0)
    monkeypatch.setattr("sojourn.executors.local._cores", lambda: 2)
    overrides = [*overrides, "seeds.count=2"]
    alone = run(*overrides, "executor.workers=1")
    Path("slow").touch()
    assert_identical(run(*overrides), alone)
    assert set(blocks()) - {os.getpid()}


def test_the_order_of_a_sweep_changes_no_number():
    forward, backward = (
        sj.run("model=poisson", f"model.rate={rates}", "estimator.paths=9000", ask="E(X(2))")
        for rates in ("1,2,3", "3,2,1")
    )
    assert_identical(forward, backward[::-1])


def test_a_script_with_its_own_model_needs_no_main_guard(write):
    script = Path(COIN).read_text() + (
        "print('once')\n"
        "config = {'model': {'kind': 'coin'}, 'ask': 'E(X(3))', 'seeds': {'count': 4}}\n"
        "a, b = (sj.run(config, f'executor.workers={n}') for n in (1, 2))\n"
        "print(a.estimate.count(), a.estimate.equals(b.estimate))\n"
    )
    # With -c there is no file to import again, just as in a notebook.
    for arguments in ([write("script.py", script)], ["-c", script]):
        with python(*arguments) as process:
            assert process.communicate() == ("once\n4 True\n", "")


def test_a_worker_may_grow(write):
    hoarding = Path(COIN).read_text().replace("time.sleep(0.1)", "hoard(); time.sleep(0.2)")
    hoarding += "\n\nimport functools\nhoard = functools.cache(lambda: np.ones(50_000_000))\n"
    Path("slow").touch()
    arguments = "model=coin", "estimator.paths=120000", "executor.workers=2"
    rows = sj.run(*arguments, ask="E(X(2))", plugin=write("hoarding.py", hoarding))
    assert rows.n[0] == 120_000 and len(set(blocks())) <= 2
