"""noqa comments: obeying them, finding the unused ones, and adding them."""

import pytest

STEP = "optimizer.step()"


@pytest.mark.parametrize(
    ("statement", "codes"),
    [
        (f"{STEP}  # noqa", []),
        (f"{STEP}  # noqa: TMP301", []),
        (f"{STEP}  # noqa: TMP301 Hogwild on purpose", []),
        (f"{STEP}  # type: ignore # NOQA:E501,TMP3 - why", []),
        (f"{STEP} \\\n            ; pass  # noqa: TMP301", []),
        (f"{STEP}\n# torchmp-lint: noqa", []),
        (f"{STEP}\n# torchmp-lint: noqa: TMP301 Hogwild on purpose", []),
        (f"{STEP}  # noqa: E501", ["TMP301"]),
        (f"{STEP}; '# noqa: TMP301'", ["TMP301"]),
        (f"{STEP}\n'''\n# torchmp-lint: noqa\n'''", ["TMP301"]),
        (f"{STEP}  # noqa: TMP101", ["TMP301", "TMP002"]),
        (f"{STEP}  # noqa: TMP301, TMP999", ["TMP002"]),
        (f"{STEP}  # noqa: TMP301, TMP101, TMP002", []),
        (f"{STEP}\n# noqa: TMP301", ["TMP301", "TMP002"]),
        (f"{STEP}\n# torchmp-lint: noqa: TMP1", ["TMP301", "TMP002"]),
    ],
)
def test_what_a_comment_suppresses(race, statement, codes):
    race.replace("worker.py", STEP, statement)
    assert [found[0] for found in race.found()] == codes


def test_a_suppressed_finding_is_neither_fixed_nor_shown_through_its_launcher(race):
    race.replace("worker.py", STEP, f"{STEP}  # noqa: TMP301")
    before = race.read("worker.py")
    assert race.found("main.py") == race.found("worker.py") == race.found("--fix") == []
    assert race.read("worker.py") == before


def test_a_rule_that_is_off_leaves_its_comments_alone(project):
    project.write("a.py", "x = 1  # noqa: TMP301\n")
    assert project.found() == [("TMP002", "a.py", 1)]
    assert project.found("--ignore", "TMP301") == project.found("--ignore", "TMP002") == []


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("x = 1  # noqa: TMP301 on purpose\r\n", "x = 1\r\n"),
        ("x = 1  # noqa: TMP301, E501 long", "x = 1  # noqa: E501 long"),
        ("x = 1  # why # noqa: TMP301\n", "x = 1  # why\n"),
        ("x = 1  # noqa: TMP301  # type: ignore\n", "x = 1  # type: ignore\n"),
        ("x = 1  # noqa: TMP301  # noqa: TMP101\n", "x = 1\n"),
        ("# torchmp-lint: noqa: TMP301\nx = 1\n", "x = 1\n"),
    ],
)
def test_fix_removes_only_the_unused_part(project, before, after):
    project.write("a.py", before.encode())
    assert (project.lint("--fix").status, project.read("a.py")) == (0, after)


def test_removing_a_comment_composes_with_the_other_fixes(race):
    race.replace("worker.py", STEP, f"{STEP}  # noqa: TMP101")
    assert "2 findings fixed in 1 file, 0 left" in race.lint("--fix").out
    assert "noqa" not in race.read("worker.py")
    assert race.found() == []


def test_a_comment_is_kept_while_the_launcher_cannot_be_read(race):
    race.replace("worker.py", STEP, f"{STEP}  # noqa: TMP301")
    race.replace("main.py", "share_memory()", "share_memory(")
    race.lint("--fix")
    race.lint("--fix", "worker.py")
    assert "# noqa: TMP301" in race.read("worker.py")


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (STEP, f"{STEP}  # noqa: TMP301"),
        (f"{STEP}  # why", f"{STEP}  # why  # noqa: TMP301"),
        (f"{STEP}  # noqa: E501 long", f"{STEP}  # noqa: E501, TMP301 long"),
        (f"{STEP}; '''a\nb'''", f"{STEP}; '''a\nb'''  # noqa: TMP301"),
    ],
)
def test_add_noqa_adopts_the_present_findings(race, before, after):
    original = race.read("worker.py")
    race.replace("worker.py", STEP, before)
    result = race.lint("--add-noqa")
    assert (result.status, race.read("worker.py")) == (0, original.replace(STEP, after))
    assert "1 finding suppressed in 1 file" in result.out
    assert race.found() == []
