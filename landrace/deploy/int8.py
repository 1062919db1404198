"""Quantize as many of an ONNX file's layers as leaves its answers as good as they were."""

import tempfile
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import onnx
from numpy.typing import NDArray
from onnxruntime import quantization

from landrace.data.images import Pixels
from landrace.deploy.onnx import quietly
from landrace.deploy.runtime import OnnxNetwork, Outputs, as_input

FLOAT_SHARES = (0.0, 0.1, 0.25, 0.5, 0.75)
MOST_LOST, MOST_CHANGED = 0.005, 0.02
"""Of the accuracy, and of the answers or of the verdicts on familiarity."""
_CALIBRATION_IMAGES = 64


class Quantized(NamedTuple):
    """An int8 file."""

    content: bytes
    float_layers: int
    outputs: Outputs
    as_good: bool


def _layers(graph: Any, operator: str) -> list[str]:
    """Those that suffer most come first: the depthwise ones, and then from the input on."""
    constants = {tensor.name for tensor in graph.initializer}
    own = [
        node
        for node in graph.node
        if node.op_type == operator
        and node.input[1] in constants
        and "familiarity" not in node.name
    ]
    own.sort(key=lambda node: not any(a.name == "group" and a.i > 1 for a in node.attribute))
    return [node.name for node in own]


def _between(graph: Any, convolutions: list[str]) -> list[str]:
    """With the operators that only follow these, which keeps a ResNet in integers throughout."""
    names, outputs = list(convolutions), set[str]()
    for node in graph.node:
        follows = node.op_type in ("Relu", "Add", "MaxPool") and outputs.issuperset(node.input)
        if follows or node.name in convolutions:
            names += [node.name] * follows
            outputs.update(node.output)
    return names


def _quantized(model: bytes, layers: list[str], pixels: Pixels | None) -> bytes:
    """With `pixels` to find their ranges on, convolutions. Without, matrix products."""
    # Processors without VNNI overflow on full eight-bit weights.
    shared = {"per_channel": True, "reduce_range": True, "nodes_to_quantize": layers}
    with quietly(), tempfile.TemporaryDirectory() as scratch:
        source, target = Path(scratch, "float.onnx"), Path(scratch, "int8.onnx")
        source.write_bytes(model)
        if pixels is None:
            quantization.quantize_dynamic(source, target, ["MatMul"], **shared)
        else:
            batches = iter(map(as_input, pixels[:_CALIBRATION_IMAGES, None]))

            class Images(quantization.CalibrationDataReader):
                def get_next(self) -> Any:
                    return next(batches, None)

            unsigned = quantization.QuantType.QUInt8
            quantization.quantize_static(
                source, target, Images(), activation_type=unsigned, **shared
            )
        return target.read_bytes()


def _as_good(found: Outputs, before: Outputs, labels: NDArray[Any]) -> bool:
    """A few hundred images cannot show half a point, so few answers may change at all."""
    now, then = (each.probabilities.argmax(1) for each in (found, before))
    lost = (then == labels).mean() - (now == labels).mean()
    changed = max((now != then).mean(), np.mean(found.familiar != before.familiar))
    return bool(lost <= MOST_LOST and changed <= max(MOST_CHANGED, 1 / len(labels)))


def quantize(
    model: bytes, pixels: Pixels, labels: NDArray[Any], before: Outputs
) -> Quantized | None:
    """None if it has no such layers. `before` are its answers on these images."""
    graph = onnx.load_from_string(model).graph
    # Transformers and ConvNeXts have a few huge activations, which fixed ranges cannot hold.
    products = _layers(graph, "MatMul")
    layers = products if len(products) > 4 else _layers(graph, "Conv")
    made = None
    for skipped in sorted({int(np.ceil(share * len(layers))) for share in FLOAT_SHARES}):
        if layers is products:
            content = _quantized(model, layers[skipped:], None)
        elif layers[skipped:]:
            content = _quantized(model, _between(graph, layers[skipped:]), pixels)
        else:
            break
        found = OnnxNetwork(content)(pixels)
        if (made := Quantized(content, skipped, found, _as_good(found, before, labels))).as_good:
            break
    return made
