"""How our weights are made from a model's own tensors. Each family lists its own with these."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence

import numpy as np

from deepspeech_tf.encoders.pretrained.tensors import Shape, Tensors


@dataclasses.dataclass(frozen=True)
class WeightSource:
    """The foreign tensors of one weight, with their shapes, and what makes it from them."""

    shapes: dict[str, Shape]
    convert: Callable[..., np.ndarray] = np.asarray


WeightSources = dict[str, WeightSource]


class LazyWeights(Mapping[str, np.ndarray]):
    """Checks every tensor's shape at once, and reads a weight each time it is asked for."""

    def __init__(self, tensors: Tensors, sources: WeightSources) -> None:
        self._tensors, self._sources = tensors, sources
        for source in sources.values():
            for name, shape in source.shapes.items():
                tensors.check(name, shape)

    def __getitem__(self, name: str) -> np.ndarray:
        source = self._sources[name]
        weight = source.convert(*map(self._tensors.read, source.shapes))
        return np.ascontiguousarray(weight, np.float32)

    def __contains__(self, name: object) -> bool:
        return name in self._sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._sources)

    def __len__(self) -> int:
        return len(self._sources)


def find_prefix(tensors: Tensors, prefixes: Sequence[str], name: str) -> str:
    """What comes before the tensor `name`, which depends on the head that was saved with it."""
    return next((prefix for prefix in prefixes if prefix + name in tensors), prefixes[0])


def norm(ours: str, theirs: str, size: int) -> WeightSources:
    return {
        f"{ours}/scale": WeightSource({f"{theirs}.weight": (size,)}),
        f"{ours}/offset": WeightSource({f"{theirs}.bias": (size,)}),
    }


def bias(ours: str, theirs: str, size: int) -> WeightSources:
    return {f"{ours}/bias": WeightSource({f"{theirs}.bias": (size,)})}


def dense(ours: str, theirs: str, inputs: int, outputs: int) -> WeightSources:
    kernel = WeightSource({f"{theirs}.weight": (outputs, inputs)}, np.transpose)
    return {f"{ours}/kernel": kernel} | bias(ours, theirs, outputs)


def convolution_as_matrix(
    ours: str, theirs: str, size: int, inputs: int, outputs: int
) -> WeightSources:
    """[size * inputs, outputs], with no bias."""
    shapes: dict[str, Shape] = {f"{theirs}.weight": (outputs, inputs, size)}
    return {f"{ours}/kernel": WeightSource(shapes, lambda kernel: kernel.T.reshape(-1, outputs))}


def feed_forward(ours: str, expand: str, contract: str, width: int, size: int) -> WeightSources:
    return dense(f"{ours}/expand", expand, width, size) | dense(
        f"{ours}/contract", contract, size, width
    )


def attention(ours: str, theirs: Sequence[str], width: int) -> WeightSources:
    """`theirs` names the projections of query, key, value and output. We join the first three."""
    *inputs, output = theirs
    return {
        f"{ours}/query_key_value/kernel": WeightSource(
            {f"{name}.weight": (width, width) for name in inputs},
            lambda *kernels: np.concatenate(kernels).T,
        ),
        f"{ours}/query_key_value/bias": WeightSource(
            {f"{name}.bias": (width,) for name in inputs}, lambda *biases: np.concatenate(biases)
        ),
        **dense(f"{ours}/combine", output, width, width),
    }


def mask_embedding(tensors: Tensors, prefix: str, width: int) -> WeightSources:
    """Finished models are often saved without one, and start from zeros."""
    name = f"{prefix}masked_spec_embed"
    source = (
        WeightSource({name: (width,)})
        if name in tensors
        else WeightSource({}, lambda: np.zeros(width))
    )
    return {"stem/mask_embedding": source}
