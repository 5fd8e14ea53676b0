"""The example service's page, in headless Chromium, with the simulated model of `simulate.py`."""

import runpy

import pytest
from servers import find_executable, wait_until
from support import ROOT, get_last_prompt

from harness.simulator import Fault, Reply, first_difference


@pytest.fixture
def open_page(node, start_worker, sim):
    executable = find_executable("chromium", "Debian's chromium")
    sim.respond = runpy.run_path(str(ROOT / "examples/service/simulate.py"))["choose_reply"]

    def sign_in(token="a", **arguments):
        node.create("page", {"executablePath": executable})
        node.goto(start_worker(**arguments))
        node.fill("[name=token]", token)
        node.click("text=Sign in")
        return node

    yield sign_in
    node.goto("about:blank")


def send_prompt(page, text):
    page.waitForSelector("#send")
    page.fill("[name=prompt]", text)
    page.click("#send")


def list_replies(page):
    """Wait until the page is idle, and return the text of its replies."""
    page.waitForSelector("#send")
    return page.evaluate("[...document.querySelectorAll('.assistant')].map((item) => item.textContent)")


def test_an_approval_survives_a_reload(open_page):
    page = open_page()
    send_prompt(page, "Refund order 7.")
    page.waitForSelector(".approval")
    page.reload()
    page.click("button:text-is('Approve')")
    assert list_replies(page) == ["One moment.", "Order 7 of ada is refunded."]


def test_the_tools_change_with_the_page_and_the_cache_is_kept(open_page, sim):
    page = open_page()
    send_prompt(page, "Highlight order 8.")
    assert "Teapot" in page.textContent(".highlighted")

    send_prompt(page, "Open the settings.")
    send_prompt(page, "Use the dark theme.")
    assert list_replies(page)[-1] == "The theme is dark."
    assert page.inputValue("#theme") == "dark"
    assert "highlight_order" not in get_last_prompt(sim).callable

    page.click("nav >> text=Orders")
    send_prompt(page, "Use the light theme.")
    assert list_replies(page)[-1] == "I do not have the tool set_theme for this user and page."
    prompts = [exchange.prompt for exchange in sim.exchanges]
    assert list(map(first_difference, prompts, prompts[1:])) == [None] * 6


def test_a_run_survives_a_reload(open_page, stub_tools, slow_tool):
    page = open_page(tools=[slow_tool.tool])
    send_prompt(page, "Track order 7.")
    assert page.textContent(".assistant") == "One moment."
    wait_until(lambda: stub_tools.executed, "the call has started")
    page.reload()
    assert page.textContent(".assistant") == "One moment."
    assert page.isVisible("#stop")

    slow_tool.may_finish.set()
    assert list_replies(page) == ["One moment.", "It arrives tomorrow."]
    assert stub_tools.executed == ["track_parcel"]


def test_a_run_is_stopped_and_continued(open_page, sim):
    page = open_page()
    requests = []
    sim.script(lambda prompt: requests.append(prompt) or Fault(429, retry_after=50), "Continued.")
    send_prompt(page, "Hello.")
    wait_until(lambda: requests, "the run has started")
    page.click("#stop")
    assert list_replies(page) == []
    page.click("#continue")
    assert list_replies(page) == ["Continued."]


def test_text_stays_text_and_a_discarded_reply_is_removed(open_page, sim):
    markup = "<img src=x onerror=alert(1)><b>Bold</b> " * 20
    page = open_page()
    sim.script(Fault(529, kind="error_event"), Reply(markup))
    send_prompt(page, markup)
    assert list_replies(page) == [markup]
    assert page.evaluate("document.querySelectorAll('#messages li *').length") == 0
