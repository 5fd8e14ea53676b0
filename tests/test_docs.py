"""The examples and the manual's code blocks run, its links resolve, and its generated sections are up to date."""

import re
import subprocess
import sys

import pytest
from support import ROOT

import harness
from harness import plugin, testing
from harness.cli import app
from harness.runtime.options import SessionOptions

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
EXAMPLES_REQUIRING_A_MODEL = ("local_model.py", "tool_search_embeddings.py")
EXAMPLES = sorted(path for path in (ROOT / "examples").glob("*.py") if path.name not in EXAMPLES_REQUIRING_A_MODEL)


def extract_python_blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_an_example_prints_its_documented_output(example):
    process = subprocess.run([sys.executable, "-X", "utf8", example], capture_output=True, encoding="utf-8")
    expected = example.read_text().partition("# Prints:\n")[2]
    assert process.stderr == ""
    assert process.stdout == re.sub(r"^# ", "", expected, flags=re.MULTILINE)
    assert example.name in "".join(page.read_text() for page in PAGES)


@pytest.mark.parametrize("page", [page for page in PAGES if extract_python_blocks(page)], ids=lambda path: path.stem)
def test_a_pages_code_blocks_run_in_order(page, sim, monkeypatch, tmp_path):
    for key_prefix, url_prefix in (("ANTHROPIC", "ANTHROPIC"), ("OPENAI", "OPENAI"), ("GEMINI", "GOOGLE_GEMINI")):
        monkeypatch.setenv(f"{key_prefix}_API_KEY", "dummy")
        monkeypatch.setenv(f"{url_prefix}_BASE_URL", sim.url)
    monkeypatch.chdir(tmp_path)
    if page.stem == "own-loop":  # Give each loop on the page one tool call to execute.
        sim.respond = lambda prompt: "Done." if prompt.results else testing.Call("read_file", {"path": "a.py"})
    namespace = {"__name__": "page"}
    for block in extract_python_blocks(page):
        exec(compile(block, str(page), "exec"), namespace)
    for test in (value for name, value in namespace.items() if name.startswith("test_")):
        sim.reset()
        test(sim)
    assert [exchange.error for exchange in sim.exchanges if exchange.refused] == []


def test_the_generated_sections_are_up_to_date():
    process = subprocess.run([sys.executable, ROOT / "scripts/docs.py", "--check"], capture_output=True, text=True)
    assert process.returncode == 0
    assert process.stderr == ""


def test_relative_links_point_to_existing_files():
    links = [(page, link) for page in PAGES for link in re.findall(r"\]\((?!http|#)([^)#]+)", page.read_text())]
    assert len(links) > 20
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def test_every_public_name_is_documented():
    api_page, plugins_page = ((ROOT / "docs" / name).read_text() for name in ("reference/api.md", "guides/plugins.md"))
    members = [name for name in {*dir(harness.Session), *dir(harness.Conversation)} if not name.startswith("_")]
    assert [
        name
        for name in (*harness.__all__, *SessionOptions.__annotations__, *members)
        if not re.search(rf"\b{name}\b", api_page)
    ] == []
    assert [name for name in plugin.__all__ if not re.search(rf"\b{name}\b", plugins_page)] == []
    cli_page = (ROOT / "docs/reference/cli.md").read_text()
    for command in app.registered_commands:
        assert f"harness {command.callback.__name__}" in cli_page


def list_heading_anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return [re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda path: path.stem)
def test_every_anchor_in_a_link_names_a_heading(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#([^)]+)\)", page.read_text())
    targets = [(page.parent / path if path else page, anchor) for path, anchor in links]
    assert [(target.name, anchor) for target, anchor in targets if anchor not in list_heading_anchors(target)] == []
