"""A server of the dashboard, and a viewer of it in Chromium."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from playwright.sync_api import expect, sync_playwright
from stratascope.ui.navigation import entry_of
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

CORE_PAGES = ("map", "survival", "markers", "calibration", "tissue")
PATIENCE_MS = int(os.environ.get("BROWSER_PATIENCE_MS", 300_000))
STRATASCOPE = str(Path(sys.executable).with_name("stratascope"))
local = build_opener(ProxyHandler({}))
expect.set_options(timeout=PATIENCE_MS)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextmanager
def serving(workspace, *options, command=(STRATASCOPE, "serve", "--no-browser"), port_option="--port", **popen):
    port = popen.pop("port", None) or free_port()
    environment = os.environ | {"STRATASCOPE_WORKSPACE": str(workspace)} | popen.pop("env", {})
    server = subprocess.Popen([*command, port_option, str(port), *options], env=environment, **popen)
    try:
        while True:
            assert server.poll() is None, "the server ended"
            try:
                local.open(f"http://localhost:{port}/_stcore/health").close()
                break
            except OSError:
                time.sleep(0.2)
        yield f"http://localhost:{port}"
    finally:
        server.kill()
        server.wait()


class Viewer:
    def __init__(self, page):
        self.page = page
        self.main = page.get_by_test_id("stMain")

    def settle(self):
        """Wait until the script has stayed finished for a moment, and check that it raised nothing."""
        self.page.wait_for_function(
            """() => {
                const state = document.querySelector('[data-testid=stApp]')?.dataset.testScriptState;
                const busy = state !== 'notRunning' || !document.querySelector('h1')
                    || document.querySelector('[data-testid=stSkeleton], [data-stale=true]');
                if (busy || !window.calmSince) window.calmSince = performance.now();
                const calm = !busy && performance.now() - window.calmSince > 400;
                if (calm) window.calmSince = null;
                return calm;
            }""",
            polling=50,
        )
        assert self.page.get_by_test_id("stException").all_inner_texts() == []
        return self

    def open(self, address):
        self.page.goto(address)
        return self.settle()

    def choose(self, label, option):
        box = self.page.get_by_role("combobox", name=label).first
        stays_open = box.evaluate("box => box.closest('[data-testid=stMultiSelect]') !== null")
        box.click()
        box.fill(option)
        self.page.get_by_role("option", name=option).first.click()
        if stays_open:  # a box of one choice closes by itself, and Escape may empty it
            self.page.keyboard.press("Escape")
        return self.settle()

    def click(self, name, role="button"):
        self.page.get_by_role(role, name=name, exact=True).first.click()
        return self.settle()

    def upload(self, position, *paths):
        self.page.locator("input[type=file]").nth(position).set_input_files(paths)
        return self.settle()

    def go(self, title):
        entry = entry_of(title.lower()).pages[0].title()
        self.page.get_by_test_id("stSidebarNav").get_by_role("link", name=entry).click()
        if entry != title:
            expect(self.page.locator("h1")).to_have_text(entry)
            self.settle().page.locator(".st-key-views").get_by_role("link", name=title).click()
        expect(self.page.locator("h1")).to_have_text(title)
        return self.settle()

    def download(self, name, kind="csv"):
        with self.page.expect_download() as started:
            self.page.locator(f".st-key-{kind}-{name} button:visible").first.click()
        return started.value.path()

    def follow(self, label, title):
        self.page.locator(".st-key-page").get_by_role("link", name=label).first.click()
        expect(self.page.locator("h1")).to_have_text(title)
        return self.settle()

    def type(self, label, text):
        self.page.get_by_role("textbox", name=label).fill(text)
        self.page.keyboard.press("Tab")
        return self.settle()

    def drag(self, *corners):
        """Across the first plot, through points that are given in the units of its first axes."""
        plot = self.page.locator(".js-plotly-plot").first
        plot.scroll_into_view_if_needed()
        script = """(plot, corners) => corners.map(([x, y]) => {
            const {xaxis, yaxis} = plot._fullLayout, box = plot.getBoundingClientRect();
            return [box.x + xaxis._offset + xaxis.l2p(x), box.y + yaxis._offset + yaxis.l2p(y)] })"""
        first, *rest = plot.evaluate(script, [list(map(float, corner)) for corner in corners])
        self.page.mouse.move(*first)
        self.page.wait_for_timeout(150)  # a click counts only on what is hovered
        self.page.mouse.down()
        for corner in rest:
            self.page.mouse.move(*corner, steps=4)
        self.page.mouse.up()
        return self.settle()

    @property
    def count(self):
        return self.page.locator(".st-key-count").inner_text()

    @property
    def charts(self):
        return self.page.locator(".js-plotly-plot").count()

    @property
    def text(self):
        return self.page.locator(".st-key-page").or_(self.main).last.inner_text().replace("\u2060", "")


@contextmanager
def viewing(width=1400, height=1000, **context):
    flags = ["--disable-background-networking", "--disable-component-update", "--enable-unsafe-swiftshader"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=flags)
        page = browser.new_page(viewport={"width": width, "height": height}, **context)
        page.set_default_timeout(PATIENCE_MS)
        yield Viewer(page)
        browser.close()


class Visitor:
    """A session without a browser, which is far quicker where what is sent matters and not how it is drawn."""

    def __init__(self, socket):
        self.socket, self.elements = socket, []

    def open(self, view):
        message, self.elements = BackMsg(), []
        message.rerun_script.page_name, _, message.rerun_script.query_string = view.partition("?")
        self.socket.send(message.SerializeToString())
        while not (answer := ForwardMsg.FromString(self.socket.recv(PATIENCE_MS / 1000))).HasField("script_finished"):
            assert not answer.HasField("page_not_found")
            self.elements.append(answer.delta.new_element)
        assert self.all("exception") == []
        return self

    def all(self, kind):
        return [getattr(element, kind) for element in self.elements if element.HasField(kind)]

    @property
    def text(self):
        return " ".join(one.body for one in (*self.all("markdown"), *self.all("alert"))).replace("\\", "")


@contextmanager
def visiting(url, cookies=()):
    headers = {"Cookie": "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in cookies)}
    with connect(
        f"ws{url.removeprefix('http')}/_stcore/stream",
        max_size=None,
        proxy=None,
        ping_interval=None,
        additional_headers=headers,
    ) as socket:
        yield Visitor(socket)
