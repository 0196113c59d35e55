"""How far the NPU's operators are off. Most are given about twice what its simulator shows."""

from orchestra.plugin import Approximation

_PRODUCTS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_TABLES = ("HardSwish", "Elu", "Exp", "Sin", "Cos", "Atan")  # They are 2 to 5 steps off.
# The provider overrides the first two's scales (`OverrideQuantParams`), and the compiler the third's.
_FIXED_RANGES = {"Sigmoid": (0.0, 1.0), "Tanh": (-1.0, 1.0), "HardSigmoid": (0.0, 1.0)}

APPROXIMATIONS = (
    # After a product in fp16, both are 0.0038 of their range off. Alone, they are five times closer.
    *(Approximation(operator=name, error=2**-8) for name in ("Tanh", "Sigmoid")),
    Approximation(operator="Softmax", error=2**-8, when="8-bit"),
    # After a product, it gives for every fourth integer the next one's result.
    *(Approximation(operator=name, error=2**-7, when="8-bit", share_of="input") for name in ("Gelu", "Erf")),
    # Half a step, as it rounds its bias apart from the rest.
    Approximation(operator="LayerNormalization", error=2**-9, when="8-bit"),
    Approximation(operator="LayerNormalization", error=2**-17, when="16-bit"),
    # Half a step, as it may round the wrong way.
    Approximation(operator="LpNormalization", error=2**-9, when="8-bit"),
    Approximation(operator="LeakyRelu", error=2**-15, when="16-bit"),
    Approximation(operator="BatchNormalization", error=2**-9, when="16-bit"),
    *(
        Approximation(operator=name, error=2**-15, when="16-bit", fixed_range=span)
        for name, span in _FIXED_RANGES.items()
    ),
    *(Approximation(operator=name, error=2**-13, when="16-bit") for name in _TABLES),
    *(Approximation(operator=name, error=2**-10, when="16-bit") for name in ("Softmax", "Gelu", "Erf")),
    Approximation(operator="Softplus", error=2**-8, when="16-bit"),
    *(Approximation(operator=name, error=2**-6, when="16-bit") for name in _PRODUCTS),
    *(Approximation(operator=name, error=2**-4, when="wide weights") for name in _PRODUCTS),
)
