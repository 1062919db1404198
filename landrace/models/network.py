"""What a family's builder has to give."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Protocol

import torch
from safetensors import safe_open
from torch import Tensor

from landrace.util.errors import InputError


class Network(Protocol):
    """A torch module in two parts, as timm's are. It takes images that are already normalised.

    A family with stages also gives it `stages`, a list of modules from the input on. If its
    spec has `intact_stages`, `forward_features` also takes the number of stages already run.
    If its spec `takes_teacher`, `last_map()` gives the module that puts out the last feature
    map, and that map's channels.
    """

    def forward_features(self, x: Tensor) -> Tensor:
        """The last feature map."""

    def forward_head(self, features: Tensor) -> Tensor:
        """The logits."""


@contextmanager
def pretrained_tensors(file: Path, name: str) -> Iterator[Callable[[str], Tensor]]:
    """A reader of a weights file. A tensor that is missing or misshapen is the file's fault."""
    try:
        with safe_open(file, "pt") as source, torch.no_grad():
            yield source.get_tensor
    except torch.OutOfMemoryError:
        raise
    except Exception as error:
        raise InputError(f"{file} does not hold {name}: {error}") from None


def strongest(strength: Tensor, count: int) -> Tensor:
    """The indexes of the `count` largest values, in their own order."""
    return strength.argsort(descending=True, stable=True)[:count].sort().values
