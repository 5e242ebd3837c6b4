"""Every source's cells, read whole into the store's scratch table."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from stratascope.errors import InputError
from stratascope.progress import Done
from stratascope.readers.import_report import ImportReport
from stratascope.readers.inputs import Inputs
from stratascope.readers.layout import Layout
from stratascope.readers.platforms import is_control
from stratascope.readers.sources import Source, Values, compressed
from stratascope.readers.transcripts import are_counts, normalised
from stratascope.readers.values import decimal_mark, match_column
from stratascope.store.database import Writer
from stratascope.store.sparse import as_lists
from stratascope.store.staging import Field, Fields, Staging


class _Variation:
    """Which columns of a wide table differ between cells of one image. The others are clinical, and may be outcomes."""

    def __init__(self) -> None:
        self.varying, self.filled = set[str](), set[str]()

    def add(self, images: pd.DataFrame, values: np.ndarray, names: Sequence[str]) -> None:
        unsettled = [number for number, name in enumerate(names) if name not in self.varying]
        image = (
            images.groupby(list(images), dropna=False).ngroup().to_numpy() if images.shape[1] else np.zeros(len(values))
        )
        order = np.argsort(image, kind="stable")
        own, is_same = np.nan_to_num(values[:, unsettled])[order], np.diff(image[order]) == 0
        self.filled.update(np.take(names, unsettled)[own.any(axis=0) & is_same.any()].tolist())
        self.varying.update(np.take(names, unsettled)[np.diff(own, axis=0)[is_same].any(axis=0)].tolist())

    @property
    def constant(self) -> list[str]:
        return sorted(self.filled - self.varying)


class CellReader:
    def __init__(self, writer: Writer, inputs: Inputs, report: ImportReport, *, with_markers: bool = True) -> None:
        self.inputs, self.with_markers, self.scratch = inputs, with_markers, writer.scratch
        self.report = report
        self.ways = max(1, *(len(layout.images) for layout in inputs.layouts))
        markers = len(inputs.markers[0]) if with_markers else 0
        self.staging = Staging(writer, self.ways, markers, is_wide=with_markers and inputs.is_wide)
        self.variation = _Variation()
        self.normalises: bool | None = {"yes": True, "no": False}.get(inputs.options.normalise or "")

    def read(self, done: Done = lambda share: None) -> Staging:
        inputs = self.inputs
        for number, (source, layout) in enumerate(zip(inputs.sources, inputs.layouts, strict=True)):
            markers = inputs.markers[number] if self.with_markers else {}
            if source.head.empty:
                continue
            if markers and (source.matrix or inputs.is_wide or inputs.options.normalise == "yes"):
                self._read_matrix(source, layout, list(markers.values()))
            elif inputs.is_wide and source.matrix is None:  # the store would parse every column
                fields, decimal = self._fields(source, layout, layout.roles, []), self._decimal(source, layout)
                for table, _ in source.split(layout.roles, []):
                    self.staging.add(table, fields, decimal, source.name)
            else:
                self._read_table(source, layout, list(markers.values()))
            done((number + 1) / len(inputs.sources))
        return self.staging

    def _fields(
        self,
        source: Source,
        layout: Layout,
        columns: Sequence[str],
        markers: Sequence[Field],
        lists: tuple[int, ...] = (),
    ) -> Fields:
        """`columns` are those of the rows that will be staged."""
        position = {column: number for number, column in enumerate(columns)}

        def field(*own: str | None, **more: object) -> Field:
            found = list(filter(None, own))
            return Field(" and ".join(found), tuple(position[column] for column in found), **more)  # type: ignore[arg-type]

        def ids(*own: str, **more: object) -> Field:
            known = source.head[list(own)].stack().astype(str)
            return field(*own, went_through_floats=len(known) > 0 and known.str.fullmatch(r"\d+[.,]0").all(), **more)

        clinical, names = self.inputs.clinical, source.image_names
        if clinical is not None and layout.images and match_column(layout.images[0][0], clinical):
            names = {}  # the clinical table lists the images as the cells do
        # Without an image column a file is one image, or one image a patient.
        images = [ids(*way, renames=names) for way in layout.images] or [field(constant=source.name)]
        is_numbered = layout.images and (layout.platform.numbers_images or source.numbers_images)
        return Fields(
            patient=field(layout.patient),
            folder=field(layout.slide, constant=source.name if is_numbered else source.folder),
            plane=field(layout.plane),
            samples=[*images, *images[-1:] * (self.ways - len(images))],
            batch=field(layout.batch),
            cell_id=ids(*layout.cell_id, joiner="_"),
            cell_type=field(*layout.phenotypes.values(), phenotypes=tuple(layout.phenotypes))
            if layout.phenotypes
            else field(layout.cell_type, renames=source.type_names),
            x=field(*layout.x),
            y=field(*layout.y),
            markers=markers,
            row_kind=field(layout.row_kind),
            lists=lists,
        )

    def _decimal(self, source: Source, layout: Layout) -> str:
        if not source.is_text:
            return "."
        markers = [column for column in layout.markers.values() if column in source.head]
        sample = source.head[[*layout.x, *layout.y, *markers]].stack().astype(object)
        return decimal_mark(sample, self.inputs.options.decimal, source.name)

    def _read_table(self, source: Source, layout: Layout, markers: list[str]) -> None:
        head = source.head.columns
        own = [Field(name, (head.get_loc(name),) if name else (), is_call=name in layout.calls) for name in markers]
        fields, decimal = self._fields(source, layout, list(head), own), self._decimal(source, layout)
        if source.as_it_is and decimal == "." and self.staging.add_if_clean(source.as_it_is, fields):
            return
        for rows in source.rows(self.scratch):
            self.staging.add(rows, fields, decimal, source.name)

    def _read_matrix(self, source: Source, layout: Layout, markers: list[str]) -> None:
        """A narrow panel may also have markers in the table that the matrix lies beside."""
        held = list(source.markers if source.matrix else layout.markers.values())
        number: Mapping[str, int] = {name: place for place, name in enumerate(held)}
        in_table = [name for name in markers if name and name not in number]
        if self.inputs.is_wide and (in_table or "" in markers):
            raise InputError(f"The {len(markers):,} markers are not all in the matrix of '{source.name}'.")
        columns, chosen = [*layout.roles, *in_table], [name for name in markers if name in number]
        position = {name: place for place, name in enumerate([*columns, *chosen])}
        if self.inputs.is_wide:
            fields = self._fields(source, layout, columns, [], (len(columns), len(columns) + 1))
        else:
            own = [Field(name, (position[name],) if name else (), is_call=name in layout.calls) for name in markers]
            fields = self._fields(source, layout, columns, own)
        wanted = set(chosen)
        genes = [place for place, name in enumerate(held) if name in wanted or not is_control(name)]
        among_genes = np.searchsorted(genes, [number[name] for name in chosen])
        decimal = self._decimal(source, layout)
        owners = sorted({n for own in (fields.patient, fields.folder, *fields.samples) for n in own.positions})
        for table, raw in source.matrix.pieces(columns, self.report) if source.matrix else source.split(columns, held):
            if source.matrix is None:
                self.variation.add(table.select(owners).to_pandas(ignore_metadata=True), np.asarray(raw), held)
            values = _columns(self._scaled(source, _columns(raw, genes)), among_genes)
            if self.inputs.is_wide:
                added = as_lists(compressed(values))
            else:
                added = list(np.asarray(values.toarray() if sparse.issparse(values) else values, np.float32).T)  # type: ignore[union-attr]
            arrays = [*table.columns, *added]
            self.staging.add(pa.table(arrays, [f"c{n}" for n in range(len(arrays))]), fields, decimal, source.name)

    def _scaled(self, source: Source, values: Values) -> Values:
        """Counts are normalised. The first cells decide, and all the others must agree."""
        may_be_counts = self.inputs.is_wide or (source.matrix is not None and source.matrix.is_transcripts)
        if self.normalises is False or not (may_be_counts or self.normalises):
            return values
        values = compressed(values)
        if self.normalises is None and values.nnz:
            self.normalises = are_counts(values)
        if self.normalises and not are_counts(values):
            raise InputError(
                f"'{source.name}' has values that are not counts, which cannot be normalised as counts are. "
                "Import it with --normalise no."
            )
        return normalised(values) if self.normalises else values


def _columns(values: Values, numbers: Sequence[int] | np.ndarray) -> Values:
    return values if np.array_equal(numbers, np.arange(values.shape[1])) else values[:, numbers]
