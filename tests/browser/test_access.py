"""A shared server, against an OpenID provider that runs on this computer."""

import socket
from pathlib import Path
from urllib.request import Request

import pytest
from dashboard import Viewer, expect, free_port, local, serving, viewing, visiting
from provider import CLIENT, OID, SECRET, providing
from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.testclient import TestClient
from stratascope.ui.guard import gates
from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect

PAGES = [path.stem for path in (Path(__file__).parents[2] / "pages").glob("*.py") if path.stem != "findings"]
SOCKET_OPENS = """address => new Promise(answer => {
    const socket = new WebSocket(address.replace('http', 'ws') + '/_stcore/stream');
    socket.onopen = () => answer(true);
    socket.onerror = () => answer(false) })"""


@pytest.fixture(scope="module")
def viewer():
    with viewing() as made:
        yield made


@pytest.fixture
def lists():
    return 'viewers = ["Viewer@example.org"]\nrunners = ["runner@example.org"]\n'


@pytest.fixture
def shared(trained, tmp_path, lists):
    with providing() as issuer:
        port = free_port()
        (tmp_path / "access.toml").write_text(
            f'url = "http://localhost:{port}"\nissuer = "{issuer}"\n'
            f'client_id = "{CLIENT}"\nclient_secret = "{SECRET}"\n{lists}'
        )
        with serving(trained.workspace.folder, "--access", tmp_path / "access.toml", port=port) as url:
            yield url


def authorize(page, address, name):
    page.locator("input[name=name]").fill(name)
    page.get_by_role("button", name="Authorize").click()
    page.wait_for_url(f"{address[: address.rindex('/')]}/**")


def sign_in(viewer, address, name):
    viewer.page.context.clear_cookies()
    viewer.page.goto(address)
    authorize(viewer.page, address, name)
    return viewer


def test_two_tabs_sign_in_at_once_and_signing_out_ends_both_and_their_cookies(viewer, shared):
    context = viewer.page.context.browser.new_context()
    tabs, cookies = {name: Viewer(context.new_page()) for name in ("map", "survival")}, []
    for name, tab in tabs.items():
        tab.page.goto(f"{shared}/{name}")
    for name, tab in tabs.items():
        authorize(tab.page, f"{shared}/{name}", "viewer")
        expect(tab.page.locator("h1")).to_have_text(name.title())
        cookies.append(context.cookies(shared))

    with visiting(shared, cookies[0]) as open_tab:
        assert open_tab.open("map").all("plotly_chart")
        tabs["survival"].settle().page.get_by_role("link", name="Sign out").click()
        expect(tabs["survival"].page.locator("body")).to_contain_text("You are signed out")
        with pytest.raises(ConnectionClosed):
            open_tab.open("map")
    for old in cookies:
        with pytest.raises(InvalidStatus), visiting(shared, old):
            pass

    tabs["survival"].page.get_by_role("link", name="Sign in").click()
    authorize(tabs["survival"].page, f"{shared}/", "okta runner")  # another account, though the provider knows the last
    expect(tabs["survival"].page.get_by_test_id("stSidebar")).to_contain_text("Signed in as runner@")
    context.close()


def test_a_sign_in_cannot_be_finished_in_another_browser(viewer, shared):
    theirs = viewer.page.context.browser.new_context().request
    begun = theirs.get(shared, headers={"Accept": "text/html"}, max_redirects=0).headers["location"]
    callback = theirs.post(begun, form={"name": "runner"}, max_redirects=0).headers["location"]
    viewer.page.context.clear_cookies()
    assert viewer.page.goto(callback).status == 401


@pytest.mark.parametrize("lists", [f'claim = "oid"\nviewers = ["{OID.upper()}"]'])
def test_entra_signs_in_by_oid(viewer, shared):
    assert sign_in(viewer, f"{shared}/map", "entra viewer").settle().charts > 0


def test_only_those_on_the_list_get_data(viewer, shared, tmp_path):
    page = viewer.page
    assert sign_in(viewer, f"{shared}/survival?group=stage", "viewer").settle().charts == 1
    assert "group=stage" in page.url
    with page.expect_download() as started:
        page.locator(".st-key-csv-kaplan-meier button:visible").click()
    media = started.value.url
    assert "at_risk" in page.request.get(media).text()
    assert page.evaluate(SOCKET_OPENS, shared)

    def assert_shut_out():
        for address in (media, *(f"{shared}/{name}" for name in (*PAGES, "", "_stcore/metrics"))):
            answer = page.request.get(address, headers={"X-Stratascope-Visitor": "runner@example.org"})
            assert (answer.status, "P001" in answer.text()) == (401, False)
        assert not page.evaluate(SOCKET_OPENS, shared)

    page.get_by_role("link", name="Sign out").click()
    expect(page.locator("body")).to_contain_text("You are signed out")
    assert_shut_out()
    refused = {
        "other": "not on this server's list",
        "unverified runner": "no verified 'email'",
        "okta unverified runner": "no verified 'email'",
        "entra runner": 'needs claim = "oid"',
        "forged runner": "failed",
    }
    for name, reason in refused.items():
        expect(sign_in(viewer, f"{shared}/map", name).page.locator("body")).to_contain_text(reason)
        assert_shut_out()

    sign_in(viewer, f"{shared}/map", "viewer").settle()
    (tmp_path / "access.toml").write_text((tmp_path / "access.toml").read_text().replace("Viewer@", "another@"))
    page.get_by_test_id("stSidebarNav").get_by_role("link", name="Survival").click()
    expect(viewer.main).to_contain_text("not on this server's list")
    assert page.request.get(media).status == 403


def assert_nothing_can_change(viewer, url):
    with visiting(url, viewer.page.context.cookies()) as visitor:
        for view in (*PAGES, "regions?tab=Neighbourhoods"):
            offered = {button.label for button in visitor.open(view).all("button")}
            assert offered <= {"Add the filter", "Open this run", "Style", "Style and caption"}
            assert visitor.all("file_uploader") == []
    assert viewer.page.request.put(f"{url}/_stcore/upload_file/a/b").text().count("not upload") == 1
    viewer.open(f"{url}/groups?tab=Make+and+manage").type("Or paste", "P001").type("Name for", "Mine")
    assert "for this visit only" in viewer.click("Save as a group").text


def test_a_viewer_cannot_start_a_job_and_a_runner_can(viewer, shared, trained):
    before = sorted(trained.workspace.folder.rglob("*"))
    assert_nothing_can_change(sign_in(viewer, f"{shared}/runs", "viewer").settle(), shared)
    assert sorted(trained.workspace.folder.rglob("*")) == before
    sign_in(viewer, f"{shared}/runs", "runner").settle().page.get_by_role("button", name="Train", exact=True).click()
    viewer.page.get_by_role("button", name="Cancel").click()
    expect(viewer.main).to_contain_text("Cancelled")


def test_this_computer_may_be_named_by_its_ipv6_address(tmp_path):
    with serving(tmp_path) as url:
        port = int(url.rpartition(":")[2])
        assert local.open(Request(url, headers={"Host": f"[::1]:{port}"})).status == 200
        address, origin = f"ws://[::1]:{port}/_stcore/stream", f"http://[::1]:{port}"
        with connect(address, sock=socket.create_connection(("localhost", port)), origin=origin) as opened:
            assert opened.response.status_code == 101


def test_read_only(viewer, trained_once):
    with serving(trained_once.workspace.folder, "--read-only") as url:
        assert_nothing_can_change(viewer, url)


def test_serving_beyond_this_computer_takes_an_option(command, monkeypatch):
    assert "--no-sign-in" in command("serve", "--host", "0.0.0.0")[1]
    app = Starlette(routes=[Route("/", lambda request: PlainTextResponse("data"))], middleware=gates([]))
    stranger = TestClient(app, "http://localhost", client=("192.0.2.1", 1))  # no socket is opened
    assert stranger.get("/").status_code == 403
    monkeypatch.setenv("STRATASCOPE_NO_SIGN_IN", "1")
    assert stranger.get("/").text == "data"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("url = ", "Cannot read"),
        ("viewer = []", "unknown setting"),
        ('viewers = "a"', "list of texts"),
        ("", "needs 'url'"),
    ],
)
def test_a_bad_access_file_stops_the_server_from_starting(command, tmp_path, text, cause):
    (tmp_path / "access.toml").write_text(text)
    assert cause in command("serve", "--access", tmp_path / "access.toml")[1]
