"""The table of families. Other code asks a `Family` what it needs to know, never its name."""

from landrace.recipes.families import backbone, ensemble, pddnet, resnet, timm_model
from landrace.recipes.family import Family

SEARCHED_FAMILIES = [
    resnet.RESNET,
    pddnet.PDDNET,
    backbone.BACKBONE,
]
"""Those of a default search. A budget that is too small for all goes to the first."""

FAMILIES = {
    family.name: family for family in [*SEARCHED_FAMILIES, timm_model.TIMM, ensemble.ENSEMBLE]
}
"""By the `family` field of their specs."""


def is_timm_name(gene_value: str) -> bool:
    """Whether a value of the `family` gene has to be the name of a timm model."""
    return all(family.name != gene_value for family in SEARCHED_FAMILIES)


def family_named(gene_value: str) -> Family:
    """The family behind a value of the `family` gene."""
    return timm_model.TIMM if is_timm_name(gene_value) else FAMILIES[gene_value]
