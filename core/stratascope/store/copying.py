"""A cohort's and its runs' large tables, written as Parquet with their samples and cells numbered afresh."""

from pathlib import Path

import pandas as pd

from stratascope.store.cohort import Cohort
from stratascope.store.database import Database, Writer, literal
from stratascope.store.sections import Sections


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

    def is_large(self, table: str) -> bool:
        return table in (("cells", "edges") if self.is_cells else ("spots", "estimates"))

    def copy(self, source: Database, table: str, target: Path) -> None:
        self.run(f"ATTACH {literal(str(source.path))} AS source (READ_ONLY)")
        columns = [row[0] for row in self.run(f"DESCRIBE source.{table}").fetchall()]
        replaced = {self.sample: "a.new_sample", self.cell: "a.new"}
        replaced |= {f"{self.cell}_id": "a.name || '-' || a.new"} if self.renames else {}
        join, order = f"JOIN numbers a ON a.old = t.{self.cell}", "t.gene, a.new" if table == "estimates" else "a.new"
        if table == "edges":
            replaced |= {"source": "least(a.new, b.new)", "target": "greatest(a.new, b.new)"}
            join = "JOIN numbers a ON a.old = t.source JOIN numbers b ON b.old = t.target"
            order = f"{replaced['source']}, {replaced['target']}"
        changes = ", ".join(f"{value} AS {name}" for name, value in replaced.items() if name in columns)
        self.run(
            f"COPY (SELECT t.* REPLACE ({changes}) FROM source.{table} t {join} ORDER BY {order}) "
            f"TO {literal(str(target))} (FORMAT parquet, COMPRESSION zstd); DETACH source"
        )
