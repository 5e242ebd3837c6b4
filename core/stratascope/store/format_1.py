"""Files of format 1, migrated as they are read.

Nothing is ever written, so a kill can spoil nothing, and a workspace that cannot be written opens like any other.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from stratascope.data.arrays import from_bytes, in_group, of_group, to_bytes
from stratascope.data.cautions import Caution, Code

type Read = Callable[[str], pd.DataFrame]  # a table as it is stored

# Format 1 kept its warnings as sentences.
_CODES = {
    "may restate": Code.RESTATES_OUTCOME,
    "This cohort is unlike": Code.SHIFTED_COHORT,
    "never saw": Code.UNKNOWN_TYPES,
    "LEAKING": Code.LEAKING,
    "too coarse": Code.COARSE_IMAGES,
    "training tissue": Code.UNLIKE_APPEARANCE,
    "training data": Code.UNUSUAL_PATIENTS,
}
_SPACEY_PARTS = ("means", "contacts", "sparse", "network")
_AS_SPACEY_WAS = {"without_types": True, "without_measurements": True, "pretraining": 0}


def migrated_meta(meta: dict[str, Any]) -> dict[str, Any]:
    warnings = []
    for text in meta.get("warnings", []):
        code = next((code for words, code in _CODES.items() if words in text), Code.COUNTED_TWICE)
        warnings.append(Caution(code, {"text": text}).to_json())
    is_trained_spacey = meta.get("model") == "spacey" and "models" in meta["tables"]
    if meta.get("model") == "spacey" and "settings" in meta:
        meta = meta | {"settings": meta["settings"] | _AS_SPACEY_WAS}
    return meta | {"warnings": warnings, "tables": meta["tables"] + (["calibration"] if is_trained_spacey else [])}


def _calibration(read: Read) -> pd.DataFrame:
    """Each model kept its own inner scores of its training patients, in their order."""
    folds, tables = read("patients").set_index("patient_id")["fold"].dropna(), []
    for number, (name, weights) in enumerate(read("models")[["name", "weights"]].to_numpy(), 1):
        arrays = of_group("model", from_bytes(weights)[0])
        parts, ids = arrays["unseen_parts"], folds.index[folds != number]
        scores = {"score": parts @ arrays["part_weight"]} | dict(
            zip(_SPACEY_PARTS, np.moveaxis(parts, 2, 0), strict=True)
        )
        for part, values in scores.items():
            rows = pd.DataFrame(values, ids).melt(ignore_index=False, var_name="output").reset_index()
            tables.append(rows.astype({"output": int}).assign(model=name, part=part))
    return pd.concat(tables, ignore_index=True)


def _weights(stored: bytes) -> bytes:
    arrays, notes = from_bytes(stored)
    if arrays.pop("model/unseen_parts", None) is not None:
        return to_bytes(arrays | {"model/network_fit": np.array(np.nan)}, {"settings": notes})
    harness = {name: arrays.pop(f"model/{name}") for name in ("quantiles", "limits")}
    harness |= {name: arrays[f"model/{name}"] for name in ("gene_mean", "gene_spread")}
    harness["gene_scale"] = np.ones(len(notes["genes"]), np.float32)
    return to_bytes(arrays | in_group("harness", harness), notes | {"landmarks": len(arrays["model/error_spread"])})


def migrated_table(name: str, read: Read) -> pd.DataFrame:
    if name == "calibration":
        return _calibration(read)
    table = read(name)
    if name == "backdrop":  # it was in the order of the training patients
        return table.sort_values(["umap_1", "umap_2"], ignore_index=True)
    if name == "models":
        return table.assign(weights=table["weights"].map(_weights))
    return table.drop(columns="fingerprint", errors="ignore") if name == "samples" else table
