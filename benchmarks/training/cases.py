"""The recipes whose training is timed. A case is a network and an image size: resnet18@128."""

from dataclasses import replace

from landrace.recipes.families.resnet import ResNetSpec
from landrace.recipes.presets import PAPERS
from landrace.recipes.recipe import Recipe

NETWORKS = {
    "resnet18": Recipe(ResNetSpec(), learning_rate=2e-3),
    "resnet50": Recipe(ResNetSpec(block="bottleneck", depths=(3, 4, 6, 3))),
    "resnet197": Recipe(PAPERS["resnet197"].network, learning_rate=5e-4),
    "pddnet": Recipe(PAPERS["pddnet"].network, learning_rate=1e-4),
}
CASES = {
    "cpu": ["resnet18@64", "resnet50@64", "resnet18@224", "resnet50@224"],
    "cuda": ["resnet18@128", "resnet50@224", "resnet197@224", "pddnet@224"],
}


def recipe_of(case: str, epochs: int) -> Recipe:
    name, size = case.split("@")
    return replace(NETWORKS[name], image_size=int(size), epochs=epochs, augmentation=0.3)


def scratch_recipe(case: str, epochs: int, toy: bool) -> Recipe:
    """The case without pretrained weights. A toy keeps only its kind of network."""
    recipe = replace(recipe_of(case, epochs), pretrained=False)
    if not toy:
        return recipe
    # torchvision's ResNet, which the stock loop trains, cannot be made narrower.
    small = {"depths": (1,) * 4} if isinstance(recipe.network, ResNetSpec) else {"width": 0.125}
    network = replace(recipe.network, **small)
    return replace(recipe, network=network, image_size=32, batch_size=4, epochs=1)
