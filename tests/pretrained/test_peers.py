import io
import zipfile
from unittest.mock import Mock

import numpy as np
import pytest
import pytorch_lightning
import torch
import yaml
from asteroid.engine.system import System
from asteroid.losses import PITLossWrapper, pairwise_neg_sisdr
from asteroid.models import ConvTasNet, DPTNet
from asteroid.models.publisher import save_publishable
from espnet2.enh.decoder.conv_decoder import ConvDecoder
from espnet2.enh.encoder.conv_encoder import ConvEncoder
from espnet2.enh.separator.dptnet_separator import DPTNetSeparator
from huggingface_hub import errors as hub_errors

from dptsep import DptsepError, Separator
from dptsep.pit import si_snr
from tests.helpers import agreement, small_model, voices

MIXTURE = torch.from_numpy(voices(1.0007, 8000).sum(0)) + 0.01


def shaken(module):
    """Fresh norms are all ones and zeros, which would hide a mix-up."""
    torch.manual_seed(0)
    for weights in module.parameters():
        weights.data += 0.05 * torch.randn_like(weights)
    return module.eval()


def check(path, expected):
    separator = Separator.from_pretrained(path, "cpu", "fp32")
    assert agreement(separator.model(MIXTURE[None])[0].detach(), expected) > 80
    assert si_snr(separator(MIXTURE, 8000).double(), expected.double()).min() > 80


@pytest.mark.parametrize(
    "options",
    [
        {"n_src": 2, "mask_act": "sigmoid"},
        {"n_src": 3, "kernel_size": 2, "stride": 1, "chunk_size": 250},
        {"n_src": 1, "chunk_size": 45, "hop_size": 20, "encoder_activation": None},
    ],
)
@torch.no_grad()
def test_asteroid(tmp_path, options):
    peer = shaken(DPTNet(n_filters=16, ff_hid=24, n_repeats=2, **options))
    torch.save(peer.serialize(), tmp_path / "pytorch_model.bin")
    check(tmp_path, peer(MIXTURE[None])[0])


@torch.no_grad()
def test_espnet(tmp_path, cli):
    coder, options = (
        {"channel": 16, "kernel_size": 4, "stride": 2},
        {"unit": 24, "layer": 2, "segment_size": 50},
    )
    parts = {
        "encoder": ConvEncoder(**coder),
        "separator": DPTNetSeparator(16, **options),
        "decoder": ConvDecoder(**coder),
    }
    peer, lengths = shaken(torch.nn.ModuleDict(parts)), torch.tensor([len(MIXTURE)])
    config = {
        "encoder": "conv",
        "encoder_conf": coder,
        "separator": "dptnet",
        "separator_conf": options,
        "fold": (1, 2),
    }
    (tmp_path / "config.yaml").write_text(yaml.dump(config))
    torch.save(peer.state_dict(), tmp_path / "valid.loss.best.pth")
    expected = torch.cat(
        [peer.decoder(x, lengths)[0] for x in peer.separator(*peer.encoder(MIXTURE[None], lengths))[0]]
    )
    check(tmp_path / "valid.loss.best.pth", expected)
    assert cli("export", "config.yaml", "ours").code == 0
    check(tmp_path / "ours", expected)


def test_a_hub_id(tmp_path, monkeypatch):
    peer = shaken(DPTNet(2, n_filters=16, ff_hid=8, n_repeats=1))
    torch.save(peer.serialize(), tmp_path / "pytorch_model.bin")
    snapshots = {("someone/dptnet", None): tmp_path, ("someone/other", "refs/pr/1"): tmp_path}
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download", lambda name, revision, **_: snapshots[name, revision]
    )
    for name in ("someone/dptnet", "someone/other@refs/pr/1"):
        check(name, peer(MIXTURE[None])[0].detach())


@pytest.mark.parametrize(
    ("error_type", "cause"),
    [
        (hub_errors.GatedRepoError, "is gated"),
        (hub_errors.RepositoryNotFoundError, "no such model here or on the Hub"),
        (hub_errors.LocalEntryNotFoundError, "the Hub is unreachable"),
    ],
)
def test_hub_error_names_its_cause(monkeypatch, error_type, cause):
    monkeypatch.setattr("huggingface_hub.snapshot_download", Mock(side_effect=error_type.__new__(error_type)))
    with pytest.raises(DptsepError, match=cause):
        Separator.from_pretrained("someone/dptnet")


@pytest.mark.parametrize("module", [b"numpy.core", b"numpy._core"])
def test_published_asteroid_checkpoint_may_hold_numpy_scalars(tmp_path, module):
    peer = shaken(DPTNet(2, n_filters=16, ff_hid=8, n_repeats=1))
    metrics = {"si_sdr": np.float64(14.2), "stoi": np.float32(0.9), "count": np.int64(3000)}
    save_publishable(tmp_path, peer.serialize() | {"dataset": "", "licenses": []}, metrics, {}, "test")
    published = zipfile.ZipFile(io.BytesIO((tmp_path / "model.pth").read_bytes()))
    with zipfile.ZipFile(tmp_path / "model.pth", "w") as archive:  # as this version of NumPy pickles it
        for name in published.namelist():
            archive.writestr(name, published.read(name).replace(b"numpy._core", module))
    check(tmp_path, peer(MIXTURE[None])[0].detach())


def test_another_network_is_named(tmp_path):
    torch.save(ConvTasNet(2, n_blocks=1, n_repeats=1).serialize(), tmp_path / "a.pth")
    with pytest.raises(DptsepError, match="'ConvTasNet' cannot be imported"):
        Separator.from_pretrained(tmp_path / "a.pth")


def test_code_in_a_checkpoint_is_not_run(tmp_path):
    class Payload:
        def __reduce__(self):
            return open, (str(tmp_path / "ran"), "w")

    torch.save({"model_args": Payload()}, tmp_path / "a.pth")
    with pytest.raises(DptsepError, match="never run"):
        Separator.from_pretrained(tmp_path / "a.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.filterwarnings("ignore")
def test_our_model_trains_in_asteroids_system():
    model, sources = small_model("base").train(), torch.from_numpy(voices(0.5))[None]
    loss = PITLossWrapper(pairwise_neg_sisdr)
    before = loss(model(sources.sum(1)), sources)
    loader = torch.utils.data.DataLoader([(sources[0].sum(0), sources[0])] * 20)
    system = System(model, torch.optim.Adam(model.parameters(), 1e-2), loss, loader, loader)
    pytorch_lightning.Trainer(max_epochs=1, accelerator="cpu", barebones=True).fit(system)
    assert loss(model(sources.sum(1)), sources) < before - 3
