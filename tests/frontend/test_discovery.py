"""Which files are checked, and which are read as their project."""

import os
from pathlib import Path

import pytest

from torchmp_lint.driver.projects import find_projects
from torchmp_lint.source.file import SourceFile, UnreadableError
from torchmp_lint.source.workspace import Workspace


def names(paths):
    return sorted(os.path.relpath(path) for path in paths)


def targets(*paths, force_exclude=False, **options):
    scopes = find_projects(paths, options, force_exclude=force_exclude)
    return names(path for scope in scopes for path in scope.workspace.targets)


def touch(project, *files):
    for name in files:
        project.write(name)


def test_a_named_file_brings_its_whole_project(project):
    touch(project, "pkg/deep/worker.py", "run me.PY", "notes/try.ipynb", "data.csv")
    workspace = Workspace.around([Path("pkg/deep/worker.py")])
    assert workspace.root == project.root
    assert names(workspace.targets) == ["pkg/deep/worker.py"]
    assert names(workspace.files) == ["notes/try.ipynb", "pkg/deep/worker.py", "run me.PY"]


def test_without_a_repository_the_project_is_around_the_package(project, monkeypatch):
    touch(project, "app/pkg/__init__.py", "app/pkg/worker.py", "app/main.py", "other/a.py")
    (project.root / ".git").rmdir()
    monkeypatch.chdir("other")
    workspace = Workspace.around([project.root / "app/pkg/worker.py"])
    assert workspace.root == project.root / "app"
    assert len(workspace.files) == 3


def test_a_home_folder_is_not_searched_whole(project, monkeypatch):
    touch(project, "a.py", "b.py", "pkg/__init__.py", "Downloads/c.py")
    monkeypatch.setenv("HOME", str(project.root))
    assert names(Workspace.around([Path("a.py")]).files) == ["a.py", "b.py", "pkg/__init__.py"]


def test_environments_and_caches_are_skipped(project):
    touch(project, "any/pyvenv.cfg", "any/a.py", "conda/conda-meta/history", "conda/a.py")
    touch(project, ".ipynb_checkpoints/a.ipynb", ".git/a.py", "dist/a.py", "env/a.py")
    assert targets(".") == ["dist/a.py", "env/a.py"]


def test_gitignore_is_honoured_at_every_level(project):
    project.write(".gitignore", "runs/\n*_old.py\n/top.py\n!\n")
    project.write("pkg/.gitignore", b"!kept_old.py\r\nlocal.py\r\n")
    project.write(".git/info/exclude", "mine.py\n")
    touch(project, "runs/a.py", "a_old.py", "top.py", "mine.py", "local.py")
    touch(project, "pkg/top.py", "pkg/kept_old.py", "pkg/b_old.py", "pkg/local.py")
    assert targets(".") == ["local.py", "pkg/kept_old.py", "pkg/top.py"]
    assert targets("pkg") == ["pkg/kept_old.py", "pkg/top.py"]
    assert targets("runs", "top.py") == ["runs/a.py", "top.py"]


@pytest.mark.parametrize(
    "lines",
    [
        "*.py[cod]\n[a-b]*/\n",
        "b/\n!a/\n",
        "a/**/\n",
        "**/\n",
        "/**/b/**/\n",
        "a/*\n!a/b\n",
        "a/\n!a/keep.py\n",
        "*\n!*/\n!keep.py\n",
        "**/b/*.py\nx y.py  \n",
        "a/**\n!a/**/\n!k?ep.py\n",
        "\\#*\n/[!k]*.py\n",
    ],
)
def test_gitignore_hides_what_git_hides(project, lines):
    leaves = ("keep.py", "x y.py", "#z.py")
    touch(project, *(f"{folder}/{leaf}" for folder in (".", "a", "a/b", "c/b") for leaf in leaves))
    project.write(".gitignore", lines)
    project.run("git", "init", "-q")
    listed = project.run("git", "ls-files", "-z", "--others", "--exclude-standard", "*.py").out
    assert targets(".") == sorted(listed.split("\0")[:-1])


def test_a_named_path_beats_an_exclusion_unless_forced(project):
    project.configure('extend-exclude = ["./legacy", "*_pb2.py"]')
    touch(project, "legacy/a.py", "legacy/b_pb2.py", "pkg/legacy/a.py", "pkg/c_pb2.py")
    assert targets(".") == ["pkg/legacy/a.py"]
    assert targets("legacy", "pkg/c_pb2.py") == ["legacy/a.py", "pkg/c_pb2.py"]
    assert targets("legacy/a.py", "legacy", "pkg/c_pb2.py", force_exclude=True) == []


def test_exclude_replaces_the_defaults_and_extend_exclude_adds_to_them(project):
    touch(project, "_build/a.py", "old/a.py")
    assert targets(".", exclude=["old"]) == ["_build/a.py"]
    assert targets(".", extend_exclude=["old"]) == []


def test_patterns_are_relative_to_where_they_were_written(project, monkeypatch):
    project.configure('extend-exclude = ["pkg/a/*.py"]')
    touch(project, "pkg/a/x.py", "pkg/b/x.py", "pkg/c/x.py", "pkg/d/x.py")
    monkeypatch.chdir("pkg")
    assert targets(".", extend_exclude=["b/x.py", str(project.root / "pkg/d")]) == ["c/x.py"]


def test_a_nested_table_governs_its_own_folder(project):
    project.configure("strict = true")
    project.configure('extend-exclude = ["skipped.py"]', "inner")
    project.write("plain/pyproject.toml", "[project]\n")
    touch(project, "plain/skipped.py", "inner/a.py", "inner/skipped.py")
    scopes = [(names(s.workspace.targets), s.settings.strict) for s in find_projects(["."], {})]
    assert scopes == [(["plain/skipped.py"], True), (["inner/a.py"], False)]


def test_links_and_special_files_neither_loop_nor_block(project):
    os.symlink(".", "again")
    os.symlink("nowhere.py", "dangling.py")
    os.symlink("loop.py", "loop.py")
    os.mkfifo("pipe.py")
    workspace, reasons = Workspace.around([Path()]), {}
    for path in workspace.files:
        with pytest.raises(UnreadableError) as caught:
            workspace.load(path)
        reasons[path.name] = caught.value.reason
    assert reasons == {
        "dangling.py": "it is a link to nothing",
        "loop.py": "too many levels of symbolic links",
        "pipe.py": "it is not a regular file",
    }


def test_derived_workspaces_leave_the_first_alone_and_share_its_cache(project):
    a, b = project.write("a.py", "old\n"), project.root / "b.py"
    first = Workspace.around([a])
    second = first.with_files([SourceFile(a, b"new\n")]).retargeted([b])
    assert (first.load(a).code, second.load(a).code) == ("old\n", "new\n")
    assert (second.targets, list(second.files)) == ({b}, [a, b])
    assert second.cache is first.cache
