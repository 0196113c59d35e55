"""A plugin provider of our own, which runs float Mul and misbehaves on request.

It takes the name that it is registered under, has device and pinned memory that "cuda" bindings reach,
and writes no EPContext node unless asked. Device memory is scrambled, so only the runtime's copy reads it.

Each switch is a provider option, or else the environment variable `TEST_EP_<KEY>`. Other options are
ignored. Requests are counted for each session, and `X_after = N` spares the first N.

| Switch | Effect |
|---|---|
| `compiles` | Write EPContext nodes, and load them |
| `echo_file` | Append every session config entry, as `key=value` |
| `report` | Write this text as VitisAI's assignment report, if its disk cache is on |
| `trace_file` | Append the events below, for the whole process |
| `leak_bytes`, `leak_session_bytes` | Leak resident memory for each request, or session |
| `leak_every`, `leak_until` | Leak `leak_bytes` only on every Nth request, or only on the first N |
| `cache_bytes`, `cache_requests` | Keep memory for each request, and free it all on every Nth |
| `stall_copy_ms` | Sleep once in a copy to the device, during which Python's binding holds the GIL |
| `leak_fd`, `leak_thread` | Leak one for every N requests |
| `corrupt_after`, `corrupt_value` | Add the value (1 by default, or `nan`) to each element of each product |
| `skip_output`, `first_row_only` | Leave all of the output unwritten, or all but its first row |
| `stale`, `stale_by` | Give the first answer for ever, or the one of N requests ago (at most 15) |
| `stale_buffer` | Give the first answer that it gave for an input at the same address |
| `crossed` | While requests overlap, give the last answer that was computed for another |
| `wrong_every`, `wrong_overlapped` | Add 1 to the last element of one answer in N, or of any that overlap |
| `skip_every` | Leave one answer in N unwritten |
| `jitter` | Vary the last three bits of each element, which is no fault |
| `crash_after`, `hang_after` | Die of SIGSEGV, or never return |
| `fail_after`, `fail_every` | Return an error: "test provider: planted failure" |
| `stall_after`, `stall_ms` | Sleep once (for a second by default) |
| `delay_us` | Sleep in each request |
| `after_s` | Hold back every fault of a request until the session is this old |

Events, where a MEMORY is `host`, `pinned` or `device`: `session_create`, `session_release`,
`factory_release`, `alloc MEMORY BYTES`, `free MEMORY BYTES`, `copy FROM TO BYTES`,
`compute LEFT RIGHT OUTPUT`, and `stream_create`, `stream_flush` and `stream_release` with a decimal address.
"""

from pathlib import Path

from rig.cache import cached
from rig.compiler import NATIVE, compile_provider

LIBRARY = "libtest_provider.so"


def test_provider_library() -> Path:
    files = sorted((NATIVE / "provider").iterdir())

    def build(folder):
        sources = [file for file in files if file.suffix == ".c"]
        # Leaked threads go on running its code after the runtime has closed it.
        compile_provider(folder / LIBRARY, *sources, "-fvisibility=hidden", "-Wl,-z,nodelete")

    return cached("provider", [*files, Path(__file__)], build) / LIBRARY


# Its name would make pytest collect it from any test module that imports it.
test_provider_library.__test__ = False
