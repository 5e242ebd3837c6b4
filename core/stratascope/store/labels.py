"""A cohort's cells under new types, from a user's table or by rules, in bounded memory."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from stratascope.errors import InputError, some
from stratascope.store.cohort import Cohort
from stratascope.store.database import Database, Writer, literal
from stratascope.store.derived import CellClusters, Measurements
from stratascope.store.staging import (
    MISSING_SQL,
    Field,
    Rows,
    naming_the_file,
    number_types,
    open_rows,
    text_sql,
    without_point,
)


def _attach(writer: Writer, database: Database, name: str) -> None:
    writer.connection.execute(f"ATTACH {literal(str(database.path))} AS {name} (READ_ONLY)")


def _put_named(writer: Writer, cohort: Cohort, name: str, joins: str, max_types: int) -> list[str]:
    """Write `labels`, and return the types. `name` is SQL for a cell's new type, where `earlier` is its present one."""
    before = "cohort.cells"
    if cohort.labels:
        _attach(writer, cohort.labels, "added")
        before = "added.labels"
    names = pd.Series(cohort.cell_types, dtype="string").rename_axis("cell_type").reset_index(name="earlier")
    writer.connection.register("names", names)
    writer.connection.execute(
        f"CREATE TEMP VIEW named AS SELECT b.sample, cell, {name} AS type_name "
        f"FROM {before} b LEFT JOIN names USING (cell_type) {joins}"
    )
    types = number_types(writer, "named", max_types)
    writer.connection.execute(
        "CREATE TABLE labels AS SELECT sample, cell, coalesce(code, -1)::SMALLINT AS cell_type "
        "FROM named LEFT JOIN types USING (type_name) ORDER BY sample, cell"
    )
    writer.meta["tables"].append("labels")
    return types


@dataclass(frozen=True)
class Retyping:
    """Changes to the cell types, which apply in this order."""

    niches: Measurements | None = None  # whose niches become the types
    clusters: Mapping[int, str] = field(default_factory=dict)  # new types for the cells of `CellClusters`
    gate: tuple[str, float, str | None, str] | None = None  # a marker, its threshold, the type within, the new
    renames: Mapping[str, str] = field(default_factory=dict)


def _case(subject: str, names: Mapping[Any, str], otherwise: str) -> str:
    whens = " ".join(f"WHEN {literal(str(old))} THEN {literal(new.strip())}" for old, new in names.items())
    return f"CASE ({subject})::VARCHAR {whens} ELSE {otherwise} END" if names else otherwise


def put_retyped(writer: Writer, cohort: Cohort, changes: Retyping, max_types: int) -> list[str]:
    """Write every cell's type after the changes, and return the types."""
    name, joins = "earlier", ""
    _attach(writer, cohort, "cohort")
    if changes.niches:
        _attach(writer, changes.niches, "measured")
        name, joins = (
            _case("niche", dict(enumerate(changes.niches.niche_names)), name),
            "JOIN measured.places USING (cell) ",
        )
    if changes.clusters and (clusters := CellClusters.find(cohort, CellClusters.NAME)):
        _attach(writer, clusters, "clustered")
        name, joins = _case("cluster", changes.clusters, name), f"{joins} JOIN clustered.cell_clusters USING (cell) "
    if changes.gate:
        marker, threshold, within, new = changes.gate
        inside = f"AND earlier = {literal(within)}" if within else ""
        is_high = f"{cohort.marker_sql(marker)} >= {literal(repr(float(threshold)))}::FLOAT"
        name = f"if({is_high} {inside}, {literal(new.strip())}, {name})"
        joins += "JOIN (SELECT * EXCLUDE (sample, cell_type) FROM cohort.cells) USING (cell)"
    return _put_named(writer, cohort, _case(name, changes.renames, name), joins, max_types)


class LabelStaging:
    def __init__(self, writer: Writer, cohort: Cohort) -> None:
        self.writer, self.cohort, self.run = writer, cohort, writer.connection.execute
        _attach(writer, cohort, "cohort")
        self.run(f"ATTACH {literal(str(writer.scratch / 'staged.duckdb'))} AS scratch")
        self.run("CREATE TABLE scratch.given (patient VARCHAR, image VARCHAR, cell_id VARCHAR, label VARCHAR)")

    def add(self, rows: Rows, fields: Sequence[Field], file_name: str) -> None:
        """`fields` are the patient, the image, the cell's id and its label. Rows without a label are left out."""
        with naming_the_file(file_name):
            source, types = open_rows(self.writer, rows)
            texts = [text_sql(field, types) for field in fields]
            self.run(
                f"INSERT INTO scratch.given SELECT {', '.join(texts)} FROM {source} "
                f"WHERE lower({texts[-1]}) NOT IN ({MISSING_SQL})"
            )

    def images(self) -> pd.DataFrame:
        """Each patient and image that was given, with its number of `rows`."""
        return self.run("SELECT patient, image, count(*) AS rows FROM scratch.given GROUP BY ALL ORDER BY ALL").df()

    def write_labels(self, images: pd.DataFrame, max_types: int) -> tuple[list[str], int, int]:
        """Write every cell's type: the given one, or else the one that it had. `images` has each one's `sample`.

        Returns the types' names, and how many cells and how many of the given rows were matched.
        """
        self.writer.connection.register("images", images.astype({"patient": "string", "image": "string"}))
        self.run(
            "CREATE TABLE scratch.matched AS SELECT cell, min(c.sample) AS sample, min(c.cell_id) AS cell_id, "
            "min(label) AS label, max(label) AS other, count(*) AS rows FROM scratch.given g "
            "JOIN images i ON i.image = g.image AND i.patient IS NOT DISTINCT FROM g.patient "
            f"JOIN cohort.cells c ON c.sample = i.sample "
            f"AND {without_point('c.cell_id')} = {without_point('g.cell_id')} "
            "GROUP BY cell"
        )
        clash = "SELECT sample, cell_id, label, other FROM scratch.matched WHERE label != other ORDER BY ALL LIMIT 1"
        for sample, cell_id, *labels in self.run(clash).fetchall():
            image = self.cohort.samples.at[sample, "sample_id"]
            raise InputError(f"The cell '{cell_id}' of the image '{image}' has two labels, {some(labels)}. Keep one.")

        types = _put_named(
            self.writer, self.cohort, "coalesce(label, earlier)", "LEFT JOIN scratch.matched USING (cell)", max_types
        )
        ((cells, rows),) = self.run("SELECT count(*), coalesce(sum(rows), 0) FROM scratch.matched").fetchall()
        return types, cells, rows
