"""Read a model folder to continue from, and keep a copy of it in the run."""

from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
from safetensors import SafetensorError, safe_open

from landrace.deploy.folder import (
    INFO,
    WEIGHTS,
    checksum,
    damaged,
    read_checked,
    read_info,
    read_recipe,
    read_seen,
)
from landrace.recipes.recipe import Recipe
from landrace.runs.earlier import EARLIER_SEEN, EARLIER_WEIGHTS, EarlierModel
from landrace.runs.seen import Seen
from landrace.runs.state import RunState
from landrace.util.errors import InputError

_Shapes = dict[str, tuple[int, ...]]


def is_model_folder(location: str) -> bool:
    return (Path(location).expanduser() / INFO).is_file()


@dataclass
class EarlierFolder:
    """A model folder's content, checked and in memory."""

    path: Path
    model: EarlierModel
    seen: Seen
    weights: bytes

    @classmethod
    def read(cls, location: str) -> "EarlierFolder":
        info = read_info(folder := Path(location).expanduser())
        weights = read_checked(folder, WEIGHTS, info)
        name = EarlierModel.name_for(checksum(weights))
        model = EarlierModel(name, info.classes, read_recipe(folder, info))
        made = cls(folder, model, read_seen(folder, info), weights)
        # The recipe may have been edited since the export.
        made.continued(model.recipe)
        return made

    def _shapes(self, network: str) -> _Shapes:
        prefix = self.model.tensor_prefix(network)
        try:
            with safe_open(self.path / WEIGHTS, "np") as file:
                own = (name for name in file.keys() if name.startswith(prefix))  # noqa: SIM118
                return {n.removeprefix(prefix): tuple(file.get_slice(n).get_shape()) for n in own}
        except SafetensorError:
            raise damaged(self.path / WEIGHTS) from None

    def continued(self, recipe: Recipe) -> Recipe:
        """The recipe, with each network starting from an earlier one of its own shape."""
        from landrace.models.build import tensor_shapes

        unused, started = {network: self._shapes(network) for network in self.model.networks}, []
        for member in recipe.networks:
            wanted = tensor_shapes(member, len(self.model.classes))
            if not (fitting := [network for network in unused if unused[network] == wanted]):
                raise InputError(
                    f"The weights in {self.path} do not fit the network {member.network.label} at "
                    f"{member.image_shape}. Give the recipe that they were trained with."
                )
            network = member.starts_from if member.starts_from in fitting else fitting[0]
            started.append(replace(member, starts_from=network))
            del unused[network]
        return Recipe.ensemble_of(started) if recipe.members else started[0]

    def copy_into(self, state: RunState) -> None:
        if not state.head.earlier or state.head.earlier.name != self.model.name:
            raise InputError(f"{self.path} is no longer the model that {state.store} began with.")
        state.store.write(EARLIER_SEEN, msgspec.json.encode(self.seen), durable=True)
        state.store.write(EARLIER_WEIGHTS, self.weights, durable=True)


def earlier_seen(state: RunState) -> list[Seen]:
    """What the run's earlier model, and each model before that, has met."""
    seen = msgspec.json.decode(state.store.read(EARLIER_SEEN), type=Seen)
    return [replace(seen, earlier=[]), *seen.earlier]
