import json

from benchmarks.report import MANUAL_PATH, RESULTS_PATH, format_comparisons, render_manual


def test_speed_is_the_median_ratio_of_paired_rounds():
    sides = {"peer": {"seconds": [4, 9, 8], "peak_mb": 7}, "ours": {"seconds": [2, 3, 1], "peak_mb": 5}}
    assert format_comparisons({"work": sides})[2:] == [
        "| work | peer | 8.00 |  | 7 |",
        "|  | ours | 2.00 | **3.0x** (2.0 to 8.0) | 5 |",
    ]


def test_manual_has_the_saved_results():
    assert MANUAL_PATH.read_text() == render_manual(json.loads(RESULTS_PATH.read_text()))
