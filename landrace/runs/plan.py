"""The plan of a search. It is made once and journalled, so that any release can resume from it."""

from dataclasses import dataclass, field

from landrace.recipes.genes import Gene, Genome, StoredGene
from landrace.recipes.recipe import Recipe


@dataclass(frozen=True)
class Speed:
    """A machine's speed. `landrace.models.speed` says what each rate is multiplied by."""

    device: str
    step: tuple[float, ...]
    """Seconds for each unit of each term of a training step."""
    setup: tuple[float, ...]
    """Seconds to start a job, for each parameter and each layer."""

    def slower(self, factor: float) -> "Speed":
        step, setup = (tuple(factor * rate for rate in rates) for rates in (self.step, self.setup))
        return Speed(self.device, step, setup)


@dataclass(frozen=True)
class Plan:
    """The space and the sizes of a search, fitted to its budget."""

    genes: dict[str, StoredGene]
    epochs: int
    """Of a candidate that is trained in full."""
    rungs: tuple[int, ...]
    epoch_limit: float
    """The most seconds that an epoch of a candidate may be expected to take."""
    starting_genomes: list[Genome]
    references: dict[str, Recipe]
    """The papers' presets that are trained, by name."""
    speed: Speed
    workers: int
    latency_rates: list[float] = field(default_factory=list)
    workers_per_gpu: int = 1
    notes: list[str] = field(default_factory=list)
    """What the plan leaves out, in sentences."""
    probes: list[Genome] = field(default_factory=list)
    """What the screening tries, in order."""
    screened_images: int | None = None
    """How many training images the probes are fitted on, if not all."""
    evolution_share: float = 1.0
    """Of the budget. The rest goes first to long fine-tunes of the leaders."""
    least_cost_share: float = 0.0
    """Of its family's leader's cost. An offspring that costs less could not compete."""
    continued: list[Recipe] = field(default_factory=list)
    """The networks of an earlier model, to be trained further."""
    prefixes: dict[str, Genome] = field(default_factory=dict)
    """For each family, the genes that all its candidates with views have in common."""
    teacher_weight: float = 0.0
    """For the leaders' long trainings."""

    @property
    def space(self) -> dict[str, Gene]:
        return {name: stored.gene() for name, stored in self.genes.items()}

    @property
    def families(self) -> list[str]:
        return list(self.genes["family"].values)

    @property
    def evolved_families(self) -> list[str]:
        started = {genome["family"] for genome in self.starting_genomes}
        return [family for family in self.families if family in started]

    @property
    def is_short(self) -> bool:
        """Whether it has backbones but no time to breed them. Fine-tunes then come first."""
        return bool(self.probes) and self.probes[0]["family"] not in self.evolved_families

    @property
    def has_trials(self) -> bool:
        """Whether evolution trains only briefly, and each family's leader then trains for long."""
        return self.evolution_share < 1 and not self.probes

    def with_prefix(self, genome: Genome) -> Genome:
        return genome | self.prefixes[genome["family"]] if genome.get("views") else genome

    @property
    def image_sizes(self) -> list[int]:
        return list(self.genes["image_size"].values)
