import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
import torch
from huggingface_hub import ModelCard
from scipy.linalg import block_diag

from dptsep import Separator
from dptsep.pretrained.loading import load_model, locate
from dptsep.training import losses
from tests.helpers import REDUCED, SPEECH, agreement, make_data, small_model, voices
from tests.training.commands import build_command, read_column, read_weights


@pytest.mark.parametrize("config", REDUCED)
def test_every_config_trains_from_speakers_and_separates(cli, config, mix):
    result = cli(*build_command("exp", "train.max_steps=3", "train.valid_every=2", config=config))
    assert result.code == 0 and len(read_column("exp", "loss")) == 3
    assert f"{max(read_column('exp', 'valid_si_snri')[1:]):.2f} dB" in Path("exp/model/README.md").read_text()
    assert Separator.from_pretrained("exp/model")(voices(1).sum(0), 16000).std() > 0.01
    assert soundfile.info(cli("separate", mix, "-m", "exp/model").out.split()[0]).frames == 32000
    (run,) = json.loads(Path("exp/runs.json").read_text())
    assert run["versions"]["torch"] == torch.__version__ and run["config"]["train"]["max_steps"] == 3


@pytest.mark.parametrize("config", ["base", "live", "dptnet"])
def test_compiling_changes_no_loss(cli, config):
    settings = ["train.max_steps=2", "train.precision=fp32"]
    torch.compiler.reset()
    with torch.compiler.set_stance(force_backend="eager"):  # It traces, but needs no C++ compiler.
        assert cli(*build_command("compiled", *settings, "train.compile=true", config=config)).code == 0
    cli(*build_command("plain", *settings, config=config))
    assert read_column("compiled", "loss") == pytest.approx(read_column("plain", "loss"), abs=0.01)


def test_fine_tuning_starts_from_the_model(cli, small):
    assert cli(*build_command("exp", "--init", small, "train.max_steps=1", config="finetune")).code == 0
    before, after = (
        torch.nn.utils.parameters_to_vector(load_model(small).parameters()).detach(),
        read_weights("exp").chunk(2)[0],
    )
    assert 50 < agreement(after, before) < 100
    wider = cli(*build_command("wider", "--init", small, "model.intra.0.hidden=20", "train.max_steps=1"))
    assert "the rest start at random" in wider.err


def test_best_model_is_never_worse_than_the_initial_one(cli):
    settings = ["--init", "live", "train.max_steps=1", "train.optimizer.lr=0.3", "data.valid_mixtures=1"]
    result = cli(*build_command("exp", *settings, config="finetune"))
    initial, final = read_column("exp", "valid_si_snri")
    assert final < initial and f"step 0  validation SI-SNRi {initial:.2f} dB" in result.err
    assert "at step 0 of 1" in result.err
    assert (
        Path("exp/model/model.safetensors").read_bytes()
        == (locate("live") / "model.safetensors").read_bytes()
    )
    assert load_model("exp/model").config == load_model("live").config


def test_card_has_hub_metadata_and_no_local_path(cli, small, tmp_path):
    cli(*build_command("exp", "--init", small, "train.max_steps=1", f"data.cache={tmp_path}/cache"))
    card = ModelCard.load("exp/model/README.md")
    assert (card.data.library_name, card.data.pipeline_tag) == ("dptsep", "audio-to-audio")
    assert "train: [valid]" in card.text and "max_steps: 1" in card.text and "/" not in card.text


def test_diverged_run_fails_and_saves_no_model(cli):
    result = cli(*build_command("exp", "train.max_steps=2", "train.optimizer.lr=1e30"))
    assert result.code == 1 and "training diverged" in result.err and not Path("exp/model").exists()


def write_calls(directory):
    """Two people take turns, each on their own channel."""
    directory.mkdir(parents=True)
    for index, (first, second) in enumerate(np.split(voices(6), 3, 1)):
        soundfile.write(directory / f"{index}.flac", block_diag(first, second).T, 16000)
    return directory


def test_ready_mixtures_train_as_their_data_directory_does(cli, tmp_path):
    data = make_data(tmp_path / "data")
    for name, suffix in (("mix", "mix"), ("s1", "a"), ("s2", "b")):
        Path("tree", name).mkdir(parents=True)
        for index in range(3):
            Path(f"tree/{name}/u{index}.wav").symlink_to(data / f"audio/u{index}_{suffix}.wav")
    for exp, directory in (("from_tree", "tree"), ("from_lists", data)):
        assert (
            cli(*build_command(exp, "train.max_steps=2", "train.max_minutes=null", data=directory)).code == 0
        )
    assert torch.equal(read_weights("from_tree"), read_weights("from_lists"))


def test_two_channel_recordings_are_mixed_by_channel(cli, tmp_path):
    calls = write_calls(tmp_path / "calls/monday").parent
    result = cli(*build_command("exp", "--init", "live", "train.max_steps=1", config="finetune", data=calls))
    assert result.code == 0 and read_column("exp", "valid_si_snri")[0] > 5
    soundfile.write(calls / "stereo.wav", voices(2)[[0, 0]].T, 16000)
    assert "stereo.wav: expected one speaker per channel" in cli(*build_command("other", data=calls)).err


@pytest.mark.parametrize("method", ["remix", "mixit"])
def test_unlabeled_recordings_adapt_a_model(cli, small, method):
    settings = ["train.max_steps=2", f"train.unlabeled={method}"]
    command = build_command("exp", *settings, config="finetune", option="--unlabeled")
    assert cli(*command, "--init", small).code == 0
    assert len(set(read_column("exp", "valid_si_snri"))) == 2


@pytest.mark.parametrize("option", ["--train", "--unlabeled"])
def test_speaker_embedding_trains_and_resumes_exactly(cli, option):
    settings = ["model={width: 8, layers: 1}", "data.mixing={}", "data.batch_size=2"]
    settings += ["train.schedule.cooldown=0", "train.max_minutes=1e9"]
    for exp, step_count in (("resumed", 2), ("resumed", 3), ("whole", 3)):
        limit = f"train.max_steps={step_count}"
        result = cli(*build_command(exp, *settings, limit, config="speaker_embedding", option=option))
        assert "validation equal error rate" in result.err.splitlines()[-1]
    assert len(read_column("resumed", "loss")) == 3
    if option == "--unlabeled":  # The margin of the other task follows the budget.
        assert torch.equal(read_weights("resumed"), read_weights("whole"))


@pytest.mark.parametrize(
    ("arguments", "uses_mixtures", "message"),
    [
        (["--noise", SPEECH], False, "--noise has no effect while data.mixing.noise is 0"),
        (["data.mixing.music=0.1"], False, "name their directory with --music"),
        (["--noise", SPEECH], True, "--noise has no effect on ready mixtures"),
        (["data.mixing.room=0.5"], True, "data.mixing.room has no effect on ready mixtures"),
        (["--unlabeled", SPEECH], False, "either --train or --unlabeled"),
    ],
)
def test_no_setting_is_silently_ignored(cli, tmp_path, arguments, uses_mixtures, message):
    data = make_data(tmp_path / "data") if uses_mixtures else None
    result = cli(*build_command("exp", "train.max_steps=1", *arguments, data=data))
    assert result.code == 1 and message in result.err


def test_frozen_weights_wait_for_their_step(cli):
    start = small_model("dmt").state_dict()
    for steps, views_move in ((2, False), (3, True)):
        cli(*build_command("exp", f"train.max_steps={steps}", "train.freeze.steps=2", config="dmt"))
        state = torch.load("exp/last.ckpt", weights_only=True)["modules"]
        moved = {name: not torch.equal(state[f"model.{name}"], start[name]) for name in start}
        assert moved == {name: views_move or ".views." not in name for name in start}
    assert "no weights are named like 'x*'" in cli(*build_command("x", "train.freeze.weights=[x*]")).err


def test_distilling_also_from_recordings_without_references(cli, small, tmp_path):
    data = make_data(tmp_path / "data", 2, 0.3)
    settings = ["train.max_steps=2", "data.mask_padding=true", f"distill.teacher={small}"]
    for exp, more in (("plain", []), ("more", [f"distill.mixtures={data}"])):
        assert cli(*build_command(exp, *settings, *more, "train.precision=fp32", data=data)).code == 0
    # The student starts as a copy of its teacher, so each of the teacher's terms is far below 0.
    assert read_column("more", "loss")[0] < read_column("plain", "loss")[0] - 20
    assert "teacher's speakers is 2" in cli(*build_command("three", *settings, "model.speakers=3")).err


def test_a_budget_in_minutes(cli):
    cli(*build_command("exp", "train.max_minutes=0.01"))
    *_, before, last = [0, *read_column("exp", "minutes")]
    assert before < 0.01 <= last and Path("exp/model/config.json").exists()


def test_early_stopping(cli):
    cli(
        *build_command(
            "exp", "train.valid_every=1", "train.patience=2", "train.optimizer.lr=1e-30", "train.max_steps=9"
        )
    )
    assert len(read_column("exp", "valid_si_snri")) == 4  # with step 0


def test_a_bad_gradient_does_not_reach_the_weights(cli, monkeypatch):
    factors, loss = iter([1, torch.nan, 1]), losses.si_snr_loss
    monkeypatch.setitem(losses.LOSSES, "si_snr", lambda *signals: loss(*signals) * next(factors))
    assert cli(*build_command("exp", "train.max_steps=3")).code == 0 and read_weights("exp").isfinite().all()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
@pytest.mark.parametrize("precision", ["fp32", "bf16", "fp16"])
@pytest.mark.parametrize("config", ["base", "live", "dptnet"])
def test_cuda_learns_and_separates_as_the_cpu_does(cli, tmp_path, config, precision):
    settings = [
        "train.max_steps=80",
        f"train.precision={precision}",
        "train.optimizer.lr=5e-3",
        "data.workers=2",
        "train.compile=false",
    ]
    cli(
        *build_command(
            "exp", *settings, config=config, data=make_data(tmp_path / "data", 1, 0.5), device="cuda"
        )
    )
    assert read_column("exp", "valid_si_snri")[-1] > 3
    tracks = [
        Separator.from_pretrained("exp/model", device, "fp32")(voices(3).sum(0), 16000)
        for device in ("cuda", "cpu")
    ]
    assert agreement(*tracks) > 40
