"""Prediction intervals, and how well they hold. Arrays are [spots, genes], with NaN where nothing was measured."""

import numpy as np
import pandas as pd

LEVELS = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
NOMINAL = 0.9
BINS = 10


def conformal_quantiles(error: np.ndarray, sigma: np.ndarray, patient: np.ndarray | None = None) -> np.ndarray:
    """For each of LEVELS, the multiple of sigma that covers that share of errors. Spots, not values, count as draws.

    Given each spot's patient, every patient weighs the same, however many spots they have.
    """
    levels, ratio = np.minimum(np.array(LEVELS) * (1 + 1 / len(error)), 1), np.abs(error) / sigma
    weight = np.ones(len(error)) if patient is None else 1 / np.bincount(patient)[patient]
    known = np.isfinite(ratio)
    return np.quantile(ratio[known], levels, method="inverted_cdf", weights=weight.repeat(known.sum(axis=1)))


def coverage(error: np.ndarray, half_width: np.ndarray) -> float:
    return float((np.abs(error) <= half_width)[np.isfinite(error)].mean())


def reliability_bins(error: np.ndarray, sigma: np.ndarray) -> pd.DataFrame:
    """Values in ten bins of sigma: the root of the mean predicted variance, and of the mean squared error."""
    known = np.isfinite(error)
    error, sigma = error[known], sigma[known]
    bins = [rows for rows in np.array_split(np.argsort(sigma, kind="stable"), BINS) if len(rows)]
    squares = [(np.mean(sigma[rows] ** 2), np.mean(error[rows] ** 2)) for rows in bins]
    return pd.DataFrame(np.sqrt(squares), columns=["predicted", "observed"])


def ence(error: np.ndarray, sigma: np.ndarray) -> float:
    """The expected normalised calibration error."""
    bins = reliability_bins(error, sigma)
    return float(((bins["observed"] - bins["predicted"]).abs() / bins["predicted"]).mean())


def risk_coverage(spot_error: np.ndarray, uncertainty: np.ndarray) -> pd.DataFrame:
    """The mean error of the most confident share of spots."""
    running = np.cumsum(spot_error[np.argsort(uncertainty, kind="stable")]) / np.arange(1, len(spot_error) + 1)
    kept = np.arange(1, 21) / 20
    return pd.DataFrame({"kept": kept, "error": running[np.ceil(kept * len(running)).astype(int) - 1]})
