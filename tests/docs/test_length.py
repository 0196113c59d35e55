from support import ROOT

GENERATED = {ROOT / "docs" / name for name in ("findings.md", "plugins/hooks.md", "providers/options.md")}


def test_the_manual_has_at_most_25000_words():
    """Counted as `wc -w` counts them. To add to the manual, shorten it elsewhere."""
    pages = {ROOT / "README.md", *(ROOT / "docs").rglob("*.md")} - GENERATED
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in pages) <= 25_000
