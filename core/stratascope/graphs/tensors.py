"""Where networks run, and their weights: seeded at the start, and stored as safetensors."""

import json
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from safetensors.numpy import load, save

DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")
_global_generator = threading.Lock()


@contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Layers draw their first weights from torch's global generator, and folds train in threads."""
    with _global_generator, torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        yield


def save_groups(groups: Mapping[str, Mapping[str, Any]], notes: dict[str, Any]) -> bytes:
    arrays = {
        f"{group}/{name}": np.asarray(array, order="C") for group in groups for name, array in groups[group].items()
    }
    return save(arrays | {"notes/json": np.frombuffer(json.dumps(notes).encode(), np.uint8)})


def load_groups(stored: bytes) -> tuple[dict[str, dict[str, np.ndarray]], dict[str, Any]]:
    groups: dict[str, dict[str, np.ndarray]] = {}
    for path, array in load(stored).items():
        group, name = path.split("/")
        groups.setdefault(group, {})[name] = array
    return groups, json.loads(groups.pop("notes")["json"].tobytes())


def restored[Module: torch.nn.Module](module: Module, state: Mapping[str, np.ndarray]) -> Module:
    module.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
    return module.eval()
