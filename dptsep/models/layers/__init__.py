"""The layers that a path is made of, by name. Each maps (sequences, length, width) to the same shape."""

from typing import Annotated

from pydantic import SerializeAsAny

from dptsep.models.layers import attention, block_sparse, facets, feedforward, linformer, lsh, patterns
from dptsep.models.layers.base import Context, LayerConfig, Site
from dptsep.utils.components import by_name

__all__ = ["AnyLayer", "Context", "LayerConfig", "Site"]

LAYERS: dict[str, type[LayerConfig]] = {
    "attention": attention.AttentionConfig,
    "window_attention": patterns.WindowConfig,
    "linear_attention": patterns.KernelConfig,
    "two_level_attention": patterns.TwoLevelConfig,
    "memory_attention": patterns.MemoryConfig,
    "ranged_attention": patterns.RangedConfig,
    "linformer_attention": linformer.LinformerConfig,
    "lsh_attention": lsh.LshConfig,
    "block_sparse_attention": block_sparse.BlockSparseConfig,
    "feedforward": feedforward.FeedForwardConfig,
    "swiglu": feedforward.SwiGLUConfig,
    "recurrent": feedforward.RecurrentConfig,
    "views": facets.ViewsConfig,
    "experts": facets.ExpertsConfig,
}

AnyLayer = Annotated[SerializeAsAny[LayerConfig], by_name("dptsep.layers", LAYERS)]
