"""Each pattern against its definition, written out densely."""

import math

import pytest
import torch
import torch.nn.functional as F
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import FlopCounterMode

from dptsep.models.layers import LAYERS
from dptsep.models.positions import add_positions, rotate
from dptsep.models.probes import attention_weights


def pattern(name, **settings):
    made = LAYERS[name](name=name, heads=3, **settings).pattern(8).double()
    for weights in made.parameters():
        weights.data.normal_()
    return made


def softmax(query, key, bias=0):
    return (query @ key.mT / math.sqrt(8) + bias).softmax(-1)


def only(visible):
    return torch.tensor(visible).double().log()


def full(made, query, key, steps):
    return softmax(query, key)


def window(made, query, key, steps):
    return softmax(
        query, key, only([[abs(i - j) <= made.radius or min(i, j) < made.hubs for j in steps] for i in steps])
    )


def kernel(made, query, key, steps):
    products = (F.elu(query) + 1) @ (F.elu(key) + 1).mT
    return products / products.sum(-1, keepdim=True)


def two_level(made, query, key, steps):
    groups = F.one_hot(torch.tensor(steps) // made.group).T.double()
    means = groups / groups.sum(1, keepdim=True)
    sources = torch.cat([torch.eye(len(steps)), means])
    visible = torch.cat([groups.T @ groups, torch.ones(len(steps), len(groups))], 1)
    return softmax(query, sources @ key, visible.log()) @ sources


def memory(made, query, key, steps):
    gathered = softmax(made.tokens, key)
    return softmax(query, gathered @ key) @ gathered


def ranged(made, query, key, steps):
    def bias(head, reach, i, j):
        bucket = min(abs(i - j).bit_length(), 3)
        return made.bias[head, int(j > i), bucket].item() if abs(i - j) <= reach else -math.inf

    heads = enumerate((2, 9, math.inf))
    table = [[[bias(*head, i, j) for j in steps] for i in steps] for head in heads]
    return softmax(query, key, torch.tensor(table, dtype=torch.float64))


def compute_linformer_weights(module, query, key, steps):
    resolution = module.projection.shape[2]
    projection = module.projection[..., [step * resolution // len(steps) for step in steps]].softmax(-1)
    return softmax(query, projection @ key) @ projection


def compute_lsh_weights(module, query, key, steps):
    """One softmax, in which a key counts once for each round that shows it to the query."""
    shared, round_counts, identity = query + key, 0, torch.eye(len(steps)).double()
    for rotation in module.rotations:
        buckets = (shared @ torch.cat([rotation, -rotation], 1)).argmax(-1, keepdim=True)
        chunks = buckets.argsort(dim=-2, stable=True).argsort(-2) // module.chunk
        round_counts += (buckets == buckets.mT) & ((chunks == chunks.mT) | (chunks == chunks.mT + 1))
    round_counts = round_counts * (1 - identity)
    round_counts += identity * (round_counts.sum(-1, keepdim=True) == 0)
    return softmax(shared, F.normalize(shared, dim=-1), round_counts.log())


def compute_block_sparse_weights(module, query, key, steps):
    blocks = [step // module.block for step in steps]
    random_blocks = (module.random_numbers % (blocks[-1] + 1)).tolist()
    is_visible = [
        [abs(i - j) <= 1 or min(i, j) < module.global_blocks or j in random_blocks[i] for j in blocks]
        for i in blocks
    ]
    return softmax(query, key, only(is_visible))


@pytest.mark.parametrize("length", [1, 2, 5, 12, 23])
@pytest.mark.parametrize(
    ("name", "settings", "definition"),
    [
        ("attention", {}, full),
        ("window_attention", {"radius": 4, "global_tokens": 3}, window),
        ("window_attention", {"radius": 1, "global_tokens": 0}, window),
        ("linear_attention", {}, kernel),
        ("two_level_attention", {"group": 4}, two_level),
        ("memory_attention", {"tokens": 5}, memory),
        ("ranged_attention", {"reach": (2, 9, None), "buckets": 4}, ranged),
        ("linformer_attention", {"rank": 3, "resolution": 7}, compute_linformer_weights),
        ("lsh_attention", {"buckets": 4, "chunk": 3, "rounds": 3}, compute_lsh_weights),
        ("block_sparse_attention", {"block": 2, "global_blocks": 2}, compute_block_sparse_weights),
        (
            "block_sparse_attention",
            {"block": 3, "global_blocks": 0, "random_blocks": 0},
            compute_block_sparse_weights,
        ),
    ],
)
def test_a_pattern_is_its_definition(name, settings, definition, length):
    made, (query, key, value) = pattern(name, **settings), torch.randn(3, 2, 3, length, 8).double()
    weights = definition(made, query, key, range(length))
    torch.testing.assert_close(made(query, key, value), weights @ value)
    torch.testing.assert_close(attention_weights(made, query, key), weights)


def test_linear_attention_in_stretches_is_its_definition(monkeypatch):
    monkeypatch.setattr("dptsep.models.kernels.CACHED_STEPS", 5)
    made, (query, key, value) = pattern("linear_attention"), torch.randn(3, 2, 3, 23, 8).double()
    with torch.inference_mode():
        torch.testing.assert_close(made(query, key, value), kernel(made, query, key, range(23)) @ value)


class Allocated(TorchDispatchMode):
    values = 0

    def __torch_dispatch__(self, operation, types, arguments, options=None):
        result = operation(*arguments, **(options or {}))
        self.values += result.numel() if isinstance(result, torch.Tensor) else 0
        return result


@pytest.mark.parametrize("kind", ["window", "linear", "memory", "linformer", "lsh", "block_sparse"])
def test_work_and_memory_grow_with_the_length(kind, monkeypatch):
    monkeypatch.setattr("dptsep.models.kernels.LONGEST_PLAIN", 5000)
    module, costs = pattern(f"{kind}_attention").bfloat16(), []
    for length in (500, 5000):
        inputs = torch.randn(3, 1, 3, length, 8).bfloat16()  # whose products are not fused, so all count
        with FlopCounterMode(display=False) as work, Allocated() as made:
            module(*inputs)
        costs.append(torch.tensor([work.get_total_flops(), made.values]))
    assert (costs[1] / costs[0]).tolist() == pytest.approx([10, 10], abs=0.5)


def test_rotated_products_depend_on_distance_alone():
    query, key = (rotate(row.expand(30, 8)) for row in torch.randn(2, 1, 8))
    products = query @ key.T
    torch.testing.assert_close(products[7:, 7:], products[:-7, :-7])
    assert products[0].std() > 0.1


def test_sinusoids_count_in_one_or_two_dimensions():
    flat, planar = (
        add_positions(torch.zeros(1, 3, 5, 4), kind)[0, 2, 3] for kind in ("sinusoidal", "sinusoidal_2d")
    )
    assert flat.tolist() == pytest.approx(
        [math.sin(13), math.sin(0.13), math.cos(13), math.cos(0.13)], abs=1e-6
    )
    assert planar.tolist() == pytest.approx([math.sin(2), math.cos(2), math.sin(3), math.cos(3)], abs=1e-6)
