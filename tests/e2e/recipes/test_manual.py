"""The manual's policies are valid, its commands work, and its links lead somewhere."""

import re
import shlex
import subprocess
import textwrap

import pytest

from .support import EXAMPLES

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", EXAMPLES / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text()) if language in languages]


def policies(page):
    """A block may also be some items of `rules`, or only some top-level keys."""
    for text in blocks(page, "yaml"):
        if text.startswith("- "):
            yield "rules:\n" + textwrap.indent(text, "  ")
        elif not text.startswith("# prometheus.yml"):
            yield text


def prose(page):
    return BLOCK.sub("", page.read_text())


def anchors(page):
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"^#+ (.*)", prose(page), re.M)}


@pytest.mark.parametrize("policy", [pytest.param(policy, id=f"{page.stem}-{number}")
                                    for page in PAGES
                                    for number, policy in enumerate(policies(page), 1)])
def test_policy_passes_check(weir_binary, tmp_path, policy):
    for name in re.findall(r"[\w/]+\.(?:netset|csv|json|txt)", policy):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text("203.0.113.0/24\n")
    (tmp_path / "weir.yaml").write_text(policy)
    done = subprocess.run([weir_binary, "check", tmp_path / "weir.yaml"], capture_output=True,
                          text=True, timeout=60)
    assert (done.returncode, done.stderr) == (0, "")


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page)):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target), path


def test_live_changes_print_what_is_shown(weir):
    weir.start({"name": "ssh", "rate": "10/min"}, {"name": "client", "rate": "5000/s"})
    session = blocks(ROOT / "docs/operating.md", "console")[0]
    for step in session.split("$ sudo weir ")[1:]:
        words, shown = step.split("\n", 1)
        assert weir.command(*shlex.split(words)).stdout == shown
    for line in blocks(ROOT / "docs/overrides.md", "sh")[0].splitlines():
        assert "client" in weir.command(*shlex.split(line)[2:]).stdout
