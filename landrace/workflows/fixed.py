"""`train` and `compare`: recipes that are given, each trained in full and tested."""

from dataclasses import replace
from typing import Literal
from uuid import uuid4

from landrace.config import Operation
from landrace.deploy.earlier import EarlierFolder
from landrace.execution.pool import Pool
from landrace.models.cost import cost_of
from landrace.recipes.recipe import FORMAT_1_DATA, DataOptions, Recipe
from landrace.runs.events import Created
from landrace.runs.recorder import Recorder
from landrace.runs.records import READER, DataSummary
from landrace.runs.state import RunState
from landrace.scheduling.pipelines import fixed_scheduler
from landrace.scheduling.scheduler import Scheduler
from landrace.util.errors import InputError
from landrace.util.machine import cores
from landrace.util.units import Budget
from landrace.workflows.images import ImageWorkflow
from landrace.workflows.inputs import Needs, fetch_weights
from landrace.workflows.request import Request
from landrace.workflows.resume import check_same_recipes


class _Fixed(ImageWorkflow):
    command: Literal["train", "compare"]

    def __init__(
        self, request: Request, recipes: dict[str, Recipe], operation: Operation, folds: int = 1
    ) -> None:
        self.request, self.operation = request, operation
        self._recipes, self.folds = recipes, folds
        self.most_jobs = len(recipes) * folds
        self.unset_rates: set[str] = set()
        """Recipes whose learning rate is a default, which a run keeps when the default changes."""
        first_name, self._first = next(iter(recipes.items()))
        for name, recipe in recipes.items():
            if (recipe.data, recipe.split_seed) != self.data_settings():
                raise InputError(
                    f"{name} splits the data differently from {first_name}. "
                    "Give all the same split_seed and data settings with --set."
                )
            if recipe.is_continued and not self.earlier():
                raise InputError(
                    "The recipe was continued from an earlier model. Give that model's folder to "
                    "`landrace train --from`, or start from ImageNet with --set starts_from=null."
                )
            # This refuses a network that cannot take its image size, before the data is read.
            cost_of(recipe, 2)

    def adopt(self, state: RunState) -> None:
        for name in self.unset_rates & state.head.recipes.keys():
            stored = state.head.recipes[name].learning_rate
            self._recipes[name] = replace(self._recipes[name], learning_rate=stored)
        for name, stored_recipe in state.head.recipes.items():
            if state.head.data.reader < READER and name in self._recipes:
                kept = {key: getattr(stored_recipe.data, key) for key in FORMAT_1_DATA}
                recipe = self._recipes[name]
                self._recipes[name] = replace(recipe, data=replace(recipe.data, **kept))
        self._first = next(iter(self._recipes.values()))
        check_same_recipes(state, self._recipes, self.folds)

    def data_settings(self) -> tuple[DataOptions, int]:
        return self._first.data, self._first.split_seed

    def has_work(self, state: RunState) -> bool:
        return state.ending != "finished"

    def needs(self, state: RunState) -> Needs:
        return Needs.of(self._recipes.values())

    def head(self, pool: Pool) -> Created:
        self._check_batch_divides(data := self.data, pool)
        fetch_weights(Needs.of(self._recipes.values()).weights)
        made = Created(uuid4().hex, self.command, data, recipes=self._recipes, folds=self.folds)
        made.earlier = folder.model if (folder := self.earlier()) else None
        return made

    def _check_batch_divides(self, data: DataSummary, pool: Pool) -> None:
        batch_size = self._first.batch_size
        if self.shares_each_job(pool) and min(batch_size, data.totals.train) < 2 * pool.workers:
            raise InputError(
                f"A batch of {batch_size} is too small for {pool.workers} workers, "
                "which need two images each. Use fewer workers."
            )

    def announce(self, state: RunState, pool: Pool) -> tuple[Budget | None, bool]:
        self._check_batch_divides(state.head.data, pool)
        say = self.request.observer.say
        if self.folds > 1:
            say(f"That split is set aside for {self.folds} folds over all the images.")
        say(f"Training on {pool.describe()}.")
        return None, False

    def scheduler(self, recorder: Recorder) -> Scheduler:
        return fixed_scheduler(recorder)


class Train(_Fixed):
    """One recipe. With several workers, they share each of its batches."""

    command = "train"

    def __init__(
        self, request: Request, recipe: Recipe, operation: Operation, from_model: str | None = None
    ) -> None:
        self._earlier = EarlierFolder.read(from_model) if from_model else None
        recipe = self._earlier.continued(recipe) if self._earlier else recipe
        if recipe.threads and not (operation.threads or operation.workers):
            operation = operation.model_copy(update={"threads": min(recipe.threads, cores())})
        super().__init__(request, {"model": recipe}, operation)

    def earlier(self) -> EarlierFolder | None:
        return self._earlier

    def shares_each_job(self, pool: Pool) -> bool:
        return pool.workers > 1

    def conclude(self, state: RunState) -> None:
        """Its result is the model folder, which the caller exports."""
        from landrace.reports.summary import summary_of

        summary_of(state).write(state.store)


class Compare(_Fixed):
    """Several recipes, side by side on the same splits."""

    command = "compare"

    def conclude(self, state: RunState) -> None:
        from landrace.reports.comparison import write_comparison

        write_comparison(state)
