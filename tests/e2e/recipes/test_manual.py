"""The manual's policies are valid, its commands work, and its links lead somewhere."""

import re
import shlex
import subprocess
import textwrap

import pytest

from .support import EXAMPLES

ROOT = EXAMPLES.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md",
         EXAMPLES / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"^```(\w*)\n(.*?)^```$", re.M | re.S)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page, *languages):
    return [text for language, text in BLOCK.findall(page.read_text()) if language in languages]


def policies(page):
    """A block may also be some items of `rules`, or only some top-level keys."""
    for text in blocks(page, "yaml"):
        if text.startswith("- "):
            yield "rules:\n" + textwrap.indent(text, "  ")
        elif not text.startswith(("# prometheus.yml", "# playbook.yml")):
            yield text


def commands(page):
    """The arguments of each weir command in the page's shell blocks, in order."""
    for line in "".join(blocks(page, "sh")).splitlines():
        words = shlex.split(line.removeprefix("sudo "), comments=True)
        if words[0] == "weir":
            yield words[1:]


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
    (tmp_path / "conf.d").mkdir()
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


def test_the_index_lists_every_page():
    listed = set(re.findall(r"\]\(([\w-]+\.md)\)", prose(ROOT / "docs/README.md")))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")} - {"README.md"}


def test_the_first_command_runs_the_builtin_policy(weir):
    run, status = commands(ROOT / "README.md")
    weir.run(*run[1:])
    weir.command(*status)
    assert weir.logged("built-in policy")


def test_a_trial_says_what_its_rate_is_in_bits(weir):
    weir.run("eth0", "rate=1000/s", "action=count")
    assert weir.logged("12 Mbit/s")


def test_the_guide_ends_with_the_web_recipe_in_force(weir):
    first, *later = commands(ROOT / "docs/guide.md")
    weir.run(*first[1:])
    assert weir.logged("built-in policy") and weir.stop() == 0

    weir.policy_file.write_text((ROOT / "packaging/weir.yaml").read_text())
    (weir.policy_file.parent / "conf.d").mkdir()
    weir.run("-c", weir.policy_file)
    weir.policy_file.write_text((EXAMPLES / "web/weir.yaml").read_text())
    for words in later:
        weir.command(*words, *[weir.policy_file] * (words == ["check"]))
        if words == ["reload"]:
            assert weir.status()["paused"]
    status = weir.status()
    assert [interface["name"] for interface in status["interfaces"]] == ["eth0"]
    assert (status["paused"], status["degraded"], status["confirm_in"]) == ([], [], None)
    assert weir.shown()["client"]["rate"] == "100/s"


def test_every_step_under_attack_works(weir):
    weir.policy_file.write_text("interfaces: [eth0]\nrules: []\n")
    weir.run("-c", weir.policy_file)
    for words in commands(ROOT / "docs/under-attack.md"):
        done = weir.command(*(weir.policy_file if word == "/etc/weir/weir.yaml" else word
                              for word in words))
        assert "no change" not in done.stdout, words
