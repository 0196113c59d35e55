import runpy

import pytest

from orchestra.plugin import Option
from support import ROOT

generate = runpy.run_path(str(ROOT / "docs" / "generate.py"))
OPTIONS = generate["bundled_options"]()


@pytest.mark.parametrize("name", OPTIONS)
def test_page_holds_the_plugins_current_options(name):
    page = (ROOT / "docs" / "providers" / f"{name}.md").read_text(encoding="utf-8")
    assert page == generate["rewritten"](page, OPTIONS[name]), "run: python docs/generate.py"


def test_only_the_marked_part_is_rewritten_and_help_stays_in_its_cell():
    option = Option(name="a", aliases=("b",), type="int", minimum=1, default="2", help="x|y\nin C:\\1")
    page = generate["rewritten"]("before\n<!-- options -->\nstale\n<!-- /options -->\nafter", (option,))
    assert page.startswith("before\n") and page.endswith("\nafter") and "stale" not in page
    assert "| `a`, `b` | whole number, at least 1 | 2 | x\\|y in C:\\1 |" in page


def test_page_without_markers_is_an_error():
    with pytest.raises(ValueError, match="<!-- options -->"):
        generate["rewritten"]("# A page", ())
