"""Learning-rate schedules, as factors on the optimizer's rate."""

import math
from typing import Literal

from pydantic import Field

from dptsep.utils.settings import Settings


class ScheduleConfig(Settings):
    name: Literal["constant", "cosine", "inverse_root", "dptnet"] = "constant"
    warmup_steps: int = Field(100, ge=1)
    cooldown: float = Field(0.0, ge=0, le=1)
    """`constant`: the last fraction of the budget, over which the rate falls in a line to zero."""
    epoch_steps: int = Field(20_000, ge=1)
    """`dptnet`: the steps in an epoch. The rate falls by 2% every second epoch."""

    def compute_factor(self, step: int, progress: float) -> float:
        """For the step with this number, counted from 1, taken when `progress` of the budget is spent."""
        warmup = min(step / self.warmup_steps, 1.0)
        match self.name:
            case "constant":
                return warmup * (min((1 - progress) / self.cooldown, 1.0) if self.cooldown else 1.0)
            case "cosine":
                return warmup * (1 + math.cos(math.pi * progress)) / 2
            case "inverse_root":
                return min(warmup, math.sqrt(self.warmup_steps / step))
            case "dptnet" if step <= self.warmup_steps:
                return warmup * (0.2 * 64**-0.5 * 4000**-0.5) / 4e-4  # The authors' ramp ends just short.
            case _:
                return 0.98 ** ((step - 1) // self.epoch_steps // 2)
