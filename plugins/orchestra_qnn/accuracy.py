"""How far the NPU's operators are off, at about twice what its simulator shows."""

from orchestra.plugin import Approximation

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")

APPROXIMATIONS = (
    Approximation(operator="Tanh", error=2**-8),
    Approximation(operator="Sigmoid", error=2**-9),
    Approximation(operator="Softmax", error=2**-8, when="8-bit"),
    *(Approximation(operator=name, error=2**-10, when="16-bit") for name in ("Softmax", "Gelu", "Erf")),
    *(Approximation(operator=name, error=2**-6, when="16-bit") for name in _PRODUCTS),
    *(Approximation(operator=name, error=2**-4, when="wide weights") for name in _PRODUCTS),
)
