"""The reference's integer products are exact on every CPU."""

import numpy as np
import onnx
import pytest

from orchestra._reference import saturation
from orchestra._reference.session import reference_session

WEIGHTS = np.random.default_rng(0).choice([-128, -100, 100, 127], (64, 16)).astype(np.int8)
X = np.random.default_rng(1).integers(200, 256, (4, 64)).astype(np.uint8)
EXACT = X.astype(np.int32) @ WEIGHTS.astype(np.int32)
PRODUCTS = {
    "stored": ("int32", "y = MatMulInteger(x, w, xz, wz)", EXACT),
    "no zero point": ("int32", "y = MatMulInteger(x, w)", EXACT),
    "shared": ("int32", "a = MatMulInteger(x, w, xz, wz) b = MatMulInteger(x, w) y = Add(a, b)", 2 * EXACT),
    "to float": ("float", "y = com.microsoft.MatMulIntegerToFloat(x, w, one, one, xz, wz)", EXACT),
    "requantised": (
        "uint8",
        "y = QLinearMatMul(x, one, xz, w, one, wz, step, middle)",
        np.clip(np.rint(EXACT / 4096) + 128, 0, 255),
    ),
}
CONSTANTS = {
    "w": WEIGHTS,
    "xz": np.uint8(0),
    "wz": np.int8(0),
    "one": np.float32(1),
    "step": np.float32(4096),
    "middle": np.uint8(128),
}


@pytest.mark.parametrize("kind", PRODUCTS)
def test_signed_weights_are_made_unsigned_with_no_change_to_the_product(build, monkeypatch, kind):
    monkeypatch.setattr(saturation, "cpu_saturates", lambda: True)
    dtype, body, expected = PRODUCTS[kind]
    path = build(f"(uint8[4,64] x) => ({dtype}[4,16] y) {{ {body} }}", **CONSTANTS)
    assert saturation.make_weights_unsigned(onnx.load(path))
    np.testing.assert_array_equal(reference_session(path, None).run(None, {"x": X})[0], expected)


def test_a_product_of_signed_inputs_is_left_alone(build):
    path = build("(int8[4,64] x) => (int32[4,16] y) { y = MatMulInteger(x, w) }", w=WEIGHTS)
    assert not saturation.make_weights_unsigned(onnx.load(path))
