import pytest
import torch

from dptsep import DptsepError
from dptsep.models.learned import overlap_add
from dptsep.models.network import DPTNet
from dptsep.models.stft import Stft
from dptsep.pit import si_snr_improvement
from dptsep.training.config import load_config
from dptsep.training.losses import si_snr_loss
from dptsep.training.optimizers import OptimizerConfig
from tests.helpers import REDUCED, ROOT, agreement, small_model, voices


def test_every_config_is_tested():
    assert {path.stem for path in ROOT.glob("conf/*.yaml") if "\nmodel:" in path.read_text()} == set(REDUCED)


def test_the_papers_network_has_its_size():
    model = DPTNet(load_config(ROOT / "conf/dptnet.yaml").model)
    assert round(sum(weights.numel() for weights in model.parameters()), -4) == 2_830_000


@pytest.mark.parametrize("name", REDUCED)
def test_overfits_one_mixture(name):
    model = small_model(name, "model.speakers=2", "model.attractor=null").train()
    sources = torch.from_numpy(voices(1, model.config.sample_rate)).chunk(4, 1)[2][None]
    mixture, optimizer = sources.sum(1), OptimizerConfig(lr=1e-2).build(model)
    for _ in range(250):
        optimizer.zero_grad()
        si_snr_loss(model(mixture), sources, mixture).backward()
        optimizer.step()
    assert si_snr_improvement(model.eval()(mixture), sources, mixture).mean() > 12


@pytest.mark.parametrize("name", REDUCED)
@pytest.mark.parametrize("length", [1, 255, 256, 1001])
@torch.no_grad()
def test_any_length_and_a_batch_is_its_rows(name, length):
    model, batch = small_model(name, "model.speakers=3"), torch.randn(2, length)
    tracks = model(batch)
    assert tracks.shape == (2, 3, length)
    torch.testing.assert_close(tracks[1:], model(batch[1:]), atol=1e-4, rtol=1e-3)


@torch.no_grad()
def test_later_input_cannot_change_earlier_output():
    model, first = small_model("live"), torch.randn(1, 8000)
    second = torch.cat([first[:, :4096], 9 * torch.randn(1, 3904)], 1)
    changed = (model(first) != model(second)).any(1)[0].nonzero()
    assert 4096 - 256 <= changed.min() < 4096


def test_recomputing_gives_the_same_gradients():
    gradients = []
    for recompute in (False, True):
        model = small_model("dptnet").train()
        model.recompute = recompute
        model(torch.randn(1, 800)).square().sum().backward()
        gradients.append(torch.cat([weights.grad.flatten() for weights in model.parameters()]))
    assert agreement(*gradients) > 100


def test_stft_matches_torch_and_inverts():
    stft, signal = Stft(512), torch.randn(2, 2560)
    expected = torch.stft(signal, 512, 256, window=stft.window, pad_mode="constant", return_complex=True)
    assert agreement(stft.analyse(signal), torch.view_as_real(expected.mT[:, :-1])) > 110
    assert agreement(stft.synthesise(stft.analyse(signal)[:, :, None])[:, 0, 256:], signal[:, :-256]) > 110


@pytest.mark.parametrize(("size", "hop"), [(4, 2), (5, 2), (3, 3)])
def test_overlap_add(size, hop):
    pieces, expected = torch.randn(1, 6, size), torch.zeros(5 * hop + size)
    for index, piece in enumerate(pieces[0]):
        expected[index * hop :][:size] += piece
    torch.testing.assert_close(overlap_add(pieces, hop)[0, : len(expected)], expected)


@pytest.mark.parametrize(
    "overrides",
    [
        ["model.width=4096", "model.blocks=64"],
        [
            "model.speakers=20",
            "model.encoder={name: bands, window: 8192, hidden: 16384, bands: [[4, 1024]]}",
        ],
    ],
)
def test_a_huge_network_is_refused_before_it_is_built(overrides):
    with pytest.raises(DptsepError, match="the limit is"):
        load_config(ROOT / "conf/base.yaml", overrides)
