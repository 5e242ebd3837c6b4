"""Named arrays with a note, as safetensors bytes. Nothing is pickled."""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np
from safetensors.numpy import load, save

type Arrays = dict[str, np.ndarray]

_NOTES = "notes/json"


def in_group(group: str, arrays: Mapping[str, Any]) -> Arrays:
    """Under the names `<group>/<name>`."""
    return {f"{group}/{name}": np.asarray(array, order="C") for name, array in arrays.items()}


def of_group(group: str, arrays: Arrays) -> Arrays:
    """The reverse of `in_group`."""
    return {name.removeprefix(f"{group}/"): array for name, array in arrays.items() if name.startswith(f"{group}/")}


def to_bytes(arrays: Arrays, notes: dict[str, Any]) -> bytes:
    return save(arrays | {_NOTES: np.frombuffer(json.dumps(notes).encode(), np.uint8)})


def from_bytes(stored: bytes) -> tuple[Arrays, dict[str, Any]]:
    arrays = load(bytes(stored))
    return arrays, json.loads(arrays.pop(_NOTES).tobytes())
