"""Cell types from a user's table, joined to a cohort's cells in bounded memory."""

from collections.abc import Sequence

import pandas as pd

from stratascope.errors import InputError, some
from stratascope.store.cohort import Cohort
from stratascope.store.database import Writer, literal
from stratascope.store.staging import MISSING_SQL, Field, Rows, naming_the_file, number_types, open_rows, text_sql


def _whole(column: str) -> str:
    """An id that went through a column of floats ends in '.0'."""
    return f"regexp_replace({column}, '[.,]0$', '')"


class LabelStaging:
    def __init__(self, writer: Writer, cohort: Cohort) -> None:
        self.writer, self.cohort, self.run = writer, cohort, writer.connection.execute
        self.run(f"ATTACH {literal(str(cohort.path))} AS cohort (READ_ONLY)")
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
            f"JOIN cohort.cells c ON c.sample = i.sample AND {_whole('c.cell_id')} = {_whole('g.cell_id')} "
            "GROUP BY cell"
        )
        clash = "SELECT sample, cell_id, label, other FROM scratch.matched WHERE label != other ORDER BY ALL LIMIT 1"
        for sample, cell_id, *labels in self.run(clash).fetchall():
            image = self.cohort.samples.at[sample, "sample_id"]
            raise InputError(f"The cell '{cell_id}' of the image '{image}' has two labels, {some(labels)}. Keep one.")

        before = "cohort.cells"
        if self.cohort.labels:
            self.run(f"ATTACH {literal(str(self.cohort.labels.path))} AS added (READ_ONLY)")
            before = "added.labels"
        names = pd.Series(self.cohort.cell_types, dtype="string").rename_axis("cell_type").reset_index(name="earlier")
        self.writer.connection.register("names", names)
        self.run(
            "CREATE TEMP VIEW named AS SELECT b.sample, cell, coalesce(label, earlier) AS type_name "
            f"FROM {before} b LEFT JOIN scratch.matched USING (cell) LEFT JOIN names USING (cell_type)"
        )
        types = number_types(self.writer, "named", max_types)
        self.run(
            "CREATE TABLE labels AS SELECT sample, cell, coalesce(code, -1)::SMALLINT AS cell_type "
            "FROM named LEFT JOIN types USING (type_name) ORDER BY sample, cell"
        )
        self.writer.meta["tables"].append("labels")
        ((cells, rows),) = self.run("SELECT count(*), coalesce(sum(rows), 0) FROM scratch.matched").fetchall()
        return types, cells, rows
