import runpy

from orchestra.plugin import Option
from support import ROOT

PAGES = ROOT / "docs" / "providers"
generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))


def test_the_page_of_options_is_current():
    page = (PAGES / "options.md").read_text(encoding="utf-8")
    assert page == generate["options_page"](), "run: python docs/generate.py"


def test_each_bundled_provider_has_a_page_that_the_table_leads_to():
    table = (PAGES / "README.md").read_text(encoding="utf-8")
    assert [name for name in generate["bundled"]() if f"]({name}.md)" not in table] == []


def test_an_options_help_stays_in_its_cell():
    option = Option(name="a", aliases=("b",), type="int", minimum=1, default="2", help="x|y\nin C:\\1")
    table = generate["options_table"]((option,))
    assert "| `a`, `b` | whole number, at least 1 | 2 | x\\|y in C:\\1 |" in table
