"""Every stored table: its columns, which of them are ids, and whether it may be shared.

No file is written with a table or a column that is missing here, and only what is here is exported or packed. A file
has only the tables and columns that apply to it.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto


class Column(Enum):
    TEXT = auto()
    NUMBER = auto()
    FLAG = auto()
    BYTES = auto()
    NUMBERS = auto()  # a list
    LABEL = auto()  # a text or a number
    CLINICAL = auto()  # the user's own column, of any type. It travels only if it is chosen
    OUTCOME = auto()  # an outcome's name. Its rows travel only if it is chosen
    FILE = auto()  # a file of this workspace, whose name does not travel
    WEIGHTS = auto()  # a model as `data/arrays.py` writes it, with its settings
    # Ids, which become pseudonyms.
    PATIENT_ID = auto()
    SAMPLE_ID = auto()
    BATCH = auto()
    CELL_ID = auto()
    # The store's own numbers, which give away the order of the imported rows and so are drawn afresh.
    SAMPLE = auto()
    CELL = auto()


class Sharing(Enum):
    ALWAYS = auto()
    WITH_REAL_IDS = auto()  # under pseudonyms it travels empty
    NEVER = auto()


TEXT, NUMBER, FLAG, BYTES, LABEL = Column.TEXT, Column.NUMBER, Column.FLAG, Column.BYTES, Column.LABEL
SAMPLE, CELL = Column.SAMPLE, Column.CELL


@dataclass(frozen=True)
class TableSpec:
    columns: Mapping[str, Column]  # by a pattern of their names; the first that fits holds
    sharing: Sharing
    export: str | None = None  # its name in `stratascope export`

    def kind_of(self, column: str) -> Column | None:
        return next((kind for name, kind in self.columns.items() if re.fullmatch(name, column, re.DOTALL)), None)

    @property
    def is_by_cell(self) -> bool:
        """Such a table is too large to read whole."""
        return CELL in self.columns.values()


type Specs = Mapping[str, TableSpec]


def _shared(columns: Mapping[str, Column], export: str | None = None) -> TableSpec:
    return TableSpec(columns, Sharing.ALWAYS, export)


_PATIENT = {"patient_id": Column.PATIENT_ID}
_METRIC = {"model|metric|note": TEXT, "value|ci_low|ci_high": NUMBER}
_METRICS = {
    "metrics": _shared(_METRIC, "metrics"),
    "differences": _shared(_METRIC | {"win_rate|mcnemar_p|cohens_d": NUMBER}, "differences"),  # the run's less each
}
_CURVES = _shared({"model": TEXT, "epoch|loss|fit": NUMBER})
_CLINICAL = {
    "patients": _shared(_PATIENT | {".*": Column.CLINICAL}, "patients"),
    "outcomes": _shared(_PATIENT | {"outcome": Column.OUTCOME, "time": NUMBER, "event": FLAG, "label": TEXT}),
}
_BASELINES = _shared(_PATIENT | {"model": TEXT, "output|score|probability": NUMBER}, "baselines")
_SPOT_SCORES = _shared({"model|metric|gene": TEXT, "section": SAMPLE, "fold|value": NUMBER})

COHORT: Specs = _CLINICAL | {
    "samples": _shared(
        _PATIENT | {"sample": SAMPLE, "sample_id": Column.SAMPLE_ID, "batch": Column.BATCH, "cells": NUMBER}
    ),
    # Marker number n is m<n>, or of a wide panel is in the lists that `store/sparse.py` describes. `cell_type` indexes
    # the cohort's types, and `cell` numbers the imported rows.
    "cells": _shared(
        {"sample": SAMPLE, "cell": CELL, "cell_id": Column.CELL_ID, r"x|y|cell_type|m\d+": NUMBER}
        | {"marker_numbers|marker_values": Column.NUMBERS},
        "cells",
    ),
    "left_out": TableSpec({"what|name|reason": TEXT}, Sharing.WITH_REAL_IDS),
}

# What is added to a cohort later. Each table is whole, and takes the place of the one before it.
ADDITION: Specs = _CLINICAL | {"labels": _shared({"sample": SAMPLE, "cell": CELL, "cell_type": NUMBER})}

RUN: Specs = {
    # With over two classes, a numbered column is of the class of that number.
    "patients": _shared(
        _PATIENT | {"fold": LABEL, "cluster": TEXT, r"(score|reference|probability|umap)(_\d+)?": NUMBER}, "predictions"
    ),
    "cells": _shared(
        {"sample": SAMPLE, "cell": CELL, "important": FLAG, r"importance|region|contribution(_\d+)?|reason_\d": NUMBER},
        "importance",
    ),
    **_METRICS,
    "embedding": _shared(_PATIENT | {r"embedding_\d+": NUMBER}, "embeddings"),
    "survival": _shared(_PATIENT | {"time|probability": NUMBER}, "survival"),
    "edges": _shared({"sample": SAMPLE, "source|target": CELL, "importance": NUMBER}, "edges"),
    "feature_masks": _shared(_PATIENT | {"feature": TEXT, "mask": NUMBER}, "feature-masks"),
    # A row joins the `measurements` that are about the same cells, under the name and value of the weightiest. Last
    # come rows with no family, for the rest of the score. `cells` has the first few rows by cell, as reason_<rank>.
    "reasons": _shared(
        _PATIENT
        | {"family|measurement": TEXT, "rank|value|typical|measurements|contribution": NUMBER, "is_share": FLAG},
        "contributions",
    ),
    "baselines": _BASELINES,
    "repeats": _shared(
        {"repeat|seed|c_index|uno_c|time_auc|integrated_brier|auroc|auprc|accuracy|f1|brier": NUMBER}, "repeats"
    ),
    # Importance and contribution are summed over a region's cells.
    "regions": _shared({"sample": SAMPLE, "region|cells|importance|contribution|left|top|right|bottom": NUMBER}),
    # The tertiles of the risk of the training patients of each patient's model.
    "cuts": _shared(_PATIENT | {"low|high": NUMBER}),
    # Marker number n has its sum in m<n> and its count in n<n>. A wide panel has them as two lists.
    "profiles": _shared(
        _PATIENT | {"important": FLAG, r"cell_type|cells|[mn]\d+": NUMBER, "sums|counts": Column.NUMBERS}
    ),
    "models": _shared({"name": TEXT, "weights": Column.WEIGHTS, "projection": BYTES}),
    # Each model's training patients' scores from nested folds.
    "calibration": _shared(_PATIENT | {"model|part": TEXT, "output|value": NUMBER}),
    "inputs": _shared(_PATIENT | {"feature": TEXT, "mean": NUMBER}),
    "curves": _CURVES,
    "blend": _shared(
        {
            "model|aggregators|scalers": TEXT,
            "measurements|means|contacts|sparse|network|width|dense|learning_rate|heads": NUMBER,
        }
    ),
    # Of an applied run: the training cohort's map, and how far each patient is from the training data.
    "backdrop": _shared({"cluster": TEXT, "umap_[12]": NUMBER}),
    "shift": _shared(_PATIENT | {"feature": TEXT, "deviations": NUMBER, "unlike": FLAG}),
}

# The files beside a run: its evaluation, its enrichment and its subgroups.
ANALYSIS: Specs = _METRICS | {
    "baselines": _BASELINES,
    "scores": _SPOT_SCORES,
    "mlp": _shared(_PATIENT | {"cluster": TEXT}),
    "removal": _shared({"removed": TEXT, "share|score_change|accuracy": NUMBER}),
    "crops": _shared(
        {"crop": TEXT, "patients|score_spearman|same_tertile|embedding_cosine|same_cluster|important_types": NUMBER}
    ),
    "batches": _shared(_METRIC | {"batch": Column.BATCH, "patients": NUMBER}),
    "refits": _shared({"accuracy": NUMBER}),
    "enrichment": _shared({"type|neighbour|cells": TEXT, "z": NUMBER}),
    "patients": _shared(_PATIENT | {"cluster": TEXT, "umap_[12]": NUMBER}),
}

# What is derived from a cohort's cells: its measurements, their map, its screens and its clusters of cells.
DERIVED: Specs = {
    # `number` stands for a measurement in the tables of values, which have no row where one is missing.
    "catalogue": _shared(
        {"family|measurement|definition|first|second|marker": TEXT, "number|niche|agreement": NUMBER, "is_share": FLAG},
        "definitions",
    ),
    "patient_values": _shared(_PATIENT | {"number|value": NUMBER}, "measurements"),
    "sample_values": _shared({"sample": SAMPLE, "number|value": NUMBER}, "sample-measurements"),
    "niches": _shared({"niche|share": NUMBER, "name|cell_type": TEXT}, "niches"),
    "places": _shared({"sample": SAMPLE, "cell": CELL, "niche|zone": NUMBER}),
    "map": _shared(_PATIENT | {"cluster": TEXT, "umap_[12]": NUMBER}),
    "screen": _shared(
        {"family|measurement|class": TEXT, "effect|ci_low|ci_high|p|q|p_adjusted|patients|finding": NUMBER}
        | {"is_picked": FLAG},
        "screen",
    ),
    "screened": _shared(_PATIENT),
    "tests": _shared({"test|note": TEXT, "p|measurements": NUMBER}, "screen-tests"),
    "cell_clusters": _shared({"sample": SAMPLE, "cell": CELL, "cluster|umap_[12]": NUMBER}),  # a sample has a place
    "cluster_profiles": _shared({"cluster|cells|level": NUMBER, "proposed|marker": TEXT}, "cell-clusters"),
}

SECTIONS: Specs = {
    "sections": _shared(
        _PATIENT
        | {"section": SAMPLE, "section_id": Column.SAMPLE_ID, "image": Column.FILE, "measured|is_raw": FLAG}
        | {"spots|outside|microns_per_pixel|width|height": NUMBER},
        "sections",
    ),
    # Positions are in the image's pixels.
    "spots": _shared(
        {"section": SAMPLE, "spot": CELL, "spot_id": Column.CELL_ID, "x|y": NUMBER, "passed": FLAG}, "spots"
    ),
    "payloads": _shared({"section": SAMPLE, "counts|thumbnail": BYTES}),
}

EXPRESSION_RUN: Specs = {
    "spots": _shared(
        {
            "spot": CELL,
            "scored|review": FLAG,
            "kind": TEXT,
            "fold|uncertainty|distance|pcc|error|domain|gate|umap_[12]": NUMBER,
        },
        "spots",
    ),
    "estimates": _shared(
        {"gene": TEXT, "spot": CELL, "landmark": FLAG, "measured|predicted|half_width": NUMBER}, "predictions"
    ),
    **_METRICS,
    "genes": _shared({"gene|role": TEXT, "moran|p": NUMBER}, "genes"),  # the final model's candidates
    "shift": _shared(
        {
            "section": SAMPLE,
            "section_id": Column.SAMPLE_ID,
            "remoteness|coverage_90": NUMBER,
            "unlike": FLAG,
            "reason": TEXT,
        },
        "shift",
    ),
    "scores": _SPOT_SCORES,
    "reliability": _shared({"predicted|observed": NUMBER}),
    "coverage": _shared({"predicted|observed": NUMBER}),
    "risk": _shared({"kept|error": NUMBER}),
    "by_kind": _shared({"edge_type": TEXT, "coverage_90|width_90|ence": NUMBER}),
    "markers": _shared({"gene|source": TEXT, "domain|z": NUMBER}),
    "gene_edges": _shared({"gene|neighbour|source": TEXT, "weight": NUMBER}),
    "layers": _shared({"pair|edge_type": TEXT, "network|layer|distance|gate": NUMBER}),
    "curves": _CURVES,
    "models": _shared({"weights": Column.WEIGHTS}),
}


def exported(specs: Specs) -> dict[str, str]:
    """The stored name of each table that can be exported, by its exported name."""
    return {spec.export: name for name, spec in specs.items() if spec.export}


def _fits(kind: Column, stored_type: str) -> bool:
    if kind in (Column.CLINICAL, LABEL):
        return True
    if kind is Column.NUMBERS:
        return stored_type.endswith("[]") and _fits(NUMBER, stored_type.removesuffix("[]"))
    if kind in (NUMBER, SAMPLE, CELL):
        return stored_type.endswith(("INT", "INTEGER", "FLOAT", "DOUBLE"))
    return stored_type == {FLAG: "BOOLEAN", BYTES: "BLOB", Column.WEIGHTS: "BLOB"}.get(kind, "VARCHAR")


def check_table(specs: Specs, name: str, types: Mapping[str, str | None]) -> None:
    """`types` has DuckDB's type of each column, or None where it holds no value."""
    if name not in specs:
        raise ValueError(f"the table '{name}' has no spec")
    for column, stored_type in types.items():
        if (kind := specs[name].kind_of(column)) is None or (stored_type and not _fits(kind, stored_type)):
            raise ValueError(f"the spec of the table '{name}' has no column '{column}' of the type {stored_type}")
