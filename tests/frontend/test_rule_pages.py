"""Rules, their pages and their fixtures are one set."""

from torchmp_lint.frontends.output.rule_pages import documents
from torchmp_lint.rules import RULES


def test_the_pages_in_docs_are_current(checkout):
    saved = {path.name: path.read_text("utf-8") for path in (checkout / "docs/rules").iterdir()}
    assert saved == documents(), "run `make docs`"


def test_every_rule_about_programs_has_fixtures_and_every_fixture_a_rule(checkout):
    cases = [path.parent for path in (checkout / "fixtures").glob("*/*/case.json")]
    about_programs = {rule.name for code, rule in RULES.items() if not code.startswith("TMP0")}
    assert {case.parent.name for case in cases} == about_programs
    assert all((case / twin).is_dir() for case in cases for twin in ("bad", "good"))


def test_explain_prints_the_page_in_docs(project, checkout):
    for code, rule in RULES.items():
        page = (checkout / f"docs/rules/{rule.name}.md").read_text("utf-8")
        assert project.lint("--explain", code).out == page
        assert project.lint("--explain", rule.name).out == page


def test_list_rules_has_a_row_for_each(project):
    rows = [line.split()[:2] for line in project.lint("--list-rules").out.splitlines()[1:]]
    assert rows == [[code, rule.name] for code, rule in sorted(RULES.items())]
