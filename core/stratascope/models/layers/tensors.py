"""Where networks run, and their weights: seeded at the start, and as arrays."""

import threading
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import count, takewhile

import numpy as np
import torch

from stratascope.data.arrays import Arrays, in_group, of_group

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_global_generator = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights from torch's global generator, and folds train in threads."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def dropped(values: torch.Tensor, share: float, rng: np.random.Generator) -> torch.Tensor:
    """Dropout that leaves torch's global generator alone."""
    kept = np.frombuffer(rng.bytes(2 * values.numel()), np.uint16) >= round(share * 2**16)
    return values * torch.from_numpy(kept * np.float32(1 / (1 - share))).view(values.shape)


def restored[Module: torch.nn.Module](module: Module, state: Mapping[str, np.ndarray]) -> Module:
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    return module.eval()


def network_arrays(networks: Sequence[torch.nn.Module]) -> Arrays:
    groups = (in_group(f"network{number}", network.state_dict()) for number, network in enumerate(networks))
    return {name: array for group in groups for name, array in group.items()}


def network_states(arrays: Arrays) -> list[Arrays]:
    """The reverse of `network_arrays`: for each network, the state for `restored`."""
    return list(takewhile(bool, (of_group(f"network{number}", arrays) for number in count())))
