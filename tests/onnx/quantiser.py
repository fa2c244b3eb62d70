"""One small network, quantised by onnxruntime's own tool in each of its modes."""

import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from graphs import Case, Graph
from numpy.typing import NDArray
from onnxruntime.quantization import QuantFormat, QuantType, quantize_dynamic, quantize_static

SHAPE = [3, 8, 8]


def network(g: Graph) -> str:
    x = g("Relu", g("Conv", "x", g.weights(6, 3, 3, 3) / 5, g.weights(6), pads=[1] * 4))
    branch = g("LeakyRelu", g("Conv", x, g.weights(6, 1, 3, 3) / 3, group=6, pads=[1] * 4))
    gated = g("Mul", g("Add", x, branch), g("Sigmoid", g("GlobalAveragePool", x)))
    pools = [g(pool, gated, kernel_shape=[2, 2], strides=[2, 2]) for pool in ("MaxPool", "AveragePool")]
    tokens = g("Reshape", g("Concat", *pools, axis=1), [0, 12, 16])
    tokens = g("Add", g("MatMul", tokens, g.weights(16, 4) / 4), g.weights(4))
    return g("Gemm", g("Flatten", g("Tanh", tokens)), g.weights(5, 48) / 7, g.weights(5), transB=1)


class Calibration:
    def __init__(self) -> None:
        self.inputs = list(np.random.default_rng(2).normal(size=(8, 1, *SHAPE)).astype(np.float32))

    def get_next(self) -> dict[str, NDArray[np.float32]] | None:
        return {"x": self.inputs.pop()} if self.inputs else None


def quantised_models(folder: Path) -> Iterator[tuple[str, Path]]:
    logging.disable(logging.WARNING)
    source, target = folder / "float.onnx", folder / "quantised.onnx"
    onnx.save(onnx.shape_inference.infer_shapes(Case("network", SHAPE, network).model(21, None)), source)
    signed, unsigned = QuantType.QInt8, QuantType.QUInt8
    # Seven bits keep onnxruntime from saturating on CPUs without VNNI.
    static: list[dict[str, Any]] = [
        {"quant_format": form, "activation_type": activations, "weight_type": weights, "reduce_range": True, **more}
        for form in (QuantFormat.QDQ, QuantFormat.QOperator)
        for activations, weights, more in [
            (signed, signed, {}),
            (unsigned, signed, {"per_channel": True}),
            (unsigned, unsigned, {}),
        ]
    ]
    static += [
        {"activation_type": QuantType.QUInt16, "weight_type": QuantType.QInt16},
        {"weight_type": QuantType.QInt4, "per_channel": True},
        {"op_types_to_quantize": ["Conv"]},
        {"extra_options": {"AddQDQPairToWeight": True, "DedicatedQDQPair": True}, "per_channel": True},
    ]
    for options in static:
        quantize_static(source, target, Calibration(), **options)
        yield f"quantize_static {options}", target
    dynamic: list[dict[str, Any]] = [
        {"weight_type": unsigned},
        {"per_channel": True, "reduce_range": True, "op_types_to_quantize": ["MatMul"]},
    ]
    for options in dynamic:
        quantize_dynamic(source, target, **options)
        yield f"quantize_dynamic {options}", target
