"""A cohort's and its runs' large tables, written as Parquet with their samples and cells numbered afresh."""

from pathlib import Path

import pandas as pd

from stratascope.store.cohort import Cohort
from stratascope.store.database import Database, Writer, literal
from stratascope.store.sections import Sections
from stratascope.store.tables import Column


class Renumbering:
    """Numbers give away the order of the imported rows, and so who is who. Spots keep their order within a section."""

    def __init__(self, writer: Writer, cohort: Cohort | Sections, samples: pd.DataFrame, salt: int | None) -> None:
        """`samples` has old, new and name. With no salt, cells keep their ids and their order."""
        self.run, self.is_cells, self.renames = writer.connection.execute, isinstance(cohort, Cohort), salt is not None
        self.sample, self.cell = ("sample", "cell") if self.is_cells else ("section", "spot")
        order = f"hash({self.cell}, {salt})" if self.is_cells and self.renames else self.cell
        writer.put("samples", samples)
        self.run(f"ATTACH {literal(str(cohort.path))} AS source (READ_ONLY)")
        self.run(
            f"CREATE TABLE numbers AS SELECT {self.cell} AS old, new AS new_sample, name, "
            f"(row_number() OVER (ORDER BY new, {order}, {self.cell}) - 1)::INTEGER AS new "
            f"FROM source.{self.cell}s JOIN samples ON samples.old = {self.sample}; DETACH source"
        )

    def copy(self, source: Database, table: str, target: Path) -> None:
        """A table with a row a cell or an edge: the columns that its spec has, with new numbers and ids."""
        self.run(f"ATTACH {literal(str(source.path))} AS source (READ_ONLY)")
        columns = [row[0] for row in self.run(f"DESCRIBE source.{table}").fetchall()]
        kinds = {name: kind for name in columns if (kind := source.TABLES[table].kind_of(name))}
        values = {Column.SAMPLE: "a.new_sample", Column.CELL: "a.new"}
        values |= {Column.CELL_ID: "a.name || '-' || a.new"} if self.renames else {}
        selected = {name: values.get(kind, f't."{name}"') for name, kind in kinds.items()}
        first, *other = (name for name, kind in kinds.items() if kind is Column.CELL)
        join, order = f"JOIN numbers a ON a.old = t.{first}", "t.gene, a.new" if "gene" in kinds else "a.new"
        if other:  # an edge, whose ends are stored lower first
            selected |= {first: "least(a.new, b.new)", other[0]: "greatest(a.new, b.new)"}
            join, order = f"{join} JOIN numbers b ON b.old = t.{other[0]}", f"{selected[first]}, {selected[other[0]]}"
        listed = ", ".join(f'{value} AS "{name}"' for name, value in selected.items())
        self.run(
            f"COPY (SELECT {listed} FROM source.{table} t {join} ORDER BY {order}) "
            f"TO {literal(str(target))} (FORMAT parquet, COMPRESSION zstd); DETACH source"
        )
