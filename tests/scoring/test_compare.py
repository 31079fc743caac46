import base64
import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import stats

from dptsep.scoring.metrics import Scores
from dptsep.scoring.tables import format_csv
from tests.scoring.fixtures import write_file


def write_scores(name, **columns):
    rows = zip(*columns.values())
    write_file(name, format_csv({f"-u{i}": Scores(dict(zip(columns, row))) for i, row in enumerate(rows)}))


def test_paired_test_agrees_with_scipy(cli):
    rng = np.random.default_rng(0)
    baseline = rng.normal(10, 3, 80).round(6)
    system = (baseline + rng.normal(0.3, 1, 80)).round(6)
    write_scores("a.csv", si_snri=baseline, pesq=np.ones(80))
    write_scores("b.csv", si_snri=[*system, 0], pesq=np.ones(81))
    result = cli("compare", "a.csv", "b.csv", "--json")
    (comparison,) = json.loads(result.out)
    test, differences = comparison["tests"]["si_snri"], system - baseline
    interval = stats.bootstrap([differences], np.mean, method="percentile", rng=rng).confidence_interval
    assert (test["count"], test["difference"]) == (80, pytest.approx(differences.mean()))
    assert (test["low"], test["high"]) == pytest.approx(interval, abs=0.02)
    assert test["p_value"] == pytest.approx(stats.wilcoxon(system, baseline).pvalue)
    assert comparison["tests"]["pesq"]["p_value"] == 1
    assert list(comparison["largest_differences"]) == [f"-u{i}" for i in np.argsort(-abs(differences))[:5]]
    assert "1 unpaired recordings" in result.err


def test_error_rates_are_pooled_and_lower_is_better(cli):
    write_scores("a.csv", der=[0.5] * 8, speech_seconds=[9, 1] * 4)
    write_scores("b.csv", der=[0.4, 0.1] * 4, speech_seconds=[9, 1] * 4)
    spreadsheet = Path("b.csv").read_text().replace(",", ";").replace(".", ",")
    write_file("b.csv", "\ufeff" + spreadsheet + ";;;\n")
    row = next(line for line in cli("compare", "a.csv", "b.csv").out.splitlines() if line.startswith("DER"))
    assert row.split()[:5] == ["DER", "8", "50.0%", "37.0%", "-13.0%"] and row.endswith("system")


def test_experiments_get_a_table_and_curves(cli):
    names = ["_base", "<b>$x^$"]
    for name, last_value in zip(names, (4, 6)):
        write_scores(f"{name}/test/scores.csv", si_snri=[last_value, 1])
        header = "step,minutes,loss,gradient_norm,lr,valid_si_snri\n"
        write_file(f"{name}/metrics.csv", f"{header}0,0,,,,-3\n10,1,-2,1,1,5\n20,2,nan,1,1,{last_value}\n")
    lines = cli("compare", *names, "-o", "page.html").out.splitlines()
    assert lines[0] == "<b>$x^$ against _base, on test"
    assert [line.split()[1:] for line in lines[-2:]] == [["20", "10", "5.00"], ["20", "20", "6.00"]]
    page = Path("page.html").read_text()
    plots = [base64.b64decode(data).decode() for data in re.findall(r'svg\+xml;base64,([^"]+)', page)]
    assert "<b>$" not in page and len(plots) == 2
    assert all("_base" in plot and "&lt;b&gt;$x^$" in plot for plot in plots)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.json", "{}", "b.json: has only means"),
        ("b.csv", "id,si_snri\n", "no column utterance"),
        ("b.csv", "utterance,si_snri\nx,high\n", "b.csv: si_snri of 'x': 'high' is not a number"),
        ("b.csv", "utterance,si_snri\nx,nan\n", "'nan' is not a number"),
        ("b.csv", "utterance,si_snri\nx,1\nx,2\n", "utterance 'x' is repeated"),
        ("b.csv", "utterance,si_snri\nx,1\n", "no scored recording in common"),
    ],
)
def test_bad_score_file_gets_one_line(cli, name, content, message):
    write_scores("a.csv", si_snri=[1])
    write_file(name, content)
    result = cli("compare", "a.csv", name)
    assert (result.code, result.err.count("\n")) == (1, 1) and message in result.err
