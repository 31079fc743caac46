"""The paper's front end: learned filters, whose frames are cut into overlapping chunks."""

from typing import Literal, Self, cast

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from dptsep.models.coder import Coder, EncoderConfig
from dptsep.models.kernels import Linear
from dptsep.models.norms import GlobalNorm
from dptsep.models.state import State

Activation = Literal["relu", "sigmoid", "tanh", "linear"]
ACTIVATIONS = {"relu": nn.ReLU, "sigmoid": nn.Sigmoid, "tanh": nn.Tanh, "linear": nn.Identity}


class LearnedConfig(EncoderConfig):
    filters: int = Field(256, ge=1, le=8192)
    kernel: int = Field(2, ge=1, le=4096)
    stride: int = Field(1, ge=1)
    activation: Activation = "relu"
    eps: float = Field(1e-8, gt=0)
    bottleneck: bool = True
    """Project the filters to the blocks' width and back. Without it the two must be equal."""
    chunk: int | None = Field(250, ge=2, le=4096)
    """With None, all frames are one chunk."""
    chunk_hop: int = Field(125, ge=1)
    chunk_padding: Literal["half", "whole"] = "half"
    overlap_add: Literal["sum", "mean"] = "sum"
    mask: Activation = "relu"

    @model_validator(mode="after")
    def _leave_no_gaps(self) -> Self:
        if self.stride > self.kernel:
            raise ValueError("stride cannot exceed kernel")
        if self.chunk and not self.chunk / 16 <= self.chunk_hop <= self.chunk:
            raise ValueError("chunk_hop must lie between a sixteenth of chunk and chunk")
        return self

    def weights(self, width: int, speakers: int) -> int:
        return 2 * self.filters * (self.kernel + width) + (speakers + 2) * width * width

    def check(self, width: int) -> None:
        if not self.bottleneck and self.filters != width:
            raise ValueError("with no bottleneck, encoder.filters must equal width")

    def build(self, width: int, speakers: int, causal: bool) -> "Learned":
        return Learned(self, width, speakers)


def overlap_add(pieces: Tensor, hop: int) -> Tensor:
    """(batch, pieces, size, ...) -> (batch, length, ...), where length covers the last piece."""
    size, rest = pieces.shape[2], (0, 0) * (pieces.ndim - 3)
    shifts = -(-size // hop)
    parts = F.pad(pieces, (*rest, 0, shifts * hop - size)).split(hop, 2)
    shifted = [F.pad(part, (*rest, 0, 0, shift, shifts - 1 - shift)) for shift, part in enumerate(parts)]
    return sum(shifted[1:], shifted[0]).flatten(1, 2)


class Learned(Coder):
    """Encoder, head and decoder. The convolutions are linear layers over frames."""

    def __init__(self, config: LearnedConfig, width: int, speakers: int) -> None:
        super().__init__()
        self.config, self.speakers, self.hop = config, speakers, config.stride
        self.margin = (config.chunk or 0) // (1 if config.chunk_padding == "whole" else 2)

        def bottleneck(inputs: int, outputs: int) -> nn.Module:
            return Linear(inputs, outputs, bias=False) if config.bottleneck else nn.Identity()

        self.analysis = Linear(config.kernel, config.filters, bias=False)
        self.activation = ACTIVATIONS[config.activation]()
        self.norm = GlobalNorm(config.filters, config.eps)
        self.narrow = bottleneck(config.filters, width)
        self.prelu = nn.PReLU()
        self.split = Linear(width, speakers * width)
        self.value = Linear(width, width)
        self.gate = Linear(width, width)
        self.widen = bottleneck(width, config.filters)
        self.mask = ACTIVATIONS[config.mask]()
        self.synthesis = Linear(config.filters, config.kernel, bias=False)
        for filters in (self.analysis, self.synthesis):
            nn.init.xavier_normal_(filters.weight)

    def padding(self, length: int) -> int:
        """Zeros to append, so that there is at least one frame."""
        return cast(int, torch.sym_max(self.config.kernel - length, 0))

    def encode(self, mixture: Tensor, state: State | None) -> tuple[Tensor, Tensor]:
        """(batch, time) -> frames (batch, frames, filters), grid (batch, chunks, chunk, width)"""
        config = self.config
        with torch.autocast(mixture.device.type, enabled=False):  # Samples need more than 8 bits.
            frames = self.activation(self.analysis(mixture.unfold(1, config.kernel, config.stride)))
        return frames, self._cut(self.narrow(self.norm(frames)))

    def decode(self, frames: Tensor, grid: Tensor, state: State | None) -> Tensor:
        """Mask the frames by what the blocks made of the grid: -> (batch, speakers, time)"""
        config = self.config
        # Joining the chunks before the linear layer halves its work. Its bias counts once for each chunk.
        joined, cover = (
            self._join(x, frames.shape[1]) for x in (self.prelu(grid), torch.ones_like(grid[..., :1]))
        )
        joined = torch.addcmul(self.split(joined), cover - 1, self.split.bias).unflatten(
            -1, (self.speakers, -1)
        )
        masks = self.mask(self.widen(self.value(joined).tanh() * self.gate(joined).sigmoid()))
        with torch.autocast(frames.device.type, enabled=False):
            pieces = self.synthesis(masks * frames.unsqueeze(2))
        tracks = overlap_add(pieces.transpose(2, 3), config.stride).transpose(1, 2)
        return F.pad(tracks, (0, config.stride))  # Samples after the last whole frame stay zero.

    def _cut(self, frames: Tensor) -> Tensor:
        config = self.config
        if config.chunk is None:
            return frames.unsqueeze(1)
        # With half a chunk of margin, the last chunk is filled up rather than dropped.
        fill = config.chunk_hop - 1 if config.chunk_padding == "half" else 0
        padded = F.pad(frames, (0, 0, self.margin, self.margin + fill))
        return padded.unfold(1, config.chunk, config.chunk_hop).transpose(2, 3)

    def _join(self, chunks: Tensor, length: int) -> Tensor:
        config = self.config
        if config.chunk is None:
            return chunks.squeeze(1)
        joined = overlap_add(chunks, config.chunk_hop).narrow(1, self.margin, length)
        return joined * (config.chunk_hop / config.chunk) if config.overlap_add == "mean" else joined
