"""The loaded models that every pipeline works with."""

import hashlib
from dataclasses import dataclass

from dptsep.backends import Backend
from dptsep.diarization.config import DiarizationConfig
from dptsep.models.speaker_embedding import SpeakerEmbedding
from dptsep.pretrained.directory import fingerprint_weights


@dataclass(frozen=True)
class PipelineModels:
    backend: Backend
    embedding: SpeakerEmbedding
    """On the backend's device."""
    diarization: DiarizationConfig = DiarizationConfig()

    def compute_fingerprint(self) -> str:
        """A digest of the weights and settings that a result depends on."""
        digest = hashlib.sha256(f"{self.backend.precision} {self.diarization}".encode())
        for model in (self.backend.model, self.embedding):
            digest.update((model.config.model_dump_json() + fingerprint_weights(model)).encode())
        return digest.hexdigest()
