"""Small seeded networks, each as an ONNX model and as plain NumPy."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def onnx_model(nodes, inputs, outputs, arrays):
    """An ONNX model of `nodes`, each (operator, inputs, output[, attributes]). `inputs` maps names to examples."""
    made = [
        helper.make_node(operator, reads.split(), gives.split(), **(attributes[0] if attributes else {}))
        for operator, reads, gives, *attributes in nodes
    ]
    takes = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(array.dtype), [1, *array.shape[1:]])
        for name, array in inputs.items()
    ]
    gives = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs.split()]
    stored = [numpy_helper.from_array(np.asarray(array), name) for name, array in arrays.items()]
    graph = helper.make_graph(made, "small", takes, gives, stored)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def noise(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape).astype("f4")


class Mlp:
    """Two layers, whose result is `z`. With `positions`, the inputs are tokens and the first layer is an embedding."""

    def __init__(self, width, inputs=6, positions=None):
        self.weights = {"w1": noise(1, 5, 4), "w2": noise(2, 4, width)}
        if positions:
            self.x = np.random.default_rng(3).integers(5, size=(inputs, positions))
            first = [("Gather", "w1 x", "a")]
        else:
            self.x = noise(3, inputs, 5)
            first = [("MatMul", "x w1", "a")]
        self.nodes = [*first, ("LeakyRelu", "a", "h", {"alpha": 0.25}), ("MatMul", "h w2", "z")]

    def onnx(self, tail=(), outputs="z", other_inputs=None, **arrays):
        return onnx_model([*self.nodes, *tail], {"x": self.x} | (other_inputs or {}), outputs, self.weights | arrays)

    def z(self, weights=None):
        w1, w2 = (weights or self.weights).values()
        a = w1[self.x] if self.x.dtype.kind == "i" else product(self.x, w1)
        return product(np.where(a < 0, a * np.float32(0.25), a), w2)


def product(a, b):
    """A matrix product in f32, with infinity and NaN as plain arithmetic gives them."""
    return (a[..., :, None] * b).sum(-2, dtype="f4")


def flips(weights):
    """Every flip of every weight: its address, and the weights that it leaves."""
    for name, array in weights.items():
        for index, bit in np.ndindex(array.size, 32):
            faulty = array.copy()
            faulty.reshape(-1).view("u4")[index] ^= np.uint32(1 << bit)
            yield (name, index, bit), weights | {name: faulty}


def softmax(z):
    powers = np.exp(z - z.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def sigmoid(z):
    return 1 / (1 + np.exp(-z))
