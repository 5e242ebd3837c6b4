"""What a user can say about the files they import. Whatever is left unsaid is guessed, or asked."""

from collections.abc import Sequence
from dataclasses import dataclass

from stratascope.settings import Settings, setting

DAYS_IN = {"days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}


@dataclass(frozen=True, kw_only=True)
class ImportOptions:
    """An empty name for a column says that none has that role."""

    sample: str | None = None
    patient: str | None = None
    clinical_id: str | None = None  # the clinical table's patient column, where it differs from the cells'
    x: str | None = None
    y: str | None = None
    cell_type: str | None = None
    batch: str | None = None
    microns_per_unit: float | None = None  # of the positions
    markers: Sequence[str] | None = None
    ignore: Sequence[str] = ()
    normalise: str | None = None  # "yes" or "no"; by default counts of transcripts are
    planes: str | None = None  # "separate" or "flatten"
    leave_out: Sequence[str] = ()  # patients
    known_outcomes: bool = True  # where none is named, take those that GDC or TCGA defines
    survival: Sequence[Sequence[str]] = ()  # name, time column (or two, as "A,B"), event column
    survival_dates: Sequence[Sequence[str]] = ()  # name, start column, end column, event column
    event_values: Sequence[str] = ()  # VALUE, or COLUMN=VALUE
    censored_values: Sequence[str] = ()  # the same; needed only for words that are in doubt
    time_unit: str | None = None
    labels: Sequence[str] = ()
    positive: Sequence[str] = ()
    covariates: Sequence[str] = ()
    encoding: str | None = None
    decimal: str | None = None  # "point" or "comma"
    date_order: str | None = None  # "day-first" or "month-first"
    conflicts: str | None = None  # "leave-out" or "first"
    negative_times: str | None = None  # "leave-out"
    copies: str | None = None  # "leave-out" or "first"
    sheet: str | None = None
    table: str | None = None  # of a SpatialData store
    layer: str | None = None  # of an AnnData

    @property
    def names_outcomes(self) -> bool:
        """Or covariates."""
        return bool(self.survival or self.survival_dates or self.labels or self.covariates)


@dataclass(frozen=True, kw_only=True)
class SectionOptions(Settings):
    microns_per_pixel: float | None = setting(None, "for images that do not say", within=(0.001, 1000))
    spacing: float = setting(100, "in microns, of the grid over H&E alone and of pooled bins", within=(10, 100_000))
    most_mitochondrial: float = setting(0.2, "the share of a spot's counts", within=(0, 1))
    channels: tuple[str, ...] | None = setting(None, "of a stack, by name or number: red, green and blue", longest=3)
    within: Sequence[str] | None = None  # the only folders that a sheet may name files in
