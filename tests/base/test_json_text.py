import json

import pytest

from orchestra._base.json_text import json_pieces


@pytest.mark.parametrize("count", [0, 1, 200, 201])
def test_a_result_reads_back_the_same_however_many_cases_it_has(count):
    document = {"format": 1, "cases": [{"id": f"é\n{n}", "findings": []} for n in range(count)], "host": {}}
    assert json.loads("".join(json_pieces(document, 2))) == document


def test_very_many_cases_get_a_line_each():
    lines = "".join(json_pieces({"cases": [{"id": n, "more": [1]} for n in range(300)]}, 2)).splitlines()
    assert '{"id": 7, "more": [1]},' in lines
