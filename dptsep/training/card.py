"""The card of a trained model, with the metadata of the Hugging Face Hub."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from dptsep.training.checkpoint import TrainingState
from dptsep.training.config import Config, SeparationConfig


def build_card(title: str, config: Config, run: Mapping[str, Any], state: TrainingState, score: str) -> str:
    """`run` is an entry of `runs.json`. A card is for publishing, so it names no local path."""
    if isinstance(config, SeparationConfig):
        pipeline, tag = "audio-to-audio", "speech-separation"
        kind = f"model for {config.speaker_count} speakers at {config.sample_rate} Hz"
    else:
        pipeline, tag, kind = "feature-extraction", "speaker-embedding", "speaker embedding"
    metadata = {"library_name": "dptsep", "pipeline_tag": pipeline, "tags": ["audio", tag]}
    inputs = run["data_names"] | ({"init": Path(run["init"]).name} if run["init"] else {})
    settings = config.model_dump(mode="json", exclude={"data": {"cache"}, "distill": {"teacher", "mixtures"}})

    def format_yaml(values: Mapping[str, Any]) -> str:
        return yaml.safe_dump(values, sort_keys=False, default_flow_style=None, allow_unicode=True)

    return (
        f"---\n{format_yaml(metadata)}---\n\n# {title}\n\n"
        f"A dptsep {kind}. The weights are those that validated best: at step {state.step:,}, after "
        f"{state.seconds / 60:.1f} minutes, with {score}.\n\n"
        f"## Data\n\n```yaml\n{format_yaml(inputs)}```\n\n"
        f"## Config\n\n```yaml\n{format_yaml(settings)}```\n"
    )
