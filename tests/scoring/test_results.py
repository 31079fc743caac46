import pytest

from tests.scoring.fixtures import write_file

SUMMARY = {"utterances": 3, "si_snri": 9, "si_snri_low": 8, "si_snri_high": 10, "si_snri_unscored": 1}


def test_results_have_the_card_introduction_and_the_scored_metrics(cli):
    write_file("exp/test/scores.json", SUMMARY | {"pesq": None, "der": 0.2, "der_low": 0.1, "der_high": 0.3})
    write_file("exp/model/README.md", "---\nlicense: mit\n---\n\n# exp\n\nA model.\n\nIts use.\n\n## Data\n")
    write_file("exp/metrics.csv", "step,loss,valid_si_snri\n0,,1\n800,-5,6\n900,-6,5\n")
    write_file("exp/runs.json", [{"versions": {"torch": "2"}}])
    assert cli("results", "exp").out.split("## exp\n\n")[1].splitlines() == [
        *("A model. Its use.", "", "Steps trained: 900. Best step: 800.", "", "torch 2.", ""),
        "| Set | Utterances | SI-SNRi | DER |",
        "|---|---|---|---|",
        "| test | 3 | 9.00 (8.00 to 10.00), 1 unscored | 20.0% (10.0% to 30.0%) |",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("test/scores.json", content) for content in ("", '{"si_snri": 1', [], {}, SUMMARY | {"sdr": "x"})),
        ("runs.json", []),
    ],
)
def test_bad_file_gets_one_line(cli, name, content):
    write_file("exp/test/scores.json", SUMMARY)
    write_file(f"exp/{name}", content)
    result = cli("results", "exp")
    assert (result.code, result.err.count("\n")) == (1, 1) and f"exp/{name}" in result.err
