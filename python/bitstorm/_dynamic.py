"""Plain modules that compute what PyTorch's dynamically quantised layers and its quantised batch norm do, since no
exporter takes those layers.
"""

from typing import Any

import torch

from . import _quantised
from ._derived import Recipe

#: PyTorch's kernels quantise an input with no smaller scale than this.
LEAST_SCALE = 6.1e-5


class StandIn(torch.nn.Module):
    """A layer's real weights and biases, as parameters."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        for name, tensor in _quantised.packed(layer).items():
            self.register_parameter(name, None if tensor is None else torch.nn.Parameter(tensor.dequantize().detach()))
        is_rounded = any(name.endswith(".scale") for name in _quantised.tensors(layer))
        # The kernels for x86 use seven bits of an input, so that their sums of 16 bits cannot saturate.
        self.steps = (255 if torch.backends.quantized.engine == "qnnpack" else 127) * is_rounded

    def product(self, x: Any, suffix: str = "") -> Any:
        """Rounds `x` with a scale and a zero point from its own range, and applies the weights whose names end so."""
        if self.steps:
            low, high = x.amin(dim=tuple(range(x.dim()))).clamp(max=0), x.amax(dim=tuple(range(x.dim()))).clamp(min=0)
            scale = ((high - low) / self.steps).clamp(min=LEAST_SCALE)
            zero = (-low / scale).round()
            x = (((x / scale).round() + zero).clamp(0, 255) - zero) * scale
        return torch.nn.functional.linear(x, getattr(self, f"weight{suffix}"), getattr(self, f"bias{suffix}"))


class Linear(StandIn):
    def forward(self, x: Any) -> Any:
        return self.product(x)


class LinearReLU(StandIn):
    def forward(self, x: Any) -> Any:
        return self.product(x).relu()


class Recurrent(StandIn):
    """An LSTM or a GRU."""

    def __init__(self, layer: Any) -> None:
        super().__init__(layer)
        self.is_lstm, self.batch_first = layer.mode == "LSTM", layer.batch_first
        self.num_layers, self.hidden_size = layer.num_layers, layer.hidden_size
        self.directions = ["", "_reverse"][: 1 + layer.bidirectional]

    def forward(self, x: Any, start: Any = None) -> tuple[Any, Any]:
        x = x.transpose(0, 1) if self.batch_first else x
        ends: list[tuple[Any, Any]] = []
        if start is None:
            start = x.new_zeros(2, self.num_layers * len(self.directions), x.shape[1], self.hidden_size)
        elif not self.is_lstm:
            start = (start, start)
        for layer in range(self.num_layers):
            sides = []
            for direction in self.directions:
                state, outputs = (start[0][len(ends)], start[1][len(ends)]), {}
                steps = list(enumerate(self.product(x, f"_ih_l{layer}{direction}").unbind()))
                for time, own in reversed(steps) if direction else steps:
                    state = self.step(own, self.product(state[0], f"_hh_l{layer}{direction}"), *state)
                    outputs[time] = state[0]
                ends.append(state)
                sides.append(torch.stack([outputs[time] for time in sorted(outputs)]))
            x = torch.cat(sides, dim=2)
        hidden, cells = (torch.stack(part) for part in zip(*ends, strict=True))
        return x.transpose(0, 1) if self.batch_first else x, (hidden, cells) if self.is_lstm else hidden

    def step(self, of_input: Any, of_hidden: Any, hidden: Any, cell: Any) -> tuple[Any, Any]:
        if self.is_lstm:
            take, keep, new, give = (of_input + of_hidden).chunk(4, dim=1)
            cell = keep.sigmoid() * cell + take.sigmoid() * new.tanh()
            return give.sigmoid() * cell.tanh(), cell
        reset, keep, _ = (of_input + of_hidden).sigmoid().chunk(3, dim=1)
        new = (of_input.chunk(3, dim=1)[2] + reset * of_hidden.chunk(3, dim=1)[2]).tanh()
        return (hidden - new) * keep + new, cell


class BatchNorm(torch.nn.Module):
    """A quantised batch norm that was not fused with a convolution."""

    def __init__(self, layer: Any) -> None:
        super().__init__()
        self.weight, self.bias, self.eps = layer.weight, layer.bias, layer.eps
        for name in ["running_mean", "running_var"]:
            self.register_buffer(name, getattr(layer, name))
        self.scale, self.zero_point = float(layer.scale), int(layer.zero_point)
        self.has_relu = "ReLU" in type(layer).__name__

    def forward(self: Any, x: Any) -> Any:
        stored = self.running_mean, self.running_var, self.weight, self.bias
        y = torch.nn.functional.batch_norm(x.dequantize(), *stored, eps=self.eps)
        return torch.quantize_per_tensor(y.relu() if self.has_relu else y, self.scale, self.zero_point, torch.quint8)


STAND_INS = {"Linear": Linear, "LinearReLU": LinearReLU, "LSTM": Recurrent, "GRU": Recurrent}


def make_plain(module: Any, prefix: str = "") -> tuple[Any, dict[str, Recipe]]:
    """`module` with a stand-in for each layer that needs one, and how each stand-in's weights are stored."""
    kind = type(module)
    if _quantised.is_quantised(module) and isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
        return BatchNorm(module), {}
    if _quantised.is_quantised(module) and "dynamic" in kind.__module__.split(".") and kind.__name__ in STAND_INS:
        plain = _quantised.tensors(module)
        weights = [name for name in _quantised.packed(module) if name.startswith("weight")]
        return STAND_INS[kind.__name__](module), {prefix + it: _quantised.recipe(prefix, it, plain) for it in weights}
    recipes: dict[str, Recipe] = {}
    for name, child in module.named_children():
        stand_in, own = make_plain(child, f"{prefix}{name}.")
        setattr(module, name, stand_in)
        recipes |= own
    return module, recipes
