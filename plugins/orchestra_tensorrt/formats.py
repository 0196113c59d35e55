"""The quantised models that TensorRT's parser takes."""

from orchestra.plugin import ModelFormats

# It rejects uint8, a zero point other than 0, and an int32 bias. It fuses what follows a product by itself.
FORMATS = ModelFormats(
    takes_float64=False,
    activations="int8",
    symmetric=True,
    float_bias=True,
    operators=("Conv", "ConvTranspose", "Gemm", "MatMul"),
)
