"""One recipe's training in a run, as the journal tells it."""

from dataclasses import dataclass, field, replace
from statistics import mean

from landrace.recipes.genes import Genome
from landrace.recipes.recipe import Recipe
from landrace.runs.candidate import RunCandidate
from landrace.runs.events import Tested
from landrace.runs.records import (
    Checkpoint,
    Epoch,
    Failure,
    FailureKind,
    ModelArtifact,
    Origin,
    Role,
    TestResult,
)
from landrace.util.units import compact

# Far below the step between two scores, so that log loss only ever breaks a tie.
_TIE_BREAK = 1e-9
# A finished trial stands behind any long training, even one whose time ran out.
_TRIAL_STANDING = 1e-3


@dataclass(eq=False, kw_only=True)
class Training(RunCandidate):
    """A candidate, a reference, or a repeat of a candidate with another seed."""

    role: Role
    recipe: Recipe
    parameters: int
    macs: int
    metric: str
    """Which validation score it is judged by."""
    threads: int
    created: float
    updated: float = 0.0
    latency_ms: float | None = None
    fold: int = 0
    origin: Origin | None = None
    members: tuple[Checkpoint, ...] = ()
    history: list[Epoch] = field(default_factory=list)
    failure: Failure | None = None
    is_trial: bool = False
    """It is ranked by its log loss, since a score says little after so few steps."""
    timed_out: bool = False
    """Its last job stopped early, because the budget's time ran out."""
    repeats: list["Training"] = field(default_factory=list)
    tests: dict[ModelArtifact, Tested] = field(default_factory=dict)
    """Of its weights now, and of earlier ones if it has trained on since."""

    def add_epochs(self, epochs: list[Epoch]) -> None:
        self.history += epochs
        self.scores += [
            -e.val_loss
            if self.is_trial
            else e.val_score(self.metric) - _TIE_BREAK * min(e.val_loss, 100)
            for e in epochs
        ]

    @property
    def family(self) -> str:
        """The family that it competes in."""
        return self.recipe.network.competes_as

    @property
    def evolved(self) -> bool:
        """Whether it is one of the strategy's candidates."""
        return self.origin is Origin.EVOLUTION

    @property
    def standing(self) -> tuple[float, float]:
        """Finished trainings meet as equals, whatever their epochs, and ahead of all others."""
        done = self.epochs / self.recipe.epochs * (_TRIAL_STANDING if self.is_trial else 1)
        return (done, self.score) if self.has_score else (0, 0.0)

    @property
    def full_epochs(self) -> int:
        return self.recipe.epochs

    @property
    def is_too_slow(self) -> bool:
        """Its latency is over the limit, so it was never trained."""
        return bool(self.failure and self.failure.kind is FailureKind.TOO_SLOW)

    @property
    def val_score(self) -> float | None:
        return self.history[-1].val_score(self.metric) if self.has_score else None

    @property
    def checkpoint(self) -> Checkpoint:
        return Checkpoint(self.id, self.epochs)

    @property
    def model(self) -> ModelArtifact:
        if self.members:
            return ModelArtifact(self.members, self.fold, self.history[-1].temperature)
        return ModelArtifact((self.checkpoint,), self.fold)

    @property
    def test(self) -> TestResult | None:
        """The test scores of its weights as they are now."""
        return self.tests[self.model].test if self.tests and self.model in self.tests else None

    @property
    def predictions_file(self) -> str:
        """Of a training that has a `test`."""
        return self.tests[self.model].predictions

    @property
    def seeds(self) -> list["Training"]:
        """Itself and its finished repeats."""
        return [self, *(repeat for repeat in self.repeats if repeat.finished)]

    @property
    def mean_score(self) -> float:
        return mean(seed.val_score or 0.0 for seed in self.seeds)

    @property
    def mean_standing(self) -> tuple[float, float]:
        return self.standing[0], mean(seed.standing[1] for seed in self.seeds)

    @property
    def replayable_recipe(self) -> Recipe:
        """The recipe, with what the machine settled that also changes the weights."""
        if self.members:
            return self.recipe
        parts = max((epoch.micro_batches for epoch in self.history), default=1)
        return replace(self.recipe, threads=self.threads, micro_batches=parts)

    @property
    def shown_genes(self) -> Genome:
        """The genes under the names that a recipe uses."""
        return {name.removeprefix("sgd_"): value for name, value in self.genes.items()}

    @property
    def description(self) -> str:
        """Such as `ResNet basic 2-2-2-2 with 11.2M parameters, at 224 px`."""
        recipe = self.recipe
        network = f"{recipe.family.title} {recipe.network.label}".strip()
        network += "," * ("," in network)
        return f"{network} with {compact(self.parameters)} parameters, at {recipe.image_shape}"

    def size(self, measure: str) -> float:
        """Its `parameters`, `macs` or `latency`."""
        sizes = {"parameters": self.parameters, "macs": self.macs, "latency": self.latency_ms}
        return float(sizes[measure] or 0)
