"""The only module that touches ONNX Runtime's private attributes. Each use has a public fallback.

The public wrappers cost more than a tiny model does: `run_with_iobinding` doubles a 3 µs request, and with
run options it throws and catches a C++ exception every time.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from typing import Any

import onnxruntime as ort

RuntimeCall = Callable[[], Any]


def _private(owner: object, name: str) -> Any:
    return None if os.environ.get("ORCHESTRA_PUBLIC_API_ONLY") else getattr(owner, name, None)


def bound_run(session: Any, binding: Any, run_options: Any, *, has_entries: bool) -> RuntimeCall:
    run = getattr(_private(session, "_sess"), "run_with_iobinding", None)
    compiled = _private(binding, "_iobinding")
    if run and compiled:
        return partial(run, compiled, run_options)
    return partial(session.run_with_iobinding, binding, run_options if has_entries else None)


def fed_run(
    session: Any, inputs: dict[str, Any], binding: Any, outputs: dict[str, tuple[str, int]], run_options: Any
) -> RuntimeCall | None:
    """Give a run that copies its own inputs, and writes to the binding's outputs. None means bind them.

    `outputs` are in the binding's order, each with the device for it if it has no buffer.
    """
    if not (run := getattr(_private(session, "_sess"), "run_with_ortvaluevector", None)):
        return None
    results = binding.get_outputs_as_ortvaluevector()  # The binding's own list, not a copy.
    values = type(results)()
    for value in inputs.values():
        values.push_back(value._get_c_value())
    devices = [ort.OrtDevice.make(*device)._get_c_device() for device in outputs.values()]
    return partial(run, run_options, list(inputs), values, list(outputs), results, devices)


def plain_run(session: Any, names: list[str], feed: dict[str, Any], run_options: Any) -> RuntimeCall:
    return partial((_private(session, "_sess") or session).run, names, feed, run_options)


def array_binder(binding: Any) -> Callable[[str, Any], None]:
    """Give a function that binds an array as an input. Its caller must keep the array alive."""
    bind: Callable[[str, Any], None] | None = getattr(_private(binding, "_iobinding"), "bind_input", None)
    return bind or binding.bind_cpu_input


def output_binder(binding: Any, name: str, device_type: str, device_id: int) -> RuntimeCall:
    compiled = _private(binding, "_iobinding")
    device = _private(ort.OrtDevice.make(device_type, device_id), "_get_c_device")
    if compiled and device:
        return partial(compiled.bind_output, name, device())
    return partial(binding.bind_output, name, device_type, device_id)
