"""A pretrained timm model, of which a candidate keeps some blocks and trains some."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from landrace.recipes.families.timm_model import check_model_name
from landrace.recipes.family import Family, NetworkSpec, starting_genome
from landrace.recipes.genes import Choice, Float, Genome, Int
from landrace.recipes.portfolio import PORTFOLIO, Backbone, backbone_named
from landrace.util.errors import InputError

PROBE_KEPT_FRACTIONS = (1.0, 0.75, 0.5)
# It halves the cost of a step, and the model overfits less.
_PATCH_DROPOUT = 0.5


@dataclass(frozen=True)
class BackboneSpec(NetworkSpec):
    """The first `kept_blocks` of a model, under a linear head on the outputs of `head_depths`."""

    model: str
    kept_blocks: int
    trained_blocks: int
    """The last ones. With none, it is a probe."""
    head_depths: tuple[int, ...]
    family: Literal["backbone"] = "backbone"
    patch_dropout: float = 0.0
    """The share of a transformer's patches that a training step leaves out of the late blocks."""

    def __post_init__(self) -> None:
        check_model_name(self.model)
        blocks, depths = self.backbone.blocks, self.head_depths
        if not 1 <= self.kept_blocks <= blocks:
            raise InputError(f"kept_blocks must be from 1 to {blocks} for {self.model}")
        if not 0 <= self.trained_blocks <= self.kept_blocks:
            raise InputError("trained_blocks must be from 0 to kept_blocks")
        if (
            depths[-1:] != (self.kept_blocks,)
            or list(depths) != sorted(set(depths))
            or depths[0] < 1
        ):
            raise InputError("head_depths must be rising block numbers that end at kept_blocks")
        if not 0 <= self.patch_dropout <= 0.9:
            raise InputError("patch_dropout must be from 0 to 0.9")
        if self.patch_dropout and self.backbone.kind != "transformer":
            raise InputError(f"patch_dropout must be 0 for {self.model}")

    @property
    def backbone(self) -> Backbone:
        return backbone_named(self.model)

    @property
    def weights(self) -> str:
        return self.model

    @property
    def is_probe(self) -> bool:
        return not self.trained_blocks

    @property
    def takes_teacher(self) -> bool:
        return not self.is_probe and self.backbone.kind in ("convnext", "mobile")

    @property
    def in_use(self) -> "BackboneSpec":
        return replace(self, trained_blocks=0, patch_dropout=0.0)

    @property
    def frozen_blocks(self) -> int:
        return self.kept_blocks - self.trained_blocks

    @property
    def cached_depth(self) -> int:
        """The deepest frozen block whose output may be kept, or zero."""
        return max((d for d in self.backbone.cached_depths if d <= self.frozen_blocks), default=0)

    @property
    def blocks_with_all_patches(self) -> int:
        """Early blocks have not yet spread what a patch shows, so they must see every one."""
        late = self.backbone.cached_depths[0] if self.patch_dropout else self.kept_blocks
        return min(late, self.kept_blocks)

    @property
    def label(self) -> str:
        kept = f" to block {self.kept_blocks}" * (self.kept_blocks < self.backbone.blocks)
        trained = "probe" if self.is_probe else f"top {self.trained_blocks} trained"
        return f"{self.backbone.title}{kept}, {trained}"


def _decode(genome: Genome, pretrained: bool) -> BackboneSpec:
    backbone, fraction = backbone_named(genome["backbone"]), genome["trained_fraction"]
    kept = max(1, round(genome["kept_fraction"] * backbone.blocks))
    depths = backbone.head_depths[: genome["head_inputs"]]
    scaled_depths = {max(1, round(depth * kept / backbone.blocks)) for depth in depths}
    trained = max(1, round(fraction * kept)) if fraction else 0
    dropout = _PATCH_DROPOUT if trained and backbone.kind == "transformer" else 0.0
    return BackboneSpec(
        genome["backbone"], kept, trained, tuple(sorted(scaled_depths)), patch_dropout=dropout
    )


def _encode(spec: BackboneSpec) -> Genome:
    return {
        "backbone": spec.model,
        "kept_fraction": round(spec.kept_blocks / spec.backbone.blocks, 3),
        "trained_fraction": round(spec.trained_blocks / spec.kept_blocks, 3),
        "head_inputs": len(spec.head_depths),
    }


def _training(genome: Genome) -> dict[str, Any]:
    if not genome["trained_fraction"]:
        return {"augmentation": 0.0, "layer_decay": 1.0}
    rate = backbone_named(genome["backbone"]).learning_rate * genome["rate_factor"]
    # Smoothing curbs overfitting to fixed features. With augmentation it only raises the log loss.
    smoothing = 0.0 if genome["augmentation"] else 0.1
    rounded = float(f"{rate:.4g}")
    return {"learning_rate": rounded, "label_smoothing": smoothing, "max_gradient_norm": 1.0}


def probe_genome(model: str, kept_fraction: float = 1.0) -> Genome:
    """A probe, with the settings that suit a fine-tune of it."""
    shape = {"backbone": model, "kept_fraction": kept_fraction, "trained_fraction": 0.0}
    training = {"rate_factor": 1.0, "layer_decay": backbone_named(model).layer_decay}
    genome = starting_genome(shape | {"head_inputs": 4}, **training, augmentation=0.0)
    del genome["optimizer"]
    return {"family": "backbone", **genome}


BACKBONE = Family(
    name="backbone",
    title="",
    spec=BackboneSpec,
    builder="landrace.models.backbone",
    counter="landrace.models.backbone_cost",
    genes={
        "backbone": Choice(*PORTFOLIO),
        "kept_fraction": Float(0.5, 1.0),
        "trained_fraction": Float(0.05, 1.0),
        "head_inputs": Int(1, 4),
        "layer_decay": Float(0.7, 1.0),
        "rate_factor": Float(0.2, 5.0, log=True),
    },
    decode=_decode,
    encode=_encode,
    training=_training,
    starting_genomes=lambda name: [probe_genome(model) for model in PORTFOLIO],
    screened=True,
    gene_bounds={
        "kept_fraction": (0.1, 1),
        "trained_fraction": (0, 1),
        "layer_decay": (0.1, 1),
        "rate_factor": (0.001, 100),
    },
    weights_genes=("backbone",),
    has_stages=False,
    static_graph=False,
)
