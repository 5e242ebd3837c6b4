"""Small simulated sections: stained images, with counts that follow what they show."""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from scipy.ndimage import gaussian_filter, maximum_filter, uniform_filter, zoom

_MICRONS_A_PIXEL = 2.0
_SPOT_PIXELS = 50
_BACKGROUNDS = np.array([[205, 140, 200], [240, 175, 205], [225, 185, 220]])  # tumour, stroma, immune
_NUCLEUS = np.array([70, 40, 130])
_NUCLEI = ((0.02, 4), (0.003, 2), (0.07, 2))  # each tissue's density, and width in pixels
_TISSUES = ("TUM", "STR", "IMM")
_GENES_A_TISSUE = 15


def _section(side: int, tumour_bias: float, rng: np.random.Generator) -> tuple[np.ndarray, pd.DataFrame, pd.DataFrame]:
    fields = gaussian_filter(rng.normal(size=(3, 2 * side, 2 * side)), (0, 2.5, 2.5))
    fields = fields / fields.std() + np.array([tumour_bias, 0, -0.5])[:, None, None]
    tissue = zoom(fields, (1, _SPOT_PIXELS / 2, _SPOT_PIXELS / 2), order=1).argmax(axis=0)
    image = _BACKGROUNDS[tissue].astype(float)
    for kind, (density, width) in enumerate(_NUCLEI):
        image[maximum_filter((tissue == kind) & (rng.random(tissue.shape) < density), width)] = _NUCLEUS
    image = gaussian_filter(image, (0.6, 0.6, 0)) + rng.normal(0, 2, 3)

    column, row = (axis.ravel() for axis in np.meshgrid(np.arange(side), np.arange(side)))
    x, y = ((axis + 0.5) * _SPOT_PIXELS for axis in (column, row))
    shares = np.stack(
        [uniform_filter((tissue == kind) * 1.0, _SPOT_PIXELS)[y.astype(int), x.astype(int)] for kind in range(3)],
        axis=1,
    )
    strengths = np.geomspace(30, 4, _GENES_A_TISSUE)
    rates = np.c_[2 + np.kron(shares.clip(0), strengths), np.full((len(x), _GENES_A_TISSUE), 12)]
    genes = [f"{name}{n + 1}" for name in (*_TISSUES, "FLAT") for n in range(_GENES_A_TISSUE)]
    counts = pd.DataFrame(
        rng.poisson(rates * rng.uniform(0.7, 1.3, (len(x), 1))),
        [f"{c}x{r}" for c, r in zip(column, row, strict=True)],
        genes,
    )
    return (
        image.clip(0, 255).astype(np.uint8),
        pd.DataFrame({"x": column, "y": row, "pixel_x": x, "pixel_y": y}),
        counts,
    )


def simulate_sections(
    folder: Path, *, measured: int = 3, unmeasured: int = 1, side: int = 12, seed: int = 0
) -> tuple[Path, pd.DataFrame]:
    """Write the files, a section a patient. Returns their sheet, and a clinical table in which more tumour is worse."""
    rng, rows = np.random.default_rng(seed), []
    folder.mkdir(parents=True, exist_ok=True)
    risk = []
    for number, own_bias in enumerate(rng.uniform(-1, 1, measured + unmeasured)):
        name, (image, spots, counts) = f"S{seed}-{number + 1:02}", _section(side, own_bias, rng)
        risk.append(counts["TUM1"].mean() / 4 - 3)
        Image.fromarray(image).save(folder / f"{name}.jpg", quality=90)
        rows.append({"section": name, "patient": name, "image": f"{name}.jpg", "microns_per_pixel": _MICRONS_A_PIXEL})
        if number < measured:
            spots.to_csv(folder / f"{name}-spots.tsv", sep="\t", index=False)
            counts.to_csv(folder / f"{name}-counts.tsv", sep="\t")
            rows[-1] |= {"counts": f"{name}-counts.tsv", "spots": f"{name}-spots.tsv"}
    (sheet := pd.DataFrame(rows)).to_csv(folder / "sheet.csv", index=False)
    death = 40 * rng.exponential(np.exp(-np.array(risk)))
    return folder / "sheet.csv", pd.DataFrame(
        {"patient_id": sheet["patient"], "months": np.minimum(death, 90).round(1), "died": (death < 90) * 1}
    )
