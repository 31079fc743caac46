"""Whisper through transformers: batches of audio in, words with their times out."""

import zlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

from dptsep.errors import DptsepError
from dptsep.pretrained.directory import fingerprint_weights
from dptsep.transcription.chunks import SAMPLE_RATE

FRAME_SECONDS = 0.02  # of the encoder's output
MAX_TOKENS = 440
MAX_COMPRESSION_RATIO = 2.4  # above which a text is a repetition loop
UNSPACED_LANGUAGES = frozenset({"ja", "lo", "my", "th", "yue", "zh"})


class Word(NamedTuple):
    text: str
    """With the space before it."""
    seconds: float


def align_tokens(attention: np.ndarray) -> np.ndarray:
    """The non-decreasing frames with the highest total score: (tokens, frames) -> (tokens,)"""
    totals = attention.copy()
    for token in range(1, len(totals)):
        totals[token] += np.maximum.accumulate(totals[token - 1])
    frames = [totals.shape[1] - 1]
    for row in totals[::-1]:
        frames.append(int(row[: frames[-1] + 1].argmax()))
    return np.array(frames[:0:-1], int)


class Whisper:
    def __init__(self, name: str, device: torch.device) -> None:
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        dtype = torch.float16 if device.type == "cuda" else torch.float32
        try:
            self.processor: Any = transformers.WhisperProcessor.from_pretrained(name)
            self.model: Any = transformers.WhisperForConditionalGeneration.from_pretrained(name, dtype=dtype)
        except (OSError, ValueError, TypeError) as error:
            raise DptsepError(f"{name}: cannot load a Whisper model: {str(error).splitlines()[0]}") from None
        self.fingerprint = fingerprint_weights(self.model)
        self.model.to(device).eval()
        generation: Any = self.model.generation_config
        self.is_multilingual = getattr(generation, "is_multilingual", False)
        tokens = generation.lang_to_id if self.is_multilingual else {"<|en|>": -1}
        self.language_ids: dict[str, int] = {token.strip("<|>"): index for token, index in tokens.items()}
        layer_count, head_count = self.model.config.decoder_layers, self.model.config.decoder_attention_heads
        upper_half = [
            (layer, head) for layer in range(layer_count // 2, layer_count) for head in range(head_count)
        ]
        self.alignment_heads = getattr(generation, "alignment_heads", None) or upper_half

    def parse_language(self, name: str) -> str:
        """The code for a code or an English name."""
        if (code := TO_LANGUAGE_CODE.get(name.lower(), name.lower())) not in self.language_ids:
            raise DptsepError(
                f"unknown language {name!r}; choose from {', '.join(sorted(self.language_ids))}"
            )
        return code

    @torch.inference_mode()
    def encode(self, signals: Sequence[np.ndarray]) -> Tensor:
        """Signals of at most 30 s -> (batch, frames, width)"""
        features = self.processor(
            list(signals), sampling_rate=SAMPLE_RATE, return_tensors="pt"
        ).input_features
        return self.model.model.encoder(features.to(self.model.device, self.model.dtype)).last_hidden_state

    @torch.inference_mode()
    def detect_language(self, encoded: Tensor, durations: Sequence[float]) -> str:
        """One language for the whole batch, in which longer signals count for more."""
        if not self.is_multilingual:
            return "en"
        start = torch.full((len(encoded), 1), self.model.config.decoder_start_token_id, device=encoded.device)
        logits = self.model(encoder_outputs=(encoded,), decoder_input_ids=start).logits[:, 0]
        probabilities = logits[:, list(self.language_ids.values())].float().softmax(1).cpu()
        return list(self.language_ids)[int((torch.tensor(durations).float() @ probabilities).argmax())]

    @torch.inference_mode()
    def decode(self, encoded: Tensor, durations: Sequence[float], language: str) -> list[list[Word]]:
        results = []
        for row, duration, tokens in zip(encoded.split(1), durations, self._generate(encoded, language)):
            text = self.processor.decode(tokens).encode()
            if len(text) > MAX_COMPRESSION_RATIO * len(zlib.compress(text)):
                (tokens,) = self._generate(row, language, no_repeat_ngram_size=4)
            times = self._time_tokens(row, tokens, duration, language)
            results.append(self._group_words(tokens, times, language))
        return results

    def _generate(self, encoded: Tensor, language: str, **options: Any) -> list[list[int]]:
        """The text tokens of each row."""
        if self.is_multilingual:
            options |= {"language": language, "task": "transcribe"}
        outputs = BaseModelOutput(last_hidden_state=encoded)
        rows = self.model.generate(encoder_outputs=outputs, max_new_tokens=MAX_TOKENS, **options)
        return [
            [token for token in row if token < self.processor.tokenizer.eos_token_id] for row in rows.tolist()
        ]

    def _time_tokens(self, encoded: Tensor, tokens: list[int], duration: float, language: str) -> np.ndarray:
        """Seconds, from where the decoder attends while it predicts each token."""
        names = [f"<|{language}|>", "<|transcribe|>"] if self.is_multilingual else []
        prompt = self.processor.tokenizer.convert_tokens_to_ids(
            ["<|startoftranscript|>", *names, "<|notimestamps|>"]
        )
        inputs = torch.tensor([prompt + tokens], device=encoded.device)
        self.model.set_attn_implementation("eager")  # The fused kernel returns no weights.
        try:
            layers = self.model.model.decoder(inputs, encoder_hidden_states=encoded, output_attentions=True)
        finally:
            self.model.set_attn_implementation("sdpa")
        heads = torch.stack([layers.cross_attentions[layer][0, head] for layer, head in self.alignment_heads])
        attention = heads.float().mean(0)[len(prompt) - 1 : -1, : round(duration / FRAME_SECONDS)]
        return align_tokens(attention.cpu().numpy()) * FRAME_SECONDS

    def _group_words(self, tokens: list[int], times: np.ndarray, language: str) -> list[Word]:
        """A word has the time of its first token. A character can span several tokens."""
        words: list[Word] = []
        first = 0
        for last in range(1, len(tokens) + 1):
            text = self.processor.decode(tokens[first:last])
            if text.endswith("\N{REPLACEMENT CHARACTER}") and last < len(tokens):
                continue
            if not words or text.startswith(" ") or (language in UNSPACED_LANGUAGES and text[:1].isalnum()):
                words.append(Word(text, float(times[first])))
            else:
                words[-1] = words[-1]._replace(text=words[-1].text + text)
            first = last
        return words
