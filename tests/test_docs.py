"""Runs the documentation's `sh` and `python` blocks, and parses commands that need a cluster."""

import re
import shlex
import sys

import pytest

from docs import generate_reference
from phasecast.schemas.settings import Settings, load_settings
from tests.support.commands import RECORDINGS, ROOT, SAMPLES, parse_command_line, run_phasecast
from tests.support.topics import read_messages

PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/**/*.md"))]


def find_code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def find_commands(page):
    lines = "".join(find_code_blocks(page, "sh")).splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("phasecast ")]


@pytest.mark.parametrize("page", list(filter(find_commands, PAGES)), ids=lambda page: page.name)
def test_documented_commands_run(page, tmp_path, monkeypatch):
    (tmp_path / "recordings").symlink_to(RECORDINGS)
    monkeypatch.chdir(tmp_path)
    for arguments in find_commands(page):
        assert run_phasecast(*arguments).stdout


def test_documented_cluster_commands_parse():
    command_lines = [
        line
        for page in PAGES
        for line in re.findall(r"(?:^\$ |\| `)phasecast ([^`\n]+)", page.read_text(), re.MULTILINE)
    ]
    assert len(command_lines) > 5
    assert all(parse_command_line(line) for line in command_lines)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"]\((?!http)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("file_name", generate_reference.PAGES)
def test_generated_reference_is_current(file_name):
    stored = (generate_reference.DIRECTORY / file_name).read_text()
    assert stored == generate_reference.render_page(file_name), "run `make docs`"


def test_every_setting_is_listed_and_the_example_loads(tmp_path):
    page = ROOT / "docs" / "settings.md"
    text = page.read_text()
    assert [name for name in Settings.__struct_fields__ if f"`{name}`" not in text] == []
    (tmp_path / "file").write_text(*find_code_blocks(page, "toml"))
    assert load_settings(tmp_path / "file").welch_weights == {"cpu_pct": 2}


def test_client_examples_run(settings, services):
    services.start_worker(settings)
    run_phasecast("collect", "recording", SAMPLES / "stream", "--cluster=lab", settings=settings)
    subscriber, producer = (
        services.start("-c", code, settings=settings, program=[sys.executable])
        for code in find_code_blocks(ROOT / "docs" / "client.md", "python")
    )
    assert (subscriber.wait(60), producer.wait(60)) == (0, 0)
    assert "lab is in Map" in subscriber.read_log()
    assert any(message.get("host") == "node1" for message in read_messages(settings, "metrics"))
