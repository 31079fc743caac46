"""YAML configs and `key=value` overrides. Plain data only: no tags, and bounded size and nesting."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import yaml

from dptsep.errors import DptsepError
from dptsep.utils.files import read_text
from dptsep.utils.settings import MAX_CONFIG_BYTES

MAX_DEPTH = 16
MAX_VALUES = 100_000  # counting each use of an alias


def _check(node: yaml.Node, depth: int, budget: int) -> int:
    """Refuse a repeated key or a tree beyond the limits. Returns what is left of `budget`."""
    if depth > MAX_DEPTH or budget < 0:
        problem = f"beyond the limits of {MAX_DEPTH} levels and {MAX_VALUES:,} values"
        raise yaml.MarkedYAMLError(problem=problem, problem_mark=node.start_mark)
    children = node.value if isinstance(node, yaml.SequenceNode) else []
    if isinstance(node, yaml.MappingNode):
        children, seen = [part for pair in node.value for part in pair], set()
        for key in children[::2]:
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    problem = f"{key.value!r} is given twice"
                    raise yaml.MarkedYAMLError(problem=problem, problem_mark=key.start_mark)
                seen.add(key.value)
    for child in children:
        budget = _check(child, depth + 1, budget - 1)
    return budget


def parse_yaml(text: str, source: object, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> Any:
    try:
        reader = loader(text.expandtabs(4))
        if (root := reader.get_single_node()) is None:
            return None
        _check(root, 0, MAX_VALUES)
        return reader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        line = f":{error.problem_mark.line + 1}" if error.problem_mark else ""
        raise DptsepError(f"{source}{line}: {error.problem}") from None
    except RecursionError:
        raise DptsepError(f"{source}: nested deeper than the limit of {MAX_DEPTH} levels") from None
    except (yaml.YAMLError, ValueError, LookupError, AttributeError, OverflowError) as error:
        # PyYAML lets the last four through when a value does not fit its tag.
        raise DptsepError(f"{source}: not valid YAML: {str(error).splitlines()[0]}") from None


def read_yaml(path: Path, loader: type[yaml.SafeLoader] = yaml.SafeLoader) -> dict[str, Any]:
    values = parse_yaml(read_text(path, MAX_CONFIG_BYTES), path, loader)
    if not isinstance(values, dict):
        raise DptsepError(f"{path}: a config is a mapping of keys to values")
    return values


def _with_value(tree: Any, keys: list[str], value: Any) -> Any:
    """A copy of `tree` with one value set. Copying keeps the other uses of a YAML alias as they were."""
    if not keys:
        return value
    key, *rest = keys
    if isinstance(tree, list):
        copy = list(tree)
        copy[int(key)] = _with_value(tree[int(key)], rest, value)
        return copy
    tree = {} if tree is None else tree
    return {**tree, key: _with_value(tree.get(key), rest, value)}


def apply_overrides(values: dict[str, Any], overrides: Iterable[str]) -> dict[str, Any]:
    """Each override is `section.key=value`, with a number for a place in a list and a value in YAML."""
    for override in overrides:
        if not (match := re.fullmatch(rf"(\w+(?:\.\w+){{0,{MAX_DEPTH}}})=(.*)", override, re.DOTALL)):
            raise DptsepError(f"{override!r} is not an override of the form section.key=value")
        try:
            values = _with_value(values, match[1].split("."), parse_yaml(match[2], repr(override)))
        except (ValueError, IndexError, TypeError, AttributeError):
            raise DptsepError(f"unknown key {match[1]!r}") from None
    return values
