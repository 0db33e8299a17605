"""The hooks, through the real `pre-commit try-repo`."""

import pytest

pytestmark = pytest.mark.executes

CONFIGURED = """\
import yaml
from torch.utils.data import DataLoader, IterableDataset


class Stream(IterableDataset):
    def __iter__(self):
        yield 1


if __name__ == "__main__":
    workers = yaml.safe_load(open("load.yaml"))["workers"]
    list(DataLoader(Stream(), num_workers=workers))
"""


def commit(project):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    for command in (("init", "-q"), ("add", "."), (*identity, "commit", "-qm", "Start")):
        assert project.run("git", *command).status == 0


def test_try_repo_shows_the_finding_when_only_the_launcher_changed(race, repository, tmp_path):
    commit(race)
    race.replace("main.py", "range(2)", "range(3)")
    race.run("git", "add", "main.py")
    result = race.python(
        "-m", "pre_commit", "try-repo", str(repository), PRE_COMMIT_HOME=str(tmp_path / "home")
    )
    assert result.status == 1
    assert result.out.count("worker.py:9:9: TMP301") == 2, "once for each hook"


def test_the_installed_hooks_check_and_fix_what_changed(race, repository, tmp_path, notebook):
    # `try-repo` builds its environment anew on each call, so these runs share an installed one.
    revision = race.run("git", "-C", str(repository), "rev-parse", "HEAD").out.strip()
    hooks = "[{id: torchmp-lint}, {id: torchmp-lint-fix}]"
    config = f"repos: [{{repo: '{repository}', rev: '{revision}', hooks: {hooks}}}]\n"
    race.write(".pre-commit-config.yaml", config)
    race.write("stale.ipynb", notebook("x = 1  # noqa: TMP301"))
    race.add_race("old")
    race.configure('extend-exclude = ["old"]')
    commit(race)

    def hook(name, *files):
        command = ("-m", "pre_commit", "run", name, "--files", *files)
        return race.python(*command, PRE_COMMIT_HOME=str(tmp_path / "home"))

    assert "worker.py:9:9: TMP301" in hook("torchmp-lint", "worker.py").out
    assert "stale.ipynb:cell 1:1:8: TMP002" in hook("torchmp-lint", "stale.ipynb").out
    assert hook("torchmp-lint", "old/worker.py").status == 0

    race.write("load.py", CONFIGURED)
    race.write("load.yaml", "workers: 2\n")
    assert "load.py:12:10: TMP502" in hook("torchmp-lint", "load.yaml").out
    race.write("uv.lock", "[[package]]\nname = 0 0\n")
    assert hook("torchmp-lint", "uv.lock", "pyproject.toml", ".pre-commit-config.yaml").status == 0

    assert "--vendor-runtime" in hook("torchmp-lint-fix", "worker.py").out
    assert "torchmp_runtime" not in race.read("worker.py")
    race.write("requirements.txt", "torchmp-lint\n")
    assert "files were modified by this hook" in hook("torchmp-lint-fix", "worker.py").out
    assert "torchmp_runtime" in race.read("worker.py")
    assert hook("torchmp-lint-fix", "worker.py", "main.py").status == 0
