"""Parts chosen by name: ours, or those that an installed package registers by entry point."""

from collections.abc import Mapping
from typing import Any

from pydantic import BeforeValidator

from dptsep.utils.settings import Settings


def find_component[T](group: str, name: object, ours: Mapping[str, T]) -> T:
    """Our own names come first, so no package can change what a stored model is."""
    if isinstance(name, str) and name in ours:
        return ours[name]
    from importlib.metadata import entry_points

    theirs = {point.name: point for point in entry_points(group=group)}
    if not isinstance(name, str) or name not in theirs:
        names = ", ".join(sorted({*ours, *theirs}))
        raise ValueError(f"{name!r:.40} is not one of {names}; if a package adds it, install that")
    try:
        return theirs[name].load()
    except (ImportError, AttributeError) as error:
        raise ValueError(f"{name!r} is registered, but does not load: {error}") from None


def by_name(group: str, ours: Mapping[str, type[Settings]]) -> BeforeValidator:
    """Annotates a field whose settings are those of the part that their `name` key names."""

    def choose(values: Any) -> Any:
        if isinstance(values, dict):
            return find_component(group, values.get("name"), ours).model_validate(values)
        return values

    return BeforeValidator(choose)
