"""What a run records of the model that it continues from."""

from dataclasses import dataclass

from landrace.recipes.recipe import Recipe

EARLIER_WEIGHTS, EARLIER_SEEN = "earlier/weights.safetensors", "earlier/seen.json"
EARLIER_PREDICTIONS = "predictions/earlier.json"
"""On the test images of the classes that it knows, which are numbered as it numbers them."""


@dataclass(frozen=True)
class EarlierModel:
    """The run keeps its own copy of the weights, so the user's folder may be replaced."""

    name: str
    """The start of its weights' checksum."""
    classes: list[str]
    recipe: Recipe

    @staticmethod
    def name_for(checksum: str) -> str:
        # The letter keeps YAML from ever reading the name as a number.
        return f"m{checksum[:16]}"

    @property
    def networks(self) -> dict[str, Recipe]:
        """The model or its members, each under the name that a recipe's `starts_from` gives it."""
        members = enumerate(self.recipe.members, 1)
        return {f"{self.name}-{n}": member for n, member in members} or {self.name: self.recipe}

    def tensor_prefix(self, network: str) -> str:
        """What the names of a network's tensors start with in the weights file."""
        return f"members.{list(self.networks).index(network)}." if self.recipe.members else ""


@dataclass
class Comparison:
    """Of a new model with the earlier one, on the test images of the classes that both know."""

    images: int
    earlier_accuracy: float
    accuracy: float
    p_value: float

    def __str__(self) -> str:
        return (
            f"On the {self.images:,} test images of the classes that it knows, the earlier model "
            f"scores {self.earlier_accuracy:.1%} and the new one {self.accuracy:.1%} "
            f"(p = {self.p_value:.2f}). Neither was trained on them."
        )
