"""Embeddings to a UMAP and Leiden clusters.

scanpy runs in a helper process: umap-learn compiles for most of a minute on first use, and does so beside training.
"""

import multiprocessing
import os
import signal
import threading
import time
import warnings
from concurrent.futures import Future
from typing import Any

import numpy as np
from joblib.externals.loky import get_reusable_executor
from scipy.spatial import KDTree

MIN_MAPPED = 6
PLACING_NEIGHBOURS = 5
_HELPER_IDLE_SECONDS = 1800
_one_at_a_time = threading.Lock()


def leiden_and_umap(
    embedding: np.ndarray, resolution: float, seed: int, umap: bool = True
) -> tuple[np.ndarray, np.ndarray | None]:
    """For an embedding [rows, dimensions]: a cluster code for each row, and coordinates [rows, 2]."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import scanpy

        patients = scanpy.AnnData(np.ascontiguousarray(embedding, np.float32))
        neighbours = int(np.clip(len(embedding) // 4, 5, 15))
        scanpy.pp.neighbors(patients, neighbours, use_rep="X", random_state=seed)
        scanpy.tl.leiden(patients, resolution, random_state=seed, flavor="leidenalg")
        if umap:
            scanpy.tl.umap(patients, random_state=seed, init_pos="spectral" if len(embedding) > 20 else "random")
    return patients.obs["leiden"].cat.codes.to_numpy(), patients.obsm.get("X_umap")


def _end_with(parent: int) -> None:
    """In the helper, which would otherwise outlive a parent that was killed."""

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def _helper() -> Any:
    return get_reusable_executor(1, timeout=_HELPER_IDLE_SECONDS, initializer=_end_with, initargs=(os.getpid(),))


def _in_helper(embedding: np.ndarray, resolution: float, seed: int, umap: bool = True) -> Future[Any]:
    """The helper starts with Ctrl-C blocked: a terminal sends that to it too, and it would print a traceback."""
    helper, mask = _helper(), signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return helper.submit(leiden_and_umap, embedding, resolution, seed, umap)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def warm_up() -> None:
    _in_helper(np.random.default_rng(0).normal(size=(30, 4)), 1, 0)


def release() -> None:
    """End the helper, which holds 0.4 GB, whatever it is doing."""
    _helper().shutdown(kill_workers=True)


def map_patients(
    embedding: np.ndarray, score: np.ndarray | None, resolution: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Cluster names, '1' having the lowest mean score, and map coordinates."""
    cluster, xy = _in_helper(embedding, resolution, seed).result()
    if score is not None:
        cluster = np.argsort(np.argsort(np.bincount(cluster, score) / np.bincount(cluster)))[cluster]
    return (cluster + 1).astype(str), xy.astype(float)


def leiden(embedding: np.ndarray, resolution: float, seed: int) -> np.ndarray:
    if multiprocessing.current_process().daemon:  # a cluster's worker, which may start no process
        with _one_at_a_time:
            return leiden_and_umap(embedding, resolution, seed, umap=False)[0]
    return _in_helper(embedding, resolution, seed, umap=False).result()[0]


def place(
    embedding: np.ndarray, known: np.ndarray, cluster: np.ndarray, xy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """New patients take the cluster of their nearest known patients, and a place among those of that cluster."""
    distance, nearest = KDTree(known).query(embedding, PLACING_NEIGHBOURS)
    weight = 1 / (distance**2 + 1e-12)
    alike = cluster[nearest][:, :, None] == cluster[nearest][:, None, :]
    winner = (alike * weight[:, None, :]).sum(axis=2).argmax(axis=1)
    rows = np.arange(len(embedding))
    weight *= alike[rows, winner]
    return cluster[nearest[rows, winner]], (weight[..., None] * xy[nearest]).sum(axis=1) / weight.sum(axis=1)[:, None]


def map_columns(cluster: np.ndarray, xy: np.ndarray) -> dict[str, np.ndarray]:
    return {"cluster": cluster, "umap_1": xy[:, 0], "umap_2": xy[:, 1]}
