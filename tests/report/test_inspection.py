import re
from pathlib import Path

import pytest
import torch

from dptsep.pretrained.directory import save_model
from dptsep.report.inspection import statistics
from tests.helpers import small_model


def test_statistics():
    means, entropy = statistics(torch.tensor([[0.5, 0.5], [0.2, 0]]))
    assert (means, entropy) == (pytest.approx([0.35, 0.25]), pytest.approx(0.5))


def test_the_page_has_maps_masks_costs_and_flags_an_idle_view(cli, mix):
    model = small_model("dmt")
    gates = model.blocks[0].inter[0].layer.gates
    gates.weight.data.zero_(), gates.bias.data.copy_(torch.tensor([0, -3, 3]))
    save_model(model, Path("<b>"), "")
    assert cli("inspect", "<b>", mix).out == "mix_inspect.html\n"
    page = Path("mix_inspect.html").read_text()
    assert "&lt;b&gt; on mix.wav" in page and not re.search(r'src="(?!data:)', page)
    assert re.findall(r"under 0.1:</span> ([\d.]+)", page) == ["0.047"]
    assert len(re.findall(r'alt="block 1, int(?:ra|er) 2, head', page)) == 8 and page.count("Mask of") == 2
    assert f"{sum(map(torch.numel, model.parameters())):,}" in page and "block 1, inter 3" in page
    assert "already exists" in cli("inspect", "<b>", mix).err
    assert "ends at 2.00 s" in cli("inspect", "<b>", mix, "--start", 5, "--overwrite").err
    assert "is an input" in cli("inspect", "<b>", mix, "-o", mix, "--overwrite").err


@pytest.mark.parametrize("option", ["--start=inf", "--start=1e300"])
def test_time_must_be_finite(cli, small, mix, option):
    result = cli("inspect", small, mix, option)
    assert result.code == 1 and "must be a number of seconds" in result.err


def test_overwrite_keeps_a_foreign_page(cli, small, mix):
    Path("index.html").write_text("mine")
    assert cli("inspect", small, mix, "-o", "index.html", "--overwrite").code == 1
    assert Path("index.html").read_text() == "mine"
