import numpy as np
import onnx
import pytest
import torch
from transformers import audio_utils

from dptsep import DptsepError, Separator
from dptsep.pretrained.embedding import load_embedding
from dptsep.pretrained.onnx_embedding import compute_filterbank
from tests.helpers import voices

TOOLKITS = [("feats", "hamming", 2**15), ("feature", "povey", 1)]


def compute_expected_features(signal, window_name, scale):
    """The Kaldi filterbank of transformers, which is independent of ours."""
    filters = audio_utils.mel_filter_bank(
        257, 80, 20, 8000, 16000, mel_scale="kaldi", triangularize_in_mel_space=True
    )
    features = audio_utils.spectrogram(
        signal * scale,
        audio_utils.window_function(400, window_name, periodic=False),
        frame_length=400,
        hop_length=160,
        fft_length=512,
        power=2.0,
        center=False,
        preemphasis=0.97,
        mel_filters=filters,
        mel_floor=np.finfo(np.float32).eps,
        log_mel="log",
        remove_dc_offset=True,
    ).T
    return features - features.mean(0)


def save_model(path, input_name="feats", mel_count=80):
    """Its vector is the maximum of each feature over time."""
    text = f"""<ir_version: 9, opset_import: ["": 13]>
    pooling (float[batch, frames, {mel_count}] {input_name}) => (float[batch, {mel_count}] vector) {{
        vector = ReduceMax<axes = [1], keepdims = 0>({input_name})
    }}"""
    onnx.save(onnx.parser.parse_model(text), path)
    return path


@pytest.mark.parametrize(("input_name", "window_name", "scale"), TOOLKITS)
def test_model_gets_the_features_of_its_toolkit(tmp_path, input_name, window_name, scale):
    signal = voices(1)[0]
    features = compute_expected_features(signal, window_name, scale)
    assert compute_filterbank(signal, input_name == "feats") == pytest.approx(features, abs=0.01)
    vector = load_embedding(save_model(tmp_path / "model.onnx", input_name)).embed_utterance(signal)
    assert vector == pytest.approx(features.max(0) / np.linalg.norm(features.max(0)), abs=1e-4)


def test_frames_have_the_weights_and_speech_detection_of_the_bundled_model(tmp_path):
    signal = torch.from_numpy(voices(3))
    with torch.inference_mode():
        actual, expected = load_embedding(save_model(tmp_path / "a.onnx"))(signal), load_embedding()(signal)
    assert torch.equal(actual.speech_logits, expected.speech_logits)
    assert torch.allclose(actual.vectors.norm(dim=-1), expected.vectors.norm(dim=-1), atol=1e-5)


def test_hub_model_gives_the_embeddings_of_a_result(small, tmp_path, monkeypatch):
    save_model(tmp_path / "resnet.onnx")
    monkeypatch.setattr(
        "huggingface_hub.snapshot_download",
        lambda name, allow_patterns, **_: "*.onnx" in allow_patterns and tmp_path,
    )
    separator = Separator.from_pretrained(small, embedding_model="someone/resnet")
    result = separator.separate(voices(3).sum(0), 16000)
    assert result.embeddings.shape[1] == 80 and np.linalg.norm(result.embeddings[0]) == pytest.approx(1)


def test_unusable_models_are_refused(tmp_path):
    with pytest.raises(DptsepError, match="not a WeSpeaker or 3D-Speaker model"):
        load_embedding(save_model(tmp_path / "a.onnx", mel_count=40))
    (tmp_path / "b.onnx").write_text("text")
    with pytest.raises(DptsepError, match="not an ONNX model"):
        load_embedding(tmp_path / "b.onnx")
    with pytest.raises(DptsepError, match="has 2 ONNX models"):
        load_embedding(tmp_path)
