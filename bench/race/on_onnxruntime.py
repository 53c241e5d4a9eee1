"""Runs the inference workloads in ONNX Runtime, in its own layout (NCHW) with bound buffers."""
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from onnx import TensorProto, helper, numpy_helper

import check
import nets
from case import Case, Step
from nets import Array, Value

TO_NCHW = (0, 3, 1, 2)


class Net(nets.Net):
    def __init__(self) -> None:
        super().__init__()
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.inputs: list[Any] = []

    def node(self, op: str, *inputs: Value, count: int = 1, **attrs: object) -> Value:
        outputs = [f"n{len(self.nodes)}_{i}" for i in range(count)]
        self.nodes.append(helper.make_node(op, inputs, outputs, **attrs))
        return outputs[0] if count == 1 else outputs

    def input(self, name: str, shape: list[int]) -> Value:
        shape = [shape[i] for i in TO_NCHW] if len(shape) == 4 else shape
        self.inputs.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
        return name

    def const(self, value: Array) -> Value:
        self.constants.append(numpy_helper.from_array(np.asarray(value), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def unary(self, op: str, x: Value) -> Value:
        if op == "relu6":
            return self.node("Clip", x, self.const(np.float32(0)), self.const(np.float32(6)))
        return self.node(op.capitalize(), x)

    def binary(self, op: str, a: Value, b: Value) -> Value:
        return self.node("MatMul" if op == "matmul" else op.capitalize(), a, b)

    def conv(self, x: Value, kernel: Array, stride: int, rate: int) -> Value:
        pads: dict[str, Any] = {"auto_pad": "SAME_UPPER"} if rate == 1 else {"pads": [rate] * 4}
        return self.node("Conv", x, self.const(kernel.transpose(3, 2, 0, 1)), strides=[stride] * 2,
                         dilations=[rate] * 2, **pads)

    def depthwise(self, x: Value, kernel: Array, stride: int) -> Value:
        return self.node("Conv", x, self.const(kernel.transpose(2, 3, 0, 1)), strides=[stride] * 2,
                         group=kernel.shape[2], auto_pad="SAME_UPPER")

    def bias(self, x: Value, bias: Array) -> Value:
        return self.node("Add", x, self.const(bias.reshape(-1, 1, 1)))

    def batch_norm(self, x: Value, scale_offset_mean_variance: list[Array]) -> Value:
        return self.node("BatchNormalization", x, *map(self.const, scale_offset_mean_variance),
                         epsilon=1e-3)

    def pool(self, x: Value, op: str, window: int, stride: int) -> Value:
        return self.node({"max": "MaxPool", "avg": "AveragePool"}[op], x, kernel_shape=[window] * 2,
                         strides=[stride] * 2, auto_pad="SAME_UPPER")

    def split(self, x: Value, count: int) -> Value:
        return self.node("Split", x, count=count, axis=1, num_outputs=count)

    def concat(self, xs: list[Value]) -> Value:
        return self.node("Concat", *xs, axis=1)

    def global_mean(self, x: Value) -> Value:
        return self.node("Flatten", self.node("GlobalAveragePool", x))

    def resize_and_argmax(self, x: Value, size: int) -> Value:
        resized = self.node("Resize", x, "", "", self.const(np.array([size, size])), axes=[2, 3],
                            mode="linear", coordinate_transformation_mode="align_corners")
        return self.node("ArgMax", resized, axis=1, keepdims=0)

    def gram(self, x: Value, channels: int) -> Value:
        rows = self.node("Reshape", x, self.const(np.array([channels, -1])))
        return self.node("Gemm", rows, rows, transB=1)


def write(name: str, file: Path) -> None:
    net = Net()
    outputs = map(helper.make_empty_tensor_value_info, nets.INFERENCE[name](net))
    graph = helper.make_graph(net.nodes, name, net.inputs, outputs, net.constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 18)], ir_version=9)
    file.write_bytes(model.SerializeToString())


def load(name: str, folder: Path, case: Case, threads: int) -> Step:
    file = folder / "model.onnx"
    if not file.exists():
        write(name, file)
    options = ort.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    session = ort.InferenceSession(file, options)

    binding, feeds = session.io_binding(), {}
    for tensor, npy in case.feeds.items():
        key, value = tensor.removesuffix(":0"), np.load(folder / npy)
        feeds[key] = np.ascontiguousarray(value.transpose(TO_NCHW)) if value.ndim == 4 else value
        binding.bind_cpu_input(key, feeds[key])
    outputs = [output.name for output in session.get_outputs()]
    results = session.run(outputs, feeds)
    check.compare(results, case, folder)
    for output, result in zip(outputs, results):
        binding.bind_ortvalue_output(output, ort.OrtValue.ortvalue_from_numpy(result))

    def step(keep_alive: object = (feeds, results)) -> None:  # The binding only points at them.
        session.run_with_iobinding(binding)
    return step
