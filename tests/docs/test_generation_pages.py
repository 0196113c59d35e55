import re

import pytest

import orchestra
from support import ROOT

CONFIGS = [
    block
    for page in ("generation.md", "llm-tutorial.md")
    for block in re.findall(
        r"```toml\n(.*?)```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.DOTALL
    )
]


@pytest.mark.parametrize("text", CONFIGS, ids=range(len(CONFIGS)))
def test_each_config_on_the_pages_loads_as_a_generation_or_a_stream(tmp_path, text):
    (tmp_path / "config.toml").write_text(text, encoding="utf-8")
    assert all(
        s.generate or s.stream for s in orchestra.load_config(tmp_path / "config.toml").sessions.values()
    )
