"""Commits of the source tree, built away from the checkout."""

import os
import subprocess

# The commit that defines state folder 1, Redis keys v1 and the policy file.
RELEASE = "7277acf"


def _environment(folder):
    """The checkout may be another user's."""
    (folder / "gitconfig").write_text("[safe]\ndirectory = *\n")
    return {"PATH": os.environ["PATH"], "GIT_CONFIG_GLOBAL": folder / "gitconfig",
            "DEB_BUILD_OPTIONS": "noautodbgsym"}


def unpack(source_tree, commit, folder):
    """Returns `folder`/weir with the commit's files, or None if the history lacks it."""
    tree = subprocess.run(["git", "archive", "--prefix=weir/", commit], cwd=source_tree,
                          env=_environment(folder), capture_output=True)
    if tree.returncode:
        return None
    subprocess.run(["tar", "-x", "-C", folder], input=tree.stdout, check=True)
    return folder / "weir"


def build_package(source_tree, commit, folder):
    subprocess.run(["dpkg-buildpackage", "--build=binary", "--no-sign", "--no-pre-clean"],
                   cwd=unpack(source_tree, commit, folder) or folder, env=_environment(folder),
                   check=True)
    return next(folder.glob("weir_*.deb"))
