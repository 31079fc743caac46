"""Whisper on the active segments of each track."""

DEFAULT_ASR_MODEL = "openai/whisper-small"
