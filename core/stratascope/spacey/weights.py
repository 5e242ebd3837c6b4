"""A fitted model to safetensors bytes and back. Nothing is pickled."""

import json
from dataclasses import asdict, fields

import numpy as np
import torch
from safetensors.numpy import load, save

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
        "settings": {"json": np.frombuffer(json.dumps(asdict(model.settings)).encode(), np.uint8)},
        **{f"network{n}": network.state_dict() for n, network in enumerate(model.networks)},
    }
    return save(
        {f"{group}/{name}": np.asarray(array, order="C") for group in groups for name, array in groups[group].items()}
    )


def model_from_bytes(stored: bytes) -> Model:
    groups: dict[str, dict[str, np.ndarray]] = {}
    for path, array in load(stored).items():
        group, name = path.split("/")
        groups.setdefault(group, {})[name] = array
    settings = TrainSettings.from_json(json.loads(groups["settings"]["json"].tobytes()))
    scaling, outputs = Scaling(**groups["scaling"]), groups["model"]["linear_offset"].shape[0]
    networks = []
    for group in sorted(group for group in groups if group.startswith("network")):
        network = Network(len(scaling.is_call), outputs, settings, degrees=np.ones(1), seed=0)
        network.load_state_dict({name: torch.tensor(array) for name, array in groups[group].items()})
        networks.append(network.requires_grad_(False))
    return Model(settings, scaling, Summary(**groups["summary"]), networks, **groups["model"])
