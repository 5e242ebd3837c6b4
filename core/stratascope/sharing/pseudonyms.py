"""Pseudonyms, and what may not travel under them."""

import hmac
import io
from collections.abc import Iterable

import pandas as pd

from stratascope.errors import InputError
from stratascope.readers.tables import write_csv
from stratascope.readers.values import words
from stratascope.stats.covariates import MAX_LEVELS
from stratascope.store.cohort import Cohort
from stratascope.store.files import write_whole
from stratascope.store.sections import Sections

_LETTERS = "BCDFGHJKLMNPQRSTVWXZ"  # no digits and no vowels, so that a pseudonym holds no id and spells no word
_LENGTH = 10
_LONGEST_CATEGORY = 60
_ID_DIGITS = 5
_ID_WORDS = {"id", "mrn", "number", "no", "nr", "num", "hospital", "record", "chart", "accession", "nhs", "ssn", "case"}
_DATE_WORDS = {"date", "dates", "dob", "birthday", "birthdate"}
_DATE = (
    r"\d{1,4}[./-]\d{1,2}[./-]\d{2,4}|(?:19|20)\d\d[./-]\d\d"
    r"|[A-Za-z]{3,9}\.?[ -](?:\d\d?,? )?(?:19|20)\d\d|\d[ -][A-Za-z]{3}[ -]\d\d"
)
_PATH = r"^(?:[/~\\]|[A-Za-z]:\\)\S*[/\\]"


def keyed(cohort: Cohort | Sections, text: str) -> int:
    """A number that only the holder of the cohort's secret can compute."""
    return int.from_bytes(hmac.digest(cohort.meta["secret"].encode(), text.encode(), "sha256")[:7])


def pseudonyms(cohort: Cohort | Sections, kind: str, ids: pd.Series | pd.Index) -> pd.Series:
    """By id. A cohort gives the same ones each time, so that a collaborator can match a report with a pack."""

    def pseudonym(own: str) -> str:
        number = keyed(cohort, f"{kind}:{own}")
        return f"{kind}-" + "".join(_LETTERS[number // len(_LETTERS) ** n % len(_LETTERS)] for n in range(_LENGTH))

    return pd.Series({own: pseudonym(own) for own in ids}, dtype=object)


def real_ids(cohort: Cohort | Sections) -> dict[str, pd.Index]:
    """By kind, the ids that get pseudonyms."""
    if isinstance(cohort, Sections):
        sections = cohort.sections
        ids = {"patient": sections["patient_id"], "sample": sections["section_id"], "batch": pd.Series(dtype=object)}
    else:
        ids = {
            "patient": cohort.clinical.index,
            "sample": cohort.samples["sample_id"],
            "batch": cohort.samples["batch"],
        }
    return {kind: pd.Index(own.dropna().unique()) for kind, own in ids.items()}


def key_table(cohort: Cohort | Sections) -> pd.DataFrame:
    names = {kind: pseudonyms(cohort, kind, ids) for kind, ids in real_ids(cohort).items()}
    return pd.concat(names, names=["kind", "id"]).reset_index(name="pseudonym")


def keep_key(cohort: Cohort | Sections) -> str:
    """Write the key, to outlast the cohort as what was sent does. Returns where the sender finds it."""
    path = cohort.path.parents[1] / "keys" / f"{cohort.name}-{keyed(cohort, 'key') % 16**6:06x}.csv"
    write_csv([key_table(cohort)], text := io.StringIO())
    try:
        path.parent.mkdir(mode=0o700, exist_ok=True)
        write_whole(path, text.getvalue())
    except OSError as error:  # nothing is lost, since the cohort gives the same key at any time
        return f"The workspace cannot hold their key ({error.strerror}). It is the cohort's table 'key', to export."
    return f"Their key stays here: {path}"


def _are_record_numbers(distinct: pd.Series, patients: int, named: set[str]) -> bool:
    """Whole numbers, nearly one a patient, that are named as an id or are all long and of one or two lengths."""
    if len(distinct) <= max(2, 0.8 * patients) or not distinct.str.isdecimal().all():
        return False
    digits = distinct.str.len()
    return bool(named & _ID_WORDS) or (digits.min() >= _ID_DIGITS and digits.max() - digits.min() <= 1)


def identifying(values: pd.Series, ids: set[str]) -> str | None:
    """What a clinical column holds that pseudonyms would not hide, if anything."""
    is_number = pd.api.types.is_numeric_dtype(values)
    texts = values.dropna().map("{:.15g}".format if is_number else str).astype(str)
    distinct, named = pd.Series(texts.unique(), dtype=str), set(words(str(values.name)))
    if named & _DATE_WORDS or (not is_number and distinct.str.contains(_DATE).any()):
        return "dates"
    if distinct.str.fullmatch(r"(?:19|20)\d\d[01]\d[0-3]\d").mean() > 0.5:
        return "dates"
    one_each = len(distinct) > max(5, 0.9 * len(texts))
    if one_each and (texts == texts.index).any():
        return "ids"
    if is_number:
        return "ids" if _are_record_numbers(distinct, len(texts), named) else None
    if not (distinct.isin(ids) & (distinct.str.len() > 2)).any():
        free = one_each or len(distinct) > MAX_LEVELS or distinct.str.len().max() > _LONGEST_CATEGORY
        return "paths" if distinct.str.contains(_PATH).any() else "free text" if free else None
    return "ids"


def _held_in(cohort: Cohort, columns: Iterable[str]) -> dict[str, str | None]:
    clinical = cohort.clinical
    ids = {*clinical.index, *cohort.samples["sample_id"]}
    return {name: identifying(clinical[name], ids) for name in columns}


def shareable_columns(cohort: Cohort) -> list[str]:
    return [name for name, held in _held_in(cohort, cohort.clinical).items() if not held]


def check_columns(cohort: Cohort, columns: list[str]) -> None:
    for name, held in _held_in(cohort, columns).items():
        if held:
            raise InputError(
                f"The column '{name}' seems to hold {held}, which would undo the pseudonyms. Leave it out, or send "
                "the real ids too with --keep-ids."
            )
