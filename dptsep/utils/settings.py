"""The base of every config section, and checking raw values against one."""

from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError

from dptsep.errors import DptsepError

MAX_CONFIG_BYTES = 2**18


class Settings(BaseModel):
    """Typed and immutable; an unknown key is refused."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)


def parse_settings[S: Settings](kind: type[S], values: Any, source: object) -> S:
    """Check `values`. The error names `source` and the first key at fault."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")
        key = ".".join(str(part) for part in fault["loc"])
        if fault["type"] == "extra_forbidden":
            raise DptsepError(f"{source}: unknown key {key!r}") from None
        reason = fault["msg"].removeprefix("Value error, ")
        raise DptsepError(f"{source}: {key}: {reason}" if key else f"{source}: {reason}") from None
