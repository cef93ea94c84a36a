"""The torch modules for text and images. Each reads its medium beside the row's other columns."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn

BATCH = 16  # rows at a time when predicting, filled up with zeros: sums differ in batches of other sizes
JOINT_WIDTH = 64


class Reader(nn.Module):
    """Subclasses say how a medium becomes `width` features."""

    def __init__(self, width: int, columns: int, outputs: int, dropout: float) -> None:
        super().__init__()
        self.dropout = nn.Dropout(dropout)
        self.joint = nn.Sequential(nn.Linear(width + columns, JOINT_WIDTH), nn.ReLU()) if columns else nn.Identity()
        self.last = nn.Linear(JOINT_WIDTH if columns else width, outputs)

    def read(self, medium: Tensor) -> Tensor:
        raise NotImplementedError

    def features(self, medium: Tensor, columns: Tensor) -> Tensor:
        return self.joint(torch.cat([self.dropout(self.read(medium)), columns], dim=1))

    def forward(self, medium: Tensor, columns: Tensor) -> Tensor:
        return self.last(self.features(medium, columns))


class Lstm(Reader):
    """Word vectors, one LSTM layer, and the largest value that each unit takes along the text."""

    def __init__(self, words: int, vector: int, width: int, columns: int, outputs: int, dropout: float = 0.0) -> None:
        super().__init__(width, columns, outputs, dropout)
        self.vectors = nn.Embedding(words, vector, padding_idx=0)
        self.lstm = nn.LSTM(vector, width, batch_first=True)

    def read(self, medium: Tensor) -> Tensor:
        words = medium.long()
        if self.training:  # whole words are dropped, so that no text rests on one
            words = words.where(torch.rand(words.shape, device=words.device) >= self.dropout.p, words.clamp(max=1))
        states, _ = self.lstm(self.vectors(words))
        return states.masked_fill((medium == 0)[..., None], -1).max(dim=1).values


class Cnn(Reader):
    """Convolutions, each with a ReLU and pooling while the image is large enough, then one hidden layer.

    `plain` is the textbook network. Otherwise there is batch normalisation, and images are shifted in training.
    """

    def __init__(
        self, channels: int, side: int, layers: int, width: int, plain: int, columns: int, outputs: int,
        dropout: float = 0.0,
    ) -> None:  # fmt: skip
        super().__init__(JOINT_WIDTH, columns, outputs, dropout)
        self.shift = 0 if plain else side // 16
        self.register_buffer("levels", torch.tensor([0.0, 1.0]))  # the mean and spread of the training pixels
        widths, stack = [channels, *(width * 2 ** min(depth, 2) for depth in range(layers))], list[nn.Module]()
        for inputs, own in pairwise(widths):
            stack += [nn.Conv2d(inputs, own, 3, padding=1)] + [nn.MaxPool2d(2)] * (side >= 8)
            stack += [nn.BatchNorm2d(own)] * (not plain) + [nn.ReLU()]
            side //= 2 if side >= 8 else 1
        self.stack = nn.Sequential(*stack, nn.Flatten(), nn.Linear(widths[-1] * side**2, JOINT_WIDTH), nn.ReLU())
        self.to(memory_format=torch.channels_last)

    def read(self, medium: Tensor) -> Tensor:
        mean, spread = self.get_buffer("levels")
        pixels = (medium - mean) / spread
        if self.training and self.shift:
            side, (down, across) = pixels.shape[-1], torch.randint(2 * self.shift + 1, (2,)).tolist()
            pixels = nn.functional.pad(pixels, [self.shift] * 4, "replicate")[..., down:, across:][..., :side, :side]
        return self.stack(pixels.contiguous(memory_format=torch.channels_last))


ARCHITECTURES: dict[str, type[Lstm | Cnn]] = {"lstm": Lstm, "cnn": Cnn}


@contextmanager
def one_thread() -> Iterator[int]:
    """Sums in another order give other last bits. Yields the number of threads that there were."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield threads
    finally:
        torch.set_num_threads(threads)


def rebuilt(architecture: str, sizes: dict[str, int], weights: dict[str, np.ndarray]) -> Reader:
    with torch.random.fork_rng(devices=[]):
        module = ARCHITECTURES[architecture](**sizes)
    shapes = {name: own.shape for name, own in module.state_dict().items()}
    module.load_state_dict({name: torch.tensor(own).reshape(shapes[name]) for name, own in weights.items()})
    return module.eval()


def forward(module: Reader, *inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """What the last layer reads, and what it gives."""
    rows, features, outputs = len(inputs[0]), [], []
    with one_thread(), torch.inference_mode():
        for start in range(0, max(rows, 1), BATCH):
            batch = [np.zeros((BATCH, *own.shape[1:]), own.dtype) for own in inputs]
            for whole, own in zip(batch, inputs, strict=True):
                whole[: rows - start] = own[start : start + BATCH]
            features.append(module.features(*map(torch.from_numpy, batch)))
            outputs.append(module.last(features[-1]))
    return torch.cat(features)[:rows].double().numpy(), torch.cat(outputs)[:rows].double().numpy()
