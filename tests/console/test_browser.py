"""The console in a real browser."""

import json
import shlex
import subprocess
import sys

from playwright.sync_api import expect

from tests.support.api import ApiServer
from tests.support.browser import chromium

MARKUP = "<script>window.ran = 1</script><img src=x onerror='window.ran = 1'>"
SHORT_MARKUP = "<a href='/x'>a</a>"
RECORDS = [{"path": "/", "status": 200}] * 2 + [
    {"path": text, "status": 200} for text in (MARKUP, SHORT_MARKUP)
]


def test_a_query_from_typo_to_chart(tmp_path):
    expect.set_options(timeout=20_000)
    with chromium() as browser, ApiServer(tmp_path, {"api": {"token": "s3cret"}}) as server:
        page, errors, requests = browser.new_page(), [], []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("request", lambda request: requests.append(request.url))
        server.send("www", [*RECORDS, {MARKUP: 2**60 + 1}])

        policy = page.goto(server.url).headers["content-security-policy"]
        assert "default-src 'none'" in policy
        assert "unsafe" not in policy
        page.get_by_label("api.token").fill("s3cret")
        page.keyboard.press("Enter")
        expect(page.get_by_label("Problems")).to_contain_text("Tag www is dropped")
        page.locator("[data-id='target www']").click()
        expect(page.get_by_role("columnheader", name=MARKUP)).to_be_visible()
        expect(page.get_by_role("cell", name=str(2**60 + 1))).to_be_visible()

        page.get_by_role("link", name="New query").click()
        editor = page.get_by_role("textbox", name="Query")
        editor.fill("SELECT path, count(*) AS hits\nFROM www.win:time_bach(0.5 sec) GROUP BY ")
        editor.press_sequentially("pa")
        expect(page.get_by_role("listbox").get_by_role("option").first).to_contain_text("string in www")
        editor.press("Tab")
        expect(page.locator("mark")).to_have_text("win:time_bach")
        expect(page.locator("#verdict")).to_contain_text('did you mean "win:time_batch"')
        editor.fill(editor.input_value().replace("bach", "batch"))
        expect(page.locator(".preview tbody td.data")).to_have_text(
            ["/", "2", MARKUP, "1", SHORT_MARKUP, "1"]
        )
        expect(page.locator("mark")).to_have_count(0)

        page.get_by_label("Name").fill("pages")
        page.keyboard.press("Control+Enter")
        expect(page.get_by_role("heading", level=1)).to_contain_text("pages")
        server.send("www", RECORDS)
        line = page.locator(".plot .scatterlayer .trace").first
        expect(line.locator(".point").first).to_be_visible()
        expect(page.locator(".plot .ytick", has_text="100")).to_have_count(0)
        server.send("www", RECORDS * 51)
        expect(page.locator(".plot .ytick", has_text="100")).to_be_visible()
        expect(page.locator(".plot .legendtext", has_text=SHORT_MARKUP)).to_be_visible()
        expect(page.get_by_role("cell", name=MARKUP).first).to_be_visible()

        page.get_by_role("button", name="Suspend").click()
        expect(page.get_by_role("heading", level=1)).to_contain_text("suspended")
        page.get_by_role("button", name="Resume").click()
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("Group").fill("mine")
        page.get_by_role("button", name="Replace").click()
        expect(page.locator("dl")).to_contain_text("mine")

        page.get_by_role("link", name="Tap").click()
        expect(page.get_by_text("Waiting for anything")).to_be_visible()
        server.send("www", RECORDS)
        expect(page.locator("tbody")).to_contain_text(MARKUP)
        page.get_by_role("link", name="Logs").click()
        expect(page.locator("tbody")).to_contain_text("query pages is suspended")
        page.get_by_role("link", name="Export").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="stats.json").click()
        assert json.loads(download.value.path().read_text())["queries"][0]["group"] == "mine"

        page.get_by_role("link", name="Queries").click()
        page.get_by_role("link", name="pages").click()
        page.once("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Remove").click()
        expect(page.get_by_text("There are no queries yet")).to_be_visible()

        assert page.evaluate("window.ran") is None
        assert not errors
        assert all(url.startswith(server.url) and not url.endswith("/x") for url in requests)


def test_the_first_screens_hint_works_and_the_log_fits_a_phone(tmp_path):
    with chromium() as browser, ApiServer(tmp_path) as server:
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.goto(server.url)
        _, record, _, _, *command = shlex.split(page.locator("pre.code").inner_text())
        command = [sys.executable, "-m", "sidecar", *command, "--port", str(server.port)]
        subprocess.run(command, input=record, text=True, check=True)
        expect(page.locator("[data-id='target www']")).to_be_visible()

        page.get_by_role("navigation").get_by_role("link", name="Logs").click()
        box = page.locator("td.wrap").first.bounding_box()
        assert box["x"] + box["width"] <= 360
