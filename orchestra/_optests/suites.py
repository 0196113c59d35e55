"""Writing a built-in suite as a tree of ONNX tests."""

from __future__ import annotations

import contextlib
import functools
import itertools
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from orchestra._data.convert import write_data_set
from orchestra._optests.specimen import DATA_SET, InvalidModelError, Specimen, contradiction
from orchestra._protocol.conformance import ONNX_SUITE, CaseFiles, selects
from orchestra._protocol.optests import WriteSuite

_RTOL, _ATOL = 1e-3, 1e-5
_OLDEST_TRIED = 17
_OPERANDS = {("A", "B"), ("X", "Y"), ("condition", "X", "Y")}
"""The inputs of operators for which none is a parameter."""


def write_suite(asked: WriteSuite) -> Iterator[CaseFiles | None]:
    if asked.suite == ONNX_SUITE:
        return itertools.islice(_of_onnx(asked), asked.start, None)
    return _generated(asked)


def _files(test_id: str, sets: int = 1) -> CaseFiles:
    data = tuple(f"{test_id}/{DATA_SET[:-1]}{index}" for index in range(sets))
    return CaseFiles(id=test_id, model=f"{test_id}/model.onnx", data=data)


def _generated(asked: WriteSuite) -> Iterator[CaseFiles | None]:
    from orchestra._optests.generated.suite import GeneratedTest, generate, places

    running: dict[str, Iterator[GeneratedTest | None]] = {}
    for operator, number in places(asked.count, asked.only)[asked.start :]:
        if operator not in running:
            running = {operator: generate(operator, asked.seed, number)}
        test = next(running[operator])
        if test is None or not selects(asked.only, test.id, [operator]):
            yield None
            continue
        test.specimen.write(Path(asked.folder, test.id), test.expected)
        disputed = "" if test.unspecified else contradiction(test.specimen, test.expected)
        yield replace(_files(test.id), unspecified=test.unspecified, disputed=disputed)


def _of_onnx(asked: WriteSuite) -> Iterator[CaseFiles]:
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings(action="ignore"):
        cases = collect_testcases(None)
    for case in sorted({case.name: case for case in cases}.values(), key=lambda case: case.name):
        assert case.model is not None
        _fit_to_runtime(case.model)
        graph, sets = case.model.graph, []
        for inputs, outputs in case.data_sets or ():
            sets.append((_named(graph.input, inputs), _named(graph.output, outputs)))
        forms = {case.name: case.model}
        if len(sets) == 1 and (constant := _with_constant_parameters(case.model, sets[0][0])):
            forms[f"{case.name}-constant"] = constant
        for name, model in forms.items():
            if selects(asked.only, name, [node.op_type for node in graph.node]):
                files = _files(name, len(sets))
                for folder, (given, expected) in zip(files.data, sets, strict=True):
                    write_data_set(Path(asked.folder, folder), model, given, expected)
                Path(asked.folder, files.model).write_bytes(model.SerializeToString())
                rtol = case.rtol if case.rtol > _RTOL else None
                yield replace(files, rtol=rtol, atol=case.atol if case.atol > _ATOL else None)


@functools.cache
def _newest_opset() -> int:
    """Give the newest opset that the runtime loads, which the `onnx` package may be ahead of."""
    for version in range(onnx.defs.onnx_opset_version(), _OLDEST_TRIED, -1):
        text = f'<ir_version: 8, opset_import: ["" : {version}]> g (float x) => (float y) {{ y = Neg(x) }}'
        with contextlib.suppress(InvalidModelError):
            Specimen(onnx.parser.parse_model(text), {"x": np.zeros((), np.float32)}).run_on_cpu()
            return version
    return _OLDEST_TRIED


def _fit_to_runtime(model: onnx.ModelProto) -> None:
    """ONNX writes each test for its operator's latest version. Many are valid in an older one."""
    for entry in model.opset_import:
        if not entry.domain and (version := entry.version) > _newest_opset():
            entry.version = _newest_opset()
            try:
                onnx.checker.check_model(model, full_check=True)
            except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError):
                entry.version = version


def _named(declared: Any, values: Any) -> dict[str, Any]:
    return {entry.name: _value(value) for entry, value in zip(declared, values, strict=False)}


def _value(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list):
        return [_value(item) for item in value]
    return np.asarray(value) if isinstance(value, np.generic | int | float) else value


def _with_constant_parameters(model: onnx.ModelProto, inputs: dict[str, Any]) -> onnx.ModelProto | None:
    """Make all inputs of a lone node but the first constant, as axes, pads and weights are in real models."""
    if len(model.graph.node) != 1 or not onnx.defs.has((node := model.graph.node[0]).op_type, node.domain):
        return None
    formal = onnx.defs.get_schema(node.op_type, node.domain).inputs
    variadic = any(each.option == type(each.option).Variadic for each in formal)
    if variadic or tuple(each.name for each in formal) in _OPERANDS:
        return None
    tensors = [entry.name for entry in model.graph.input[1:] if entry.type.HasField("tensor_type")]
    names = [name for name in tensors if isinstance(inputs.get(name), np.ndarray)]
    if not names:
        return None
    constant = onnx.ModelProto()
    constant.CopyFrom(model)
    constant.ir_version = max(model.ir_version, 4)  # Before that, every constant had to be an input too.
    del constant.graph.input[:]
    constant.graph.input.extend(entry for entry in model.graph.input if entry.name not in names)
    constant.graph.initializer.extend(numpy_helper.from_array(inputs[name], name) for name in names)
    return constant
