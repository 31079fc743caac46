import math

import pytest
import torch

from dptsep.models.speaker_embedding import SpeakerEmbedding, SpeakerEmbeddingConfig
from dptsep.pit import si_snr_improvement
from dptsep.pretrained.directory import build_model
from dptsep.training.batches import Batch
from dptsep.training.initialization import copy_weights
from dptsep.training.losses import magnitude_loss, presence_loss, snr_loss
from dptsep.training.optimizers import OptimizerConfig
from dptsep.training.tasks.balance import GradNorm
from dptsep.training.tasks.base import Phase
from dptsep.training.tasks.separation import SeparationTask, add_background
from dptsep.training.tasks.speaker_embedding import (
    ClassificationTask,
    ContrastiveTask,
    compute_equal_error_rate,
)
from dptsep.training.tasks.unlabeled import MixitTask, RemixTask
from tests.helpers import agreement, small_config, small_model, voices

CPU = torch.device("cpu")


def build_task(name, *overrides):
    return SeparationTask(small_config(name, *overrides), small_model(name, *overrides), False, CPU)


def compute_loss(task, batch, phase=Phase()):  # noqa: B008
    return task.compute_loss(batch, phase, torch.zeros(()))


def fit_batch(task, batch, step_count, si_snr_steps=0):
    optimizer, losses = OptimizerConfig(lr=1e-2).build(task.modules.train(), task.get_matrices()), []
    for step in range(step_count):
        optimizer.zero_grad()
        loss = compute_loss(task, batch, Phase(step < si_snr_steps))
        loss.backward()
        torch.nn.utils.clip_grad_norm_(task.modules.parameters(), 5)
        optimizer.step()
        losses.append(loss.item())
    return losses


def test_active_sources_share_the_background_without_denoising():
    sources = torch.tensor([[1.0, 2], [1, 0], [0, 0]])[..., None]
    targets = add_background(sources, sources.sum(1) + 4)
    assert targets[..., 0].tolist() == [[3, 4], [5, 0], [2, 2]]


def test_presence_follows_the_permutation_with_smoothed_labels():
    sources = torch.randn(1, 3, 500) * torch.tensor([1, 1, 0])[:, None]
    estimates = sources[:, [2, 0, 1]] + 0.1 * torch.randn(1, 3, 500)
    logits = (math.log(0.95 / 0.05) * torch.tensor([[-1.0, 1, 1]])).requires_grad_()
    presence_loss(logits, estimates, sources, 0.1).backward()
    assert logits.grad.abs().max() < 1e-6


def test_magnitude_loss_ignores_permutation_and_polarity():
    sources = torch.from_numpy(voices(0.5))[None]
    mixtures = sources.sum(1)
    assert magnitude_loss(-sources.flip(1), sources, mixtures) == pytest.approx(10 * math.log10(3e-3))
    assert magnitude_loss(mixtures.expand(1, 2, -1) / 2, sources, mixtures) > -12


def test_masked_padding_does_not_change_the_loss():
    task, sources = build_task("base"), torch.randn(2, 2, 2000)
    alone = sum(compute_loss(task, Batch(row.sum(1), row)) for row in (sources[:1], sources[1:, :, :900])) / 2
    padded = compute_loss(task, Batch(sources.sum(1), sources, torch.tensor([2000, 900])))
    torch.testing.assert_close(padded, alone)


def test_teacher_adds_its_weighted_loss_also_without_references(small):
    config = small_config("base", f"distill={{teacher: '{small}', weight: 0.3}}")
    model, teacher = small_model("mini"), small_model("base")
    sources, unlabeled = torch.randn(2, 2, 2000), torch.randn(1, 2000)
    mixtures = sources.sum(1)
    teacher_loss = sum(snr_loss(model(x), teacher(x), x) for x in (mixtures, unlabeled))
    loss = compute_loss(
        SeparationTask(config, model, False, CPU), Batch(mixtures, sources, unlabeled=unlabeled)
    )
    expected = snr_loss(model(mixtures), sources, mixtures) + 0.3 * teacher_loss
    assert loss.item() == pytest.approx(expected.item())


def test_attractor_learns_one_two_and_three_speakers():
    task, speech = build_task("attractor"), torch.from_numpy(voices(1.25)).view(2, 10, -1)
    sources = torch.zeros(3, 3, 2000)
    sources[0, 0], sources[1, :2] = speech[0, 3], speech[:, 4]
    sources[2] = torch.stack([speech[0, 5], speech[1, 6], speech[0, 8]])
    fit_batch(task, Batch(sources.sum(1), sources), 250, si_snr_steps=100)
    tracks = task.model.eval()(sources.sum(1))
    assert tracks.any(-1).sum(1).tolist() == [1, 2, 3]
    assert si_snr_improvement(tracks[2], sources[2], sources[2].sum(0)).mean() > 10


def test_added_blocks_start_as_the_identity():
    shallow, deep, mixture = small_model("base"), small_model("base", "model.blocks=3"), torch.randn(1, 2000)
    assert copy_weights(deep, shallow, "shallow") and torch.equal(deep(mixture), shallow(mixture))


def test_early_exit_exports_the_model_that_was_trained():
    task = build_task("base", "model.blocks=2", "train.early_exit={blocks: 1, weight: 0.5}")
    sources = torch.from_numpy(voices(0.2))[None]
    batch = Batch(sources.sum(1), sources)
    fit_batch(task, batch, 5)
    deep, shallow = (
        build_model(config.model_dump(), module.state_dict(), name)
        for name, (config, module) in task.export(task.modules, 5).items()
    )
    deep_loss, shallow_loss = (snr_loss(m(batch.mixtures), sources, batch.mixtures) for m in (deep, shallow))
    torch.testing.assert_close(compute_loss(task, batch), deep_loss + 0.5 * shallow_loss)
    assert torch.equal(deep.coder.position, shallow.coder.position)
    assert not torch.equal(deep.coder.masks[0].weight, shallow.coder.masks[0].weight)


def test_hard_first_trains_only_denoising_at_first():
    task = build_task("dmt", "train.task_balance=hard_first")
    assert [task.get_phase(step, step / 10).task_index for step in range(6)] == [0, 0, 0, 1, 0, 1]


def test_gradnorm_equalizes_norms_and_favors_the_slower_task():
    balance = GradNorm(2)
    for task, norm in enumerate((1.0, 3.0)):
        assert balance.compute_weights().tolist() == [1, 1]
        balance.update(task, torch.tensor(-2.0), torch.tensor(norm))
    balance.update(0, torch.tensor(torch.nan), torch.tensor(1.0))
    assert balance.compute_weights().tolist() == pytest.approx([1.5, 0.5])
    for _ in range(500):
        balance.update(0, torch.tensor(-4.0), torch.tensor(1.0))
    first, second = balance.compute_weights()
    assert second * 3 / first == pytest.approx(10 ** (1.5 * 0.2), rel=1e-3)


@pytest.mark.parametrize("task_class", [RemixTask, MixitTask])
def test_unlabeled_tasks_reward_separating_two_crops(base, task_class):
    crops = torch.from_numpy(voices(1))
    config, batch = small_config("base"), Batch(crops, torch.zeros(2, 0, 16000))
    with torch.no_grad():
        trained, untrained = (
            compute_loss(task_class(config, model, "base", CPU), batch)
            for model in (base.model, small_model("base"))
        )
    assert trained < -9 and untrained > -5


def test_equal_error_rate():
    angles, labels = torch.tensor([0, 0.1, 1, 1.1]), torch.tensor([0, 0, 1, 1])
    embeddings = torch.stack([angles.cos(), angles.sin()], 1)
    assert compute_equal_error_rate(embeddings, labels) == 0
    assert compute_equal_error_rate(embeddings, labels[[0, 2, 1, 3]]) == 0.75


def build_embedding():
    torch.manual_seed(0)
    return SpeakerEmbedding(SpeakerEmbeddingConfig(width=16, layers=2, embedding_size=8))


def test_embedding_learns_speakers_and_rejects_noise():
    task, speech = ClassificationTask(build_embedding(), 2), torch.from_numpy(voices(2.4)).view(2, 3, -1)
    sources = torch.cat([speech.transpose(0, 1), torch.zeros(1, 2, 12800)])
    mixtures = sources.sum(1)
    mixtures[-1] = 0.05 * torch.randn(12800)
    fit_batch(task, Batch(mixtures, sources, labels=torch.tensor([[0, 1]] * 4)), 50)
    signals = torch.cat([speech.flatten(0, 1), mixtures[-1:]])
    vectors, speech_logits = task.model.eval()(0.05 * signals / signals.std(1, keepdim=True))
    embeddings = torch.nn.functional.normalize(vectors.sum(1))[:6]
    assert compute_equal_error_rate(embeddings, torch.arange(6) // 3) == 0
    assert speech_logits[:6].mean() > 0 > speech_logits[6].mean()


def test_contrastive_pretraining_pairs_the_halves_of_a_crop():
    losses = fit_batch(ContrastiveTask(build_embedding()), Batch(torch.from_numpy(voices(1.6)), None), 40)
    assert sum(losses[-5:]) / 5 < 0.2 * math.log(2)


def test_embedding_frames_depend_only_on_nearby_audio():
    model, signal = build_embedding().eval(), torch.from_numpy(voices(2))
    whole, head = model(signal).vectors.detach(), model(signal[:, :19200]).vectors.detach()
    assert whole.shape == (2, 50, 8) and agreement(head[:, :20], whole[:, :20]) > 80
