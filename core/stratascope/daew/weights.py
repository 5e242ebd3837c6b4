"""A fitted expression model to safetensors bytes and back."""

from dataclasses import asdict, fields

import numpy as np
import pandas as pd

from stratascope.daew.decoder import Decoder
from stratascope.daew.kernel import Basis
from stratascope.daew.model import Model
from stratascope.daew.network import SpotNetwork
from stratascope.graphs.tensors import load_groups, restored, save_groups
from stratascope.settings import ExpressionSettings

_ARRAYS = [field.name for field in fields(Model) if field.type is np.ndarray]


def model_to_bytes(model: Model) -> bytes:
    groups = {
        "model": {name: getattr(model, name) for name in _ARRAYS},
        "basis": asdict(model.basis),
        "decoder": model.decoder.state_dict() if model.decoder else {},
        **{f"network{n}": network.state_dict() for n, network in enumerate(model.networks)},
    }
    return save_groups(groups, {"settings": asdict(model.settings), "genes": list(model.genes)})


def model_from_bytes(stored: bytes) -> Model:
    groups, notes = load_groups(stored)
    settings, genes, basis = (
        ExpressionSettings.from_json(notes["settings"]),
        pd.Index(notes["genes"]),
        Basis(**groups["basis"]),
    )
    landmarks, decoder = len(groups["model"]["error_spread"]), None
    names = sorted(group for group in groups if group.startswith("network"))
    networks = [restored(SpotNetwork(basis.axes.shape[1], landmarks, settings, 0), groups[name]) for name in names]
    if state := groups.get("decoder"):
        decoder = restored(Decoder(landmarks, len(genes) - landmarks, len(state["weights"]), 0), state)
    return Model(settings, genes, basis, networks, decoder, **groups["model"])
