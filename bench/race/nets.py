"""The inference workloads, written once against a small layer interface.

Weights are seeded and random: speed does not depend on their values.
"""
import abc
from typing import Any, Callable, Optional

import numpy as np

Array = Any  # A NumPy array.
Value = Any  # A tensor in some runtime's graph.


class Net(abc.ABC):
    """A graph being built. Each runtime supplies the ops; shapes and filters are TensorFlow's."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)

    @abc.abstractmethod
    def input(self, name: str, shape: list[int]) -> Value: ...

    @abc.abstractmethod
    def const(self, value: Array) -> Value: ...

    @abc.abstractmethod
    def unary(self, op: str, x: Value) -> Value: ...

    @abc.abstractmethod
    def binary(self, op: str, a: Value, b: Value) -> Value: ...

    @abc.abstractmethod
    def conv(self, x: Value, kernel: Array, stride: int, rate: int) -> Value: ...

    @abc.abstractmethod
    def depthwise(self, x: Value, kernel: Array, stride: int) -> Value: ...

    @abc.abstractmethod
    def bias(self, x: Value, bias: Array) -> Value: ...

    @abc.abstractmethod
    def batch_norm(self, x: Value, scale_offset_mean_variance: list[Array]) -> Value: ...

    @abc.abstractmethod
    def pool(self, x: Value, op: str, window: int, stride: int) -> Value: ...

    @abc.abstractmethod
    def split(self, x: Value, count: int) -> Value: ...

    @abc.abstractmethod
    def concat(self, xs: list[Value]) -> Value: ...

    @abc.abstractmethod
    def global_mean(self, x: Value) -> Value: ...

    @abc.abstractmethod
    def resize_and_argmax(self, x: Value, size: int) -> Value: ...

    @abc.abstractmethod
    def gram(self, x: Value, channels: int) -> Value: ...

    def normal(self, shape: list[int], scale: float = 0.05) -> Array:
        return (self.rng.standard_normal(shape) * scale).astype(np.float32)

    def he(self, shape: list[int], gain: float = 2) -> Array:
        return self.normal(shape, np.sqrt(gain / np.prod(shape[:-1])))


def batch_norm(net: Net, x: Value, channels: int) -> Value:
    scale, offset, mean, variance = (net.normal([channels]) for _ in range(4))
    return net.batch_norm(x, [1 + scale, offset, mean, 1 + np.abs(variance)])


def conv(net: Net, x: Value, cin: int, cout: int, window: int = 3, stride: int = 1, rate: int = 1,
         act: Optional[str] = "relu", norm: bool = True, gain: float = 2) -> Value:
    x = net.conv(x, net.he([window, window, cin, cout], gain), stride, rate)
    x = batch_norm(net, x, cout) if norm else net.bias(x, net.normal([cout]))
    return net.unary(act, x) if act else x


def dense(net: Net, x: Value, cin: int, cout: int) -> Value:
    product = net.binary("matmul", x, net.const(net.he([cin, cout])))
    return net.binary("add", product, net.const(net.normal([cout])))


def add(net: Net) -> list[Value]:
    return [net.binary("add", net.input("a", [100, 1000]), net.input("b", [100, 1000]))]


def chain(net: Net) -> list[Value]:
    x = net.input("x", [1, 16])
    for _ in range(250):
        y = net.binary("mul", x, net.const(net.normal([16], 0.1)))
        y = net.unary("relu", net.binary("add", y, net.const(net.normal([16], 0.1))))
        x = net.binary("sub", y, x)
    return [x]


def mlp(net: Net, batch: int) -> list[Value]:
    x = net.input("x", [batch, 784])
    x = net.unary("relu", dense(net, x, 784, 256))
    x = net.unary("relu", dense(net, x, 256, 128))
    return [net.unary("softmax", dense(net, x, 128, 10))]


def lstm(net: Net, steps: int = 32, batch: int = 8, size: int = 128) -> list[Value]:
    xs = net.split(net.input("x", [batch, steps * size]), steps)
    kernel = net.const(net.he([2 * size, 4 * size], gain=1))
    bias = net.const(net.normal([4 * size]))
    h = c = net.const(np.zeros([batch, size], np.float32))
    for x in xs:
        gates = net.binary("add", net.binary("matmul", net.concat([x, h]), kernel), bias)
        i, j, f, o = net.split(gates, 4)
        c = net.binary("add", net.binary("mul", c, net.unary("sigmoid", f)),
                       net.binary("mul", net.unary("sigmoid", i), net.unary("tanh", j)))
        h = net.binary("mul", net.unary("tanh", c), net.unary("sigmoid", o))
    return [h]


def vgg19_style(net: Net, size: int = 224) -> list[Value]:
    x, cin, grams = net.input("x", [1, size, size, 3]), 3, []
    for block, (cout, layers) in enumerate([(64, 2), (128, 2), (256, 4), (512, 4), (512, 1)]):
        if block:
            x = net.pool(x, "avg", 2, 2)
        for layer in range(layers):
            x, cin = conv(net, x, cin, cout, norm=False), cout
            if layer == 0:
                grams.append(net.gram(x, cout))
    return grams


def segment(net: Net, size: int = 256) -> list[Value]:
    x, cin = net.input("x", [1, size, size, 3]), 3
    for cout, stride, rate in [(32, 2, 1), (64, 1, 1), (64, 2, 1), (128, 1, 1), (128, 2, 1),
                               (128, 1, 2), (128, 1, 4)]:
        x, cin = conv(net, x, cin, cout, stride=stride, rate=rate), cout
    return [net.resize_and_argmax(conv(net, x, cin, 21, 1, act=None, norm=False), size)]


def resnet50(net: Net, size: int = 224) -> list[Value]:
    x = conv(net, net.input("x", [1, size, size, 3]), 3, 64, 7, stride=2)
    x, cin = net.pool(x, "max", 3, 2), 64
    for width, blocks, first_stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            stride, cout = first_stride if block == 0 else 1, 4 * width
            skip = x if block else conv(net, x, cin, cout, 1, stride, act=None, gain=1)
            y = conv(net, x, cin, width, 1)
            y = conv(net, y, width, width, 3, stride)
            y = conv(net, y, width, cout, 1, act=None, gain=0.1)
            x, cin = net.unary("relu", net.binary("add", y, skip)), cout
    return [dense(net, net.global_mean(x), cin, 1000)]


def mobilenet_v2(net: Net, size: int = 224) -> list[Value]:
    x, cin = conv(net, net.input("x", [1, size, size, 3]), 3, 32, stride=2, act="relu6"), 32
    for expand, cout, blocks, first_stride in [
            (1, 16, 1, 1), (6, 24, 2, 2), (6, 32, 3, 2), (6, 64, 4, 2), (6, 96, 3, 1),
            (6, 160, 3, 2), (6, 320, 1, 1)]:
        for block in range(blocks):
            mid = cin * expand
            y = conv(net, x, cin, mid, 1, act="relu6") if expand > 1 else x
            y = net.depthwise(y, net.normal([3, 3, mid, 1], 0.4), first_stride if block == 0 else 1)
            y = net.unary("relu6", batch_norm(net, y, mid))
            y = conv(net, y, mid, cout, 1, act=None, gain=1)
            x, cin = net.binary("add", x, y) if block else y, cout
    x = conv(net, x, cin, 1280, 1, act="relu6")
    return [dense(net, net.global_mean(x), 1280, 1000)]


INFERENCE: dict[str, Callable[[Net], list[Value]]] = {
    "add": add,
    "chain": chain,
    "mlp_b1": lambda net: mlp(net, 1),
    "mlp_b256": lambda net: mlp(net, 256),
    "lstm": lstm,
    "segment": segment,
    "vgg19_style": vgg19_style,
    "resnet50": resnet50,
    "mobilenet_v2": mobilenet_v2,
}
