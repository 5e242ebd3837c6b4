"""A stored cohort of sections, and a stored run of an expression model. Images lie in the workspace, by hash."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from safetensors.numpy import load, save
from scipy import sparse

from stratascope.store import tables
from stratascope.store.database import Database
from stratascope.store.run import StoredRun


def pack_counts(values: sparse.csr_array, genes: pd.Index) -> bytes:
    names = np.frombuffer(json.dumps(list(genes)).encode(), np.uint8)
    return save({"data": values.data, "indices": values.indices, "indptr": values.indptr, "genes": names})


class Sections(Database):
    FOLDER = "sections"
    TABLES = tables.SECTIONS

    @property
    def name(self) -> str:
        return self.path.stem

    @property
    def sections(self) -> pd.DataFrame:
        return self.table("sections").set_index("section")

    @property
    def spots(self) -> pd.DataFrame:
        """Indexed by spot number, in order of section."""
        return self.table("spots").set_index("spot").join(self.sections[["section_id", "patient_id"]], on="section")

    @property
    def microns(self) -> pd.DataFrame:
        """Each spot's x and y in microns."""
        spots = self.spots
        return spots[["x", "y"]].mul(spots["section"].map(self.sections["microns_per_pixel"]), axis=0)

    def image(self, section: int) -> Path:
        return self.path.parents[1] / "images" / self.sections.at[section, "image"]

    def thumbnail(self, section: int) -> bytes:
        return bytes(self.query("SELECT thumbnail FROM payloads WHERE section = ?", [int(section)]).iat[0, 0])

    def counts(self, section: int) -> tuple[sparse.csr_array, pd.Index]:
        """[spots, genes] as imported; no genes for H&E alone."""
        stored = bytes(self.query("SELECT counts FROM payloads WHERE section = ?", [int(section)]).iat[0, 0])
        spots = self.sections.at[section, "spots"]
        if not stored:
            return sparse.csr_array((spots, 0), dtype=np.float32), pd.Index([], dtype=object)
        parts = load(stored)
        genes = pd.Index(json.loads(parts["genes"].tobytes()))
        return sparse.csr_array((parts["data"], parts["indices"], parts["indptr"]), (spots, len(genes))), genes


class ExpressionRun(StoredRun):
    """The file `expression/<cohort>/<id>/run.duckdb`."""

    FOLDER = "expression"
    TABLES = tables.EXPRESSION_RUN

    @property
    def cohort(self) -> Sections:
        return self._cohort_among(Sections)

    @property
    def spots(self) -> pd.DataFrame:
        return self.cohort.spots.join(self.table("spots").set_index("spot"), how="inner")

    def genes_in(self, section: int) -> list[str]:
        spots = self.cohort.spots.index[self.cohort.spots["section"] == section]
        sql = "SELECT DISTINCT gene FROM estimates WHERE spot BETWEEN ? AND ? ORDER BY gene"
        return self.query(sql, [int(spots.min()), int(spots.max())])["gene"].tolist()

    def gene(self, name: str) -> pd.DataFrame:
        return self.query("SELECT * EXCLUDE (gene) FROM estimates WHERE gene = ?", [name]).set_index("spot")

    def value_rows(self) -> Iterator[pd.DataFrame]:
        return self.stream(
            "SELECT section_id, patient_id, spot_id, x, y, gene, landmark, estimates.measured, predicted, "
            "predicted - half_width AS low_90, predicted + half_width AS high_90 FROM estimates "
            "JOIN cohort.spots USING (spot) JOIN cohort.sections USING (section) ORDER BY spot, gene",
            cohort=self.cohort.path,
        )

    def wide(self, column: str, genes: Sequence[str] | None = None) -> pd.DataFrame:
        """[spots, genes] of one column of `estimates`. Folds choose their own genes, so some values may be missing."""
        wanted = ("WHERE list_contains(?, gene)", [list(genes)]) if genes else ("", [])
        rows = self.query(f"SELECT spot, gene, {column} FROM estimates {wanted[0]}", wanted[1])
        table = rows.pivot(index="spot", columns="gene", values=column)
        return table.reindex(columns=genes) if genes else table
