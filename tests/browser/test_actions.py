"""Each action happens once, to the thing that is shown; and each page is about the cohort that it names."""

import re
from dataclasses import replace

import pyarrow
import pytest
from cohorts import OPTIONS, small_cohort
from dashboard import expect, serving, viewing, visiting
from stratascope.api import EvaluateSettings
from stratascope.jobs import queue
from stratascope.stats.significance import p_text
from stratascope.store.groups import Group, Origin, save_group, saved_groups


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


def with_scores(study, name, covariates=("age",), runs=1):
    """A cohort without cells, and runs that take no time."""
    simulated = small_cohort(patients=40)
    study.import_cohort(name, [], simulated.clinical, replace(OPTIONS, covariates=covariates))
    scores = simulated.clinical[["patient_id"]].assign(score=simulated.risk)
    return [study.load_outputs(name, scores, held_out="yes", outcome="survival") for _ in range(runs)]


def click_twice(viewer, name, *, as_one=False):
    """The second click comes once the page has answered the first, and lands on whatever is there by then."""
    box = viewer.page.get_by_role("button", name=name, exact=True).first.bounding_box()
    viewer.page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
    for count in (1, 1 + as_one):
        viewer.page.mouse.down(click_count=count)
        viewer.page.mouse.up(click_count=count)
        viewer.settle()


def test_a_double_click_does_not_reach_the_job_that_slides_into_place(viewer, study):
    with_scores(study, "c")
    for _ in range(2):
        (job := queue.new_job(study.workspace)).write("request", title="Train", action="train", arguments={})
        job.write("state", status="cancelled")
    with serving(study.workspace.folder) as url:
        click_twice(viewer.open(f"{url}/runs"), "Dismiss", as_one=True)
    assert len(queue.jobs(study.workspace)) == 1


def test_two_clicks_on_delete_remove_one_run_or_one_cohort(viewer, study):
    with_scores(study, "kept")
    ids = with_scores(study, "c", runs=3)
    with serving(study.workspace.folder) as url:
        click_twice(viewer.open(f"{url}/runs").click("Delete run"), "Delete the run, for good")
        assert [run.id for run in study.workspace.runs("c")] == [ids[1], ids[0]]
        click_twice(viewer.open(f"{url}/runs").click("Delete cohort"), "Delete the cohort, for good")
        assert study.workspace.cohort_names() == ["kept"]


def test_the_run_that_was_renamed_is_the_one_that_is_deleted(viewer, study):
    oldest, middle, newest = with_scores(study, "c", runs=3)
    with serving(study.workspace.folder) as url:
        viewer.open(f"{url}/runs").choose("Manage", middle[-4:])
        viewer.click("Rename").page.get_by_role("textbox", name="Title").fill("Doomed")
        viewer.click("Save").page.keyboard.press("Escape")
        expect(viewer.settle().click("Delete run").page.get_by_text("This deletes the run")).to_contain_text("Doomed")
        viewer.click("Delete the run, for good")
        assert [run.id for run in study.workspace.runs()] == [newest, oldest]


def test_two_clicks_on_train_or_unpack_do_it_once(viewer, trained, tmp_path):
    trained.pack("small", tmp_path / "small.stratascope")
    with serving(trained.workspace.folder) as url:
        click_twice(viewer.open(f"{url}/runs"), "Train")
        (job,) = queue.jobs(trained.workspace)
        job.cancel()

        viewer.open(f"{url}/share?tab=Receive").page.locator("input[type=file]").set_input_files(
            tmp_path / "small.stratascope"
        )
        click_twice(viewer.settle().type("Cohort name", "received"), "Unpack")
        assert "Unpacked the cohort 'received', with 1 run" in viewer.text
        assert "the list stayed with its sender" in viewer.go("Quality").text


def test_deleting_a_group_asks_first_and_a_damaged_one_is_named(viewer, study):
    with_scores(study, "c")
    cohort = study.workspace.cohort("c")
    for name in "ab":
        save_group(cohort, Group(name, ("P001",), "", Origin()))
    (cohort.beside("groups") / "cut.json").write_text("{")
    with serving(study.workspace.folder) as url:
        viewer.open(f"{url}/groups?tab=Make+and+manage").click("Delete group")
        assert "A saved group cannot be opened" in viewer.page.get_by_test_id("stSidebar").inner_text()
        assert list(saved_groups(cohort)) == ["a", "b"]
        click_twice(viewer, "Delete the group, for good")
        assert list(saved_groups(cohort)) == ["b"]


def test_quality_is_of_the_cohort_just_imported_also_after_a_restart(viewer, study, tmp_path):
    with_scores(study, "earlier")
    paths = [tmp_path / slide / "cells.csv" for slide in "ab"]
    for path, (_, cells) in zip(paths, small_cohort(patients=2).cells.groupby("patient_id"), strict=True):
        path.parent.mkdir()
        cells[["x", "y", "CD8"]].assign(Area=cells["SMA"]).to_csv(path, index=False)
    with serving(study.workspace.folder) as url:
        viewer.open(f"{url}/cohort").go("Import").page.locator("input[type=file]").first.set_input_files(paths)
        assert "with 2 images" in viewer.settle().click("Import").text  # two uploads of one name
        view = viewer.go("Quality").page.url.removeprefix(url)
        assert "Area" in viewer.download("left-out").read_text()
    with_scores(study, "later")
    with serving(study.workspace.folder) as url:
        assert "Area" in viewer.open(url + view).download("left-out").read_text()
        assert "cohort=earlier" in viewer.choose("Cohort", "earlier").page.url


def test_covariates_are_the_runs_own_and_do_not_carry_over(viewer, study):
    with_scores(study, "first", covariates=["stage"])
    with_scores(study, "second", covariates=["age"])
    with serving(study.workspace.folder) as url:
        assert "alike in age and response" in viewer.open(f"{url}/stratification").choose("Adjust for", "response").text
        assert "alike in stage," in viewer.choose("Cohort", "first").text
        viewer.page.get_by_role("combobox", name="Cohort").first.click()
        viewer.page.get_by_role("option", name="second").click()
        viewer.page.keyboard.press("Escape")  # a second change, before the first is drawn
        shown, used = re.search(r"Adjust for\s+(\w+).*alike in (\w+)", viewer.settle().text, re.DOTALL).groups()
        assert shown == used


def test_pages_use_the_covariates_of_the_evaluation(trained):
    trained.evaluate("small", EvaluateSettings(refits=0, covariates=("stage",)))
    p = trained.table("small", "metrics").set_index("metric").at["added_p", "value"]
    clinical = trained.table("small", "metrics").set_index(["model", "metric"]).at[("clinical", "c_index"), "value"]
    with serving(trained.workspace.folder) as url, visiting(url) as visitor:
        text = visitor.open("stratification").text
        assert f"alike in stage, the score still goes with outcome ({p_text(p)})" in text
        filtered = visitor.open(
            f"evidence?filter=age+from+{trained.table('small', 'patients')['age'].min() + 1}+to+200"
        )
        table = pyarrow.ipc.open_stream(filtered.all("dataframe")[0].arrow_data.data).read_pandas().set_index("model")
        assert "The clinical columns are stage." in filtered.text
    assert float(table.at["Clinical columns", "C-index"].split()[0]) == pytest.approx(clinical, abs=0.03)
