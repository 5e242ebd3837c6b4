"""The schedule that every network for expression trains by, so that they compare fairly."""

from collections.abc import Callable, Iterable
from copy import deepcopy

import numpy as np
import torch
from torch import Tensor, nn

WEIGHT_DECAY = 1e-4
WARM_UP = 10


def descend(
    module: nn.Module,
    parameters: Iterable[Tensor],
    loss: Callable[[], Tensor],
    held_out_loss: Callable[[], Tensor],
    *,
    rate: float,
    steps: int,
    patience: int,
    check_every: int = 2,
) -> list[tuple[int, float, float]]:
    """AdamW with a warm-up and a cosine. Leaves the module where the held-out loss was least, and gives the curve."""
    optimiser = torch.optim.AdamW(
        [p for p in parameters if p.requires_grad], rate, weight_decay=WEIGHT_DECAY, fused=True
    )
    curve, best, best_step, training_loss = [], np.inf, 0, np.nan
    for step in range(steps + 1):
        if step % check_every == 0 or step == steps:
            with torch.no_grad():
                module.eval()
                curve.append((step, training_loss, float(held_out_loss())))
            if not step or curve[-1][2] < best:
                best, best_step, state = curve[-1][2], step, deepcopy(module.state_dict())
            if step == steps or step - best_step >= patience:
                break
        optimiser.param_groups[0]["lr"] = (
            rate * min(1, (step + 1) / min(WARM_UP, steps / 5)) * (1 + np.cos(np.pi * step / steps)) / 2
        )
        module.train()
        optimiser.zero_grad()
        (value := loss()).backward()
        optimiser.step()
        training_loss = value.item()
    module.load_state_dict(state)
    return curve
