"""PyTorch: Adam is fused, images keep their channels last, and a GPU replays a CUDA graph."""

import sys
from collections.abc import Callable, Sequence

import numpy as np
import torch
import torch.nn.functional as functional

from systems import BETA1, BETA2, EPSILON, NORM_EPSILON, RATE, Function, Runner, System
from workloads import Array

WARM_UP_STEPS = 3  # fewer than are checked, so that the check covers replays of the graph


def as_cuda_graph(step: Callable[[], object]) -> Callable[[], None]:
    """The first steps run on a side stream, as a capture requires. The rest replay a graph."""
    graph, side, calls = torch.cuda.CUDAGraph(), torch.cuda.Stream(), 0

    def graphed_step() -> None:
        nonlocal calls
        calls += 1
        if calls <= WARM_UP_STEPS:
            torch.cuda.synchronize()
            with torch.cuda.stream(side):
                step()
            torch.cuda.synchronize()
            return
        if calls == WARM_UP_STEPS + 1:
            with torch.cuda.graph(graph, stream=side):
                step()
        graph.replay()

    return graphed_step


class Torch(System):
    def __init__(self, device: str) -> None:
        super().__init__(device)
        torch.set_flush_denormal(True)  # as JAX does; before there are threads to inherit it
        torch.backends.cudnn.benchmark = True
        torch.backends.cudnn.allow_tf32 = False

    def prepare(self, function: Function) -> Function:
        return function

    def place(self, x: Array) -> Array:
        if x.dtype.name == "bfloat16":
            return self.place(x.astype(np.float32)).bfloat16()
        return torch.tensor(x.astype(np.int64) if x.dtype == np.int32 else x, device=self.device)

    def place_weights(self, x: Array) -> Array:
        """With the outputs first, and then the inputs."""
        weights = self.place(np.moveaxis(x, -1, 0).copy())
        return weights.permute(0, 3, 1, 2) if x.ndim == 4 else weights

    def runner(self, step: Callable[[], object], result: Callable[[], Array]) -> Runner:
        if self.device == "cpu":
            return Runner(step, result)

        def wait() -> Array:
            torch.cuda.synchronize()
            return result()

        return Runner(as_cuda_graph(step), wait)

    def train(
        self, loss: Function, parameters: list[Array], inputs: list[Array], tables: int = 0
    ) -> Runner:
        loss, inputs = self.prepare(loss), list(map(self.place, inputs))
        placed = [
            *map(self.place, parameters[:tables]),
            *map(self.place_weights, parameters[tables:]),
        ]
        parameters = [x.requires_grad_() for x in placed]
        total = (parameters or inputs)[0].new_zeros(())
        if not parameters:
            return self.runner(lambda: total.add_(loss([], *inputs)), lambda: total)
        optimizer = torch.optim.Adam(
            parameters, RATE, (BETA1, BETA2), EPSILON, fused=True, capturable=self.device != "cpu"
        )

        def step() -> None:
            optimizer.zero_grad()
            value = loss(parameters, *inputs)
            value.backward()
            optimizer.step()
            total.add_(value.detach())

        return self.runner(step, lambda: total)

    def repeat(self, function: Function, inputs: list[Array]) -> Runner:
        function, inputs, result = self.prepare(function), list(map(self.place, inputs)), None

        def step() -> None:
            nonlocal result
            result = function(*inputs).contiguous()  # the others return no views

        return self.runner(step, lambda: result)

    def elementwise(self, name: str, *operands: Array) -> Array:
        return getattr(torch, name)(*operands)

    def special(self, name: str, *operands: Array) -> Array:
        return getattr(torch.special, name)(*operands)

    def linalg(self, name: str, *operands: Array, **options: object) -> Array:
        if name == "solve_triangular":
            return torch.linalg.solve_triangular(*operands, upper=True)
        return getattr(torch.linalg, "matrix_exp" if name == "expm" else name)(*operands, **options)

    def grad(self, function: Function) -> Function:
        slope: Function = torch.func.grad(function)
        return slope

    def fold(self, function: Function, first: Array, inputs: Array) -> Array:
        for x in inputs:
            first = function(first, x)
        return first

    def fourier(self, name: str, x: Array) -> Array:
        return getattr(torch.fft, name)(x)

    def activate(self, name: str, x: Array) -> Array:
        if name == "gelu":
            return functional.gelu(x, approximate="tanh")
        return getattr(functional, name)(x)

    def dense(self, x: Array, weights: Array, bias: Array) -> Array:
        return functional.linear(x, weights, bias)

    def conv(self, x: Array, weights: Array, bias: Array, stride: int = 1) -> Array:
        padding = [taps // 2 for taps in weights.shape[2:]]
        x = functional.conv2d(x.permute(0, 3, 1, 2), weights, bias, stride, padding)
        return x.permute(0, 2, 3, 1)

    def depthwise(self, x: Array, weights: Array) -> Array:
        images, filters = x.permute(0, 3, 1, 2), weights.permute(3, 2, 0, 1)
        return functional.conv2d(images, filters, groups=x.shape[-1]).permute(0, 2, 3, 1)

    def max_pool(self, x: Array, size: int) -> Array:
        return functional.max_pool2d(x.permute(0, 3, 1, 2), size).permute(0, 2, 3, 1)

    def layer_norm(self, x: Array, scale: Array, bias: Array) -> Array:
        return functional.layer_norm(x, scale.shape, scale, bias, NORM_EPSILON)

    def causal_attention(self, query: Array, key: Array, value: Array) -> Array:
        operands = [x.transpose(1, 2) for x in (query, key, value)]
        return functional.scaled_dot_product_attention(*operands, is_causal=True).transpose(1, 2)

    def softmax(self, x: Array, axis: int) -> Array:
        return x.softmax(axis)

    def maximum(self, x: Array, axis: int) -> Array:
        return x.amax(axis)

    def along(self, name: str, x: Array, axis: int) -> Array:
        return (
            x.sort(dim=axis, stable=True)[name == "argsort"] if "sort" in name else x.cumsum(axis)
        )

    def top_k(self, x: Array, k: int) -> Array:
        return x.topk(k)[1]

    def take(self, x: Array, indices: Array, axis: int) -> Array:
        return x.index_select(axis, indices)

    def permute(self, x: Array, axes: tuple[int, ...]) -> Array:
        return x.permute(axes)

    def embed(self, table: Array, indices: Array) -> Array:
        return functional.embedding(indices, table)

    def concat(self, pieces: Sequence[Array], axis: int) -> Array:
        return torch.cat(list(pieces), axis)

    def split(self, x: Array, parts: int, axis: int) -> Sequence[Array]:
        return list(x.chunk(parts, axis))

    def mean_squared_error(self, predictions: Array, targets: Array) -> Array:
        return functional.mse_loss(predictions, targets)

    def cross_entropy(self, logits: Array, labels: Array) -> Array:
        return functional.cross_entropy(logits, labels)

    def iterate(self, function: Function, first: Array, steps: int) -> Array:
        state = first
        return torch.stack([state := function(state) for _ in range(steps)])


class CompiledTorch(Torch):
    """The loss and its gradients go through torch.compile."""

    def prepare(self, function: Function) -> Function:
        from torch._inductor.cpu_vec_isa import pick_vec_isa

        if self.device == "cpu" and not pick_vec_isa():
            sys.exit("torch.compile finds no vector instructions here, so its times would mislead")
        compiled: Function = torch.compile(function, dynamic=False, fullgraph=True)
        return compiled
