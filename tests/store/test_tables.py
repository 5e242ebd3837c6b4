"""No table or column is stored, or leaves the workspace, without its spec."""

import zipfile
from dataclasses import replace

import pandas as pd
import pytest
from stratascope.api import ShareOptions
from stratascope.data.cautions import Caution, Code
from stratascope.store import tables


@pytest.mark.parametrize(
    ("name", "columns", "cause"),
    [
        ("neighbours", {"patient_id": ["P001"]}, "'neighbours' has no spec"),
        ("mlp", {"patient_id": ["P001"], "nearest": ["P002"]}, "no column 'nearest'"),
        ("refits", {"accuracy": ["P001"]}, "no column 'accuracy' of the type VARCHAR"),
    ],
)
def test_what_has_no_spec_is_not_stored(trained, name, columns, cause):
    run = trained.workspace.run("small")
    with pytest.raises(ValueError, match=cause), run.writing_analysis("new") as writer:
        writer.put(name, pd.DataFrame(columns))
    assert run.analysis("new") is None


def test_a_table_that_may_not_be_shared_stays_behind(trained, tmp_path, monkeypatch):
    monkeypatch.setitem(tables.RUN, "inputs", replace(tables.RUN["inputs"], sharing=tables.Sharing.NEVER))
    trained.pack("small", tmp_path / "pack", ShareOptions(keep_ids=True))
    with zipfile.ZipFile(tmp_path / "pack") as pack:
        assert {"run-1/run/cuts.parquet", "run-1/run/inputs.parquet"} & set(pack.namelist()) == {
            "run-1/run/cuts.parquet"
        }


def test_a_warning_travels_without_its_details():
    caution = Caution(Code.UNUSUAL_PATIENTS, {"count": "2 patients", "patients": ["MRN1", "MRN2"]})
    assert str(Caution.from_json(caution.to_json())) == "Unlike the training data: 2 patients, 'MRN1', 'MRN2'."
    assert (caution.anonymous().code, "MRN" in str(caution.anonymous().to_json())) == (Code.UNUSUAL_PATIENTS, False)
