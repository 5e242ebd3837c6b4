"""A fitted model to safetensors bytes and back."""

from dataclasses import asdict, fields

import numpy as np

from stratascope.graphs.tensors import load_groups, restored, save_groups
from stratascope.settings import TrainSettings
from stratascope.spacey.linear import Summary
from stratascope.spacey.model import Model
from stratascope.spacey.network import Network
from stratascope.spacey.scaling import Scaling

_ARRAYS = [field.name for field in fields(Model) if field.type is np.ndarray]


def model_to_bytes(model: Model) -> bytes:
    groups = {
        "model": {name: getattr(model, name) for name in _ARRAYS},
        "scaling": asdict(model.scaling),
        "summary": asdict(model.summary),
        **{f"network{n}": network.state_dict() for n, network in enumerate(model.networks)},
    }
    return save_groups(groups, asdict(model.settings))


def model_from_bytes(stored: bytes) -> Model:
    groups, notes = load_groups(stored)
    settings, scaling = TrainSettings.from_json(notes), Scaling(**groups["scaling"])
    sizes = len(scaling.is_call), len(groups["model"]["linear_offset"])
    networks = [
        restored(Network(*sizes, settings, degrees=np.ones(1), seed=0), groups[name]).requires_grad_(False)
        for name in sorted(group for group in groups if group.startswith("network"))
    ]
    return Model(settings, scaling, Summary(**groups["summary"]), networks, **groups["model"])
