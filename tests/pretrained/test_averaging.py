import pytest
import torch

from dptsep.models.network import DPTNet
from dptsep.pretrained.directory import save_model
from dptsep.pretrained.loading import load_model
from tests.helpers import small_model


def test_the_average_has_the_mean_of_each_weight(cli, small, tmp_path):
    for name, gain in (("b", 2), ("c", 6)):
        model = load_model(small)
        model.load_state_dict({key: gain * weight for key, weight in model.state_dict().items()})
        save_model(model, tmp_path / name, "")
    assert cli("average", small, "b", "c", "-o", "mean").code == 0
    original, mean = load_model(small), load_model(tmp_path / "mean")
    assert mean.config == original.config
    expected = {key: 3 * weight for key, weight in original.state_dict().items()}
    torch.testing.assert_close(dict(mean.state_dict()), expected)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["-o", "mean"], "at least two models"),
        (["wider", "-o", "mean"], "wider: has another config"),
        (["stranger", "-o", "mean"], "stranger: too far from"),
        (["missing", "-o", "mean"], "missing: no such model"),
        (["wider", "-o", "stranger"], "stranger/config.json: already exists"),
    ],
)
def test_what_cannot_be_averaged_is_refused(cli, small, tmp_path, arguments, cause):
    save_model(small_model("base", "model.width=32"), tmp_path / "wider", "")
    torch.manual_seed(1)
    save_model(DPTNet(load_model(small).config), tmp_path / "stranger", "")
    result = cli("average", small, *arguments)
    assert result.code == 1 and cause in result.err and result.err.count("\n") == 1
    assert sorted(path.name for path in tmp_path.iterdir()) == ["stranger", "wider"]
