"""Every option in conf/model: simulation agrees with the exact value wherever both answer."""

import pytest
from support import ROOT

import sojourn as sj

OPTIONS = sorted(path.stem for path in (ROOT / "conf" / "model").glob("*.yaml"))


@pytest.mark.parametrize("option", OPTIONS)
def test_every_estimator_agrees_or_declines(option):
    rows = sj.run(f"model={option}", "estimator=exact,monte_carlo,mcmc", "estimator.paths=20000")
    assert not rows.verdict.isin(["fail", "error"]).any(), rows[["name", "verdict", "note"]]
    assert (rows[rows.estimator != "exact"].verdict == "pass").any()
    assert rows[rows.verdict == "unsupported"].note.notna().all()
    assert rows.dropna(subset="estimate").name.nunique() == rows.name.nunique()


def test_every_kind_has_an_option():
    built_in = [k for k in sj.Model.kinds() if "sojourn." in sj.Model.of_kind(k).__module__]
    assert set(built_in) <= set(OPTIONS)
