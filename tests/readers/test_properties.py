"""What must hold for any input, tried on seeded random ones."""

import csv
import io
import re
import uuid
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from stratascope.api import ImportOptions, InputError, ShareOptions, Study
from stratascope.figures.raster import Window
from stratascope.readers.access_file import SignIn
from stratascope.readers.genesets import read_gmt
from stratascope.readers.tables import read_table
from stratascope.readers.values import decimal_mark, is_day_first, to_dates, to_numbers
from stratascope.selection.filters import Facets
from stratascope.simulate.cohorts import simulate_cohort
from stratascope.workflows.stored_folds import stored_folds
from stratascope.workflows.tissues import loaded_tissue

NAMES = st.text(st.characters(codec="utf-8", categories=("L", "N", "P", "S")), min_size=1, max_size=8)
SCRAPS = ["patient_id", "x", "y", "os", "died", "CD8", "1", "0", "2.5", "1,5", "-", "NA", "dead", "1e999", "2020-01-31"]
SCRAPS += [",", ",", ",", ";", "\t", "\n", "\n", "\r\n", '"', "#", " ", "\ufeff", "\0", "é", "/", "31/12/99"]
MESSY = st.lists(st.sampled_from(SCRAPS), max_size=40).map("".join)


def examples(count):
    return settings(
        max_examples=count, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
    )


@pytest.fixture(scope="module")
def score(trained_once, tmp_path_factory):
    """The final model's scores of a table of cells, by way of an import."""
    run, study = trained_once.workspace.run("small"), Study(tmp_path_factory.mktemp("properties"))
    model = stored_folds(run)[-1].model

    def scores(cells):
        study.import_cohort(name := uuid.uuid4().hex, cells)
        cohort = study.workspace.cohort(name)
        with loaded_tissue(cohort, cohort.samples, run.cohort.features) as tissue:
            return pd.Series(model.score(tissue).score[:, 0], cohort.samples["patient_id"])

    return scores


def new_cells(seed):
    cells = simulate_cohort("contact", patients=3, cells=600, seed=100 + seed).cells
    cells[["x", "y"]] += np.random.default_rng(seed).uniform(0, 0.1, (len(cells), 2))  # into general position
    return cells


@examples(3)
@given(st.integers(0, 999))
def test_row_order_ids_and_column_order_change_no_score(score, seed):
    cells = new_cells(seed)
    names = dict(zip(cells["patient_id"].unique(), ("z", "007", "m"), strict=True))
    other = cells.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    other = other.assign(patient_id=other["patient_id"].map(names), cell_id=np.arange(len(other))[::-1])
    assert score(other)[list(names.values())].tolist() == pytest.approx(score(cells).tolist(), abs=1e-5)


@examples(6)
@given(st.integers(0, 999), st.floats(0, 7), st.booleans(), st.floats(-1e6, 1e6), st.booleans())
def test_moving_turning_and_mirroring_change_no_score(score, seed, angle, mirrored, shift, on_pixels):
    cells = new_cells(seed)
    cells = cells.round({"x": 0, "y": 0}) if on_pixels else cells
    place = (cells["x"] + 1j * cells["y"] * (-1 if mirrored else 1)).to_numpy() * np.exp(1j * angle) + shift
    moved = score(cells.assign(x=place.real, y=place.imag))
    assert moved.tolist() == pytest.approx(score(cells).tolist(), abs=0.05 if on_pixels else 1e-4)


@examples(6)
@given(
    st.lists(NAMES, min_size=5, max_size=5, unique_by=str.casefold),
    st.lists(st.floats(-1e6, 1e6, width=32), min_size=8, max_size=8),
)
def test_a_pack_round_trips(tmp_path_factory, names, numbers):
    folder, (first, second, column, marker, level) = tmp_path_factory.mktemp("pack"), [f"n{name}n" for name in names]
    cells = pd.DataFrame({"patient_id": [first, second] * 4, "x": numbers, "y": range(8), marker: numbers[::-1]})
    sender, receiver = Study(folder / "a"), Study(folder / "b")
    clinical = pd.DataFrame({"patient_id": [first, second], column: [level, None]})
    sender.import_cohort("c", cells, clinical, ImportOptions(markers=[marker]))
    sender.pack("c", folder / "p", ShareOptions(columns=[column], keep_ids=True))
    receiver.unpack(folder / "p")
    for table in ("cells", "patients"):
        pd.testing.assert_frame_equal(receiver.table("c", table), sender.table("c", table))


@examples(100)
@given(
    st.lists(st.lists(NAMES, min_size=3, max_size=3), min_size=2, max_size=5),
    st.sampled_from(",;\t"),
    st.sampled_from(["utf-8-sig", "utf-16"]),
)
def test_a_saved_table_reads_back(tmp_path, rows, separator, encoding):
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["id", "b", "c"], *rows])
    (tmp_path / "t.csv").write_text(text.getvalue(), encoding, newline="")
    assert read_table(tmp_path / "t.csv").to_numpy().tolist() == rows


@examples(150)
@given(st.floats(-1e9, 1e9), st.sampled_from(".,"), st.booleans())
def test_a_written_number_reads_back(number, mark, grouped):
    text = f"{number:{',' * grouped}.2f}".translate(str.maketrans(".,", ",." if mark == "," else ".,"))
    assert to_numbers(texts := pd.Series([text]), decimal_mark(texts, None, "f")).iat[0] == pytest.approx(
        number, abs=0.0051
    )


def unless_refused(read):
    try:
        return read()
    except InputError as error:
        assert str(error).endswith((".", "?"))
        return None


@examples(150)
@given(MESSY | st.text(max_size=30))
def test_a_file_of_any_text_is_refused_or_read_with_nothing_invented(tmp_path, text):
    (path := tmp_path / "t.csv").write_bytes(text.encode("utf-8", "ignore"))
    written = path.read_text().replace('"', "")
    if (table := unless_refused(lambda: read_table(path))) is not None:
        assert table.columns.is_unique
        assert table.notna().any(axis=1).all()
        assert [value for value in table.stack() if value.replace('"', "") not in written] == []
    for name, genes in (unless_refused(lambda: read_gmt(path)) or {}).items():
        assert all(part.replace('"', "") in written.upper() for part in (name.upper(), *genes))
    assert unless_refused(lambda: SignIn.read(path)) is None


@examples(150)
@given(MESSY | st.text(max_size=30))
def test_values_of_any_text_are_refused_missing_or_made_of_their_digits(text):
    texts = pd.Series(text.split(","), dtype=object)
    numbers = to_numbers(texts, decimal_mark(texts, "point", ""))
    for written, number in zip(texts, numbers, strict=True):
        if np.isfinite(number):
            assert number == pytest.approx(float(re.sub(r"[\s'\0]", "", written).replace("\u2212", "-")))
    if (dates := unless_refused(lambda: to_dates(texts, is_day_first(texts, None)))) is not None:
        assert texts[dates.notna()].str.contains(r"\d").all()
    assert Window.parse(text) is None or text.count(",") == 3


@examples(150)
@given(st.dates(date(1950, 1, 1), date(2040, 1, 1)), st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d %b %Y"]))
def test_a_written_date_reads_back(day, spelling):
    assert to_dates(pd.Series([day.strftime(spelling)]), spelling.startswith("%d")).iat[0].date() == day


@examples(100)
@given(MESSY)
def test_a_filter_of_any_text_is_set_aside_or_matches_no_one(trained_once, text):
    facets = Facets.of(trained_once.workspace.cohort("small"), None, {})
    ignored = facets.apply([text])
    assert (len(ignored.ids), ignored.unused) == (60, [text])
    assert facets.apply([f"stage = {text}"]).ids.empty


@examples(25)
@given(MESSY, MESSY)
def test_a_mangled_cohort_is_imported_whole_or_not_at_all(tmp_path_factory, in_cells, in_clinical):
    study = Study(folder := tmp_path_factory.mktemp("mangled"))
    (folder / "a.csv").write_text(f"patient_id,x,y,CD8\nA,1,2,3\nA,2,1,4\n{in_cells}")
    (folder / "b.csv").write_text(f"patient_id,os,died\nA,5,1\n{in_clinical}")
    try:
        study.import_cohort("c", folder / "a.csv", folder / "b.csv", ImportOptions(survival=[("os", "os", "died")]))
    except InputError:
        assert study.workspace.cohort_names() == []
    else:
        assert study.table("c", "cells").query("patient_id == 'A'")["CD8"].tolist() == [3, 4]
