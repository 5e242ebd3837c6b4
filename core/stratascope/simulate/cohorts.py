"""Cohorts whose outcome depends on a planted arrangement of cells.

In the contact kinds a patient's numbers of cells of each type are drawn without regard to risk. Risk only decides
where the planted cells sit, so patient means say nothing.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

KINDS = ("contact", "rare-marker", "cell-types", "two-contacts", "three-way", "composition", "null", "rare-state")
_MARKER_OF_TYPE = {"Tumour": "PanCK", "Stroma": "SMA", "T cell": "CD8", "Macrophage": "CD68", "B cell": "CD20"}
_TUMOUR, _STROMA, _T_CELL, _MACROPHAGE, _B_CELL = range(5)
_CELL_SPACING = 12.0


@dataclass(frozen=True)
class Simulated:
    cells: pd.DataFrame
    clinical: pd.DataFrame
    risk: np.ndarray  # each patient's true log hazard
    planted: np.ndarray  # for each cell: 1 harmful, -1 protective, 0 neither


def _scatter(count: int, rng: np.random.Generator) -> np.ndarray:
    """Positions in a disc, packed about as evenly as cells are."""
    turn = np.arange(count) * np.pi * (3 - np.sqrt(5))
    radius = _CELL_SPACING * np.sqrt((np.arange(count) + 0.5) / np.pi)
    xy = np.c_[radius * np.cos(turn), radius * np.sin(turn)] + rng.normal(0, _CELL_SPACING / 4, (count, 2))
    return xy - xy.min(axis=0)


def _nests(xy: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """True for the share of cells that lie in smooth blobs."""
    waves = rng.normal(0, 1 / (4 * _CELL_SPACING), (2, 12))
    field = np.cos(xy @ waves + rng.uniform(0, 2 * np.pi, 12)).sum(axis=1)
    return field > np.quantile(field, 1 - share)


def _pick(allowed: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return rng.permutation(np.flatnonzero(allowed))[:count]


def _arrange(kind: str, xy: np.ndarray, drivers: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Cell types and planted signs. `drivers` are two shares from 0 to 1 that set the risk."""
    count = len(xy)
    in_tumour = _nests(xy, rng.uniform(0.4, 0.55), rng)
    types, planted = np.where(in_tumour, _TUMOUR, _STROMA), np.zeros(count, int)
    neighbours = KDTree(xy).query(xy, 7)[1][:, 1:]

    def plant(cell_type: int, share: float, harmful_share: float, harmful: np.ndarray, protective: np.ndarray) -> None:
        total = round(count * share * rng.uniform(0.85, 1.15))
        free = types <= _STROMA
        bad = _pick(harmful & free, round(total * harmful_share), rng)
        good = _pick(protective & free, total - len(bad), rng)
        _replace_evenly(types, np.r_[bad, good], cell_type, in_tumour[neighbours].mean(axis=1), rng)
        planted[bad], planted[good] = 1, -1

    if kind == "three-way":
        near_b = _nests(xy, 0.5, rng)
        types[_pick(near_b, count // 6, rng)] = _B_CELL
        plant(_T_CELL, 0.08, drivers[0], in_tumour == near_b, in_tumour != near_b)
    elif kind == "composition":
        chosen = _pick(np.ones(count, bool), round(count * (0.02 + 0.12 * drivers[0])), rng)
        types[chosen], planted[chosen] = _T_CELL, 1
    elif kind == "rare-state":  # the cells keep their types, and only one marker tells them from the rest
        types[_pick(np.ones(count, bool), count // 10, rng)] = _T_CELL
        harmful = _pick(types == _TUMOUR, round(0.02 * count * drivers[0]), rng)
        planted[harmful], planted[_pick(types == _STROMA, round(0.02 * count) - len(harmful), rng)] = 1, -1
    else:
        plant(_T_CELL, 0.03 if kind == "rare-marker" else 0.1, drivers[0], ~in_tumour, in_tumour)
    if kind == "two-contacts":
        plant(_MACROPHAGE, 0.08, drivers[1], in_tumour, ~in_tumour)
    else:
        types[_pick(types <= _STROMA, round(count * rng.uniform(0.04, 0.1)), rng)] = _MACROPHAGE
    return types, planted


def _replace_evenly(
    types: np.ndarray, sites: np.ndarray, cell_type: int, tumour_nearby: np.ndarray, rng: np.random.Generator
) -> None:
    """Put a cell type at the sites, then move nest borders until tumour and stroma have lost equal numbers."""
    surplus = int((types[sites] == _TUMOUR).sum()) - len(sites) // 2
    types[sites] = cell_type
    giver, taker = (_STROMA, _TUMOUR) if surplus > 0 else (_TUMOUR, _STROMA)
    candidates = rng.permutation(np.flatnonzero(types == giver))
    on_border_first = np.argsort(-np.sign(surplus) * tumour_nearby[candidates], kind="stable")
    types[candidates[on_border_first[: abs(surplus)]]] = taker


def intensities(high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Skewed, noisy values for [cells, markers], brighter where `high`, with each image stained a little apart."""
    staining = rng.normal(0, 0.08, high.shape[1])
    return np.exp(1.8 * high + staining + rng.normal(0, 0.45, high.shape)).astype(np.float32)


def _cell_table(
    patient_id: str, xy: np.ndarray, type_names: np.ndarray, markers: dict[str, np.ndarray]
) -> pd.DataFrame:
    ids = {"sample_id": f"{patient_id}-1", "patient_id": patient_id, "cell_id": np.arange(1, len(xy) + 1)}
    return pd.DataFrame({**ids, "x": xy[:, 0].round(2), "y": xy[:, 1].round(2), "cell_type": type_names, **markers})


def simulate_cohort(
    kind: str = "contact", *, patients: int = 250, cells: int = 800, seed: int = 0, effect: float = 1.2
) -> Simulated:
    """`effect` is the log hazard ratio for one standard deviation of the planted signal."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    drivers = rng.uniform(0.05, 0.95, (patients, 2))
    signal = drivers.sum(axis=1) if kind == "two-contacts" else drivers[:, 0]
    risk = (signal - signal.mean()) / signal.std() * (0 if kind == "null" else effect)
    names = [*_MARKER_OF_TYPE.values(), *(f"Noise{n + 1}" for n in range(25 if "rare" in kind else 5))]
    names += ["State"] * (kind == "rare-state")
    ids = [f"P{number + 1:03}" for number in range(patients)]
    tables, planted = [], []
    for patient_id, driver in zip(ids, drivers, strict=True):
        xy = _scatter(round(cells * rng.uniform(0.85, 1.15)), rng)
        types, signs = _arrange(kind, xy, driver, rng)
        high = types[:, None] == np.arange(len(names))
        if kind == "rare-state":
            high[:, -1] = signs != 0
        values = intensities(high, rng)
        markers = {} if kind == "cell-types" else dict(zip(names, values.T, strict=True))
        tables.append(_cell_table(patient_id, xy, np.array(list(_MARKER_OF_TYPE))[types], markers))
        planted.append(signs)

    age, stage = rng.normal(62, 10, patients).round(), rng.integers(1, 4, patients)
    death = 50 * rng.exponential(np.exp(-risk)) ** 0.8
    last_seen = rng.uniform(30, 120, patients)
    clinical = pd.DataFrame(
        {
            "patient_id": ids,
            "months": np.minimum(death, last_seen).round(1),
            "died": (death <= last_seen).astype(int),
            "response": np.where(2 * risk + rng.logistic(size=patients) > 0, "Progressed", "Controlled"),
            "age": age,
            "stage": np.array(["I", "II", "III"])[stage - 1],
        }
    )
    return Simulated(pd.concat(tables, ignore_index=True), clinical, risk, np.concatenate(planted))


def simulate_infiltration(*, patients: int = 300, cells: int = 500, seed: int = 0) -> Simulated:
    """The SpaCEy paper's toy task: as many CD8 cells in every sample, mostly in the tumour or mostly in the stroma.

    `planted` is 1 for CD8 cells in the tumour and -1 for those in the stroma.
    """
    rng = np.random.default_rng(seed)
    positive = rng.permutation(patients) % 2 == 1
    ids = [f"P{number + 1:03}" for number in range(patients)]
    names = ["Tumour", "Stromal", "CD8", "Activation", "Proliferation", "SMA", "Noise"]
    tables, planted = [], []
    for patient_id, infiltrated in zip(ids, positive, strict=True):
        xy = _scatter(round(cells * rng.uniform(0.7, 1.3)), rng)
        distance = np.linalg.norm(xy - xy.mean(axis=0) - rng.normal(0, 15, 2), axis=1)
        in_tumour = distance < np.quantile(distance, rng.uniform(0.35, 0.5))
        types, total = np.where(in_tumour, _TUMOUR, _STROMA), round(len(xy) * 0.1)
        inside = _pick(in_tumour, round(total * (0.8 if infiltrated else 0.2)), rng)
        sites = np.r_[inside, _pick(~in_tumour, total - len(inside), rng)]
        _replace_evenly(types, sites, _T_CELL, -distance, rng)
        types[_pick(types <= _STROMA, len(xy) // 15, rng)] = _MACROPHAGE
        tumour, stroma, t_cell, macrophage = (types == code for code in range(4))
        dividing, nothing = tumour & (rng.random(len(xy)) < 0.3), np.zeros(len(xy), bool)
        values = intensities(np.c_[tumour, stroma, t_cell, t_cell | macrophage, dividing, stroma, nothing], rng)
        markers = dict(zip(names, values.T, strict=True))
        tables.append(_cell_table(patient_id, xy, np.array(list(_MARKER_OF_TYPE))[types], markers))
        planted.append(t_cell * np.where(in_tumour, 1, -1))
    clinical = pd.DataFrame({"patient_id": ids, "label": np.where(positive, "positive", "negative")})
    return Simulated(pd.concat(tables, ignore_index=True), clinical, positive * 1.0, np.concatenate(planted))
