import pytest

from orchestra._perf_test import flags
from orchestra._perf_test.translation import session_part

ANNOUNCED = {
    "-P -y 3 -Z -T 1 -x 2 --spin_duration_us 0 --spin_backoff_max 100": (
        "Setting intra_op_num_threads to 2",
        "Setting intra op thread affinity as 1",
        "Setting intra-op spin duration to 0 us",
        "Requested intra-op spin backoff max 100 exceeds the runtime limit 64; clamping to 64",
        "Setting intra-op spin backoff max to 64",
        "Disabling intra-op thread spinning between runs",
        "Setting inter_op_num_threads to 3",
    ),
    "--spin_duration_us 5 --spin_backoff_max 2 -D": (
        "Disabling intra-op thread spinning entirely",
        "Ignoring intra-op spin duration because spinning is disabled",
        "Ignoring intra-op spin backoff max because spinning is disabled",
    ),
    "-x 0 -y 2 --spin_duration_us -1": (),
}


@pytest.mark.parametrize("line", ANNOUNCED)
def test_threading_options_are_announced_in_the_old_tools_order(line):
    assert session_part(flags.parse([*line.split(), "m.onnx"])).announcements == ANNOUNCED[line]
