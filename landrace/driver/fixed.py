"""`train` and `compare`: recipes that are given, each trained in full and tested."""

from landrace.config import Operation
from landrace.core.errors import InputError, LandraceError
from landrace.core.machine import cores
from landrace.core.recipe import Recipe
from landrace.core.state import RunState
from landrace.data.dataset import Dataset, fold_datasets, load_dataset
from landrace.driver import worker
from landrace.driver.inputs import fetch_weights, stock_workshop
from landrace.driver.observer import Observer
from landrace.driver.orders import Order
from landrace.driver.schedule import JournalledSchedule
from landrace.driver.session import Session, open_session
from landrace.models.cost import cost_of
from landrace.report.words import data_lines


class FixedSchedule(JournalledSchedule):
    def __init__(self, session: Session, recipes: dict[str, Recipe], folds: int) -> None:
        super().__init__(session)
        classes = len(self.state.classes)
        # The longest first, so that workers end together.
        names = sorted(
            recipes, key=lambda n: -recipes[n].epochs * cost_of(recipes[n], classes).macs
        )
        self._wanted = {
            f"{name}-fold{fold + 1}" if folds > 1 else name: (recipes[name], fold)
            for name in names
            for fold in range(folds)
        }

    def choose(self) -> Order | None:
        for name, (recipe, fold) in self._wanted.items():
            if name not in self.state.trainings:
                return self.begin_new(name, "candidate", recipe, recipe.epochs, fold=fold)
        alone = self.state.head["command"] == "train"
        return self.test(self.state.with_role("candidate"), in_detail=alone)


def _settings(recipes: dict[str, Recipe], folds: int) -> dict[str, object]:
    return {"folds": folds, "recipes": {name: r.to_dict() for name, r in recipes.items()}}


def _datasets(
    session: Session, data: str, recipe: Recipe, folds: int
) -> tuple[Dataset, list[Dataset]]:
    dataset = load_dataset(data, recipe.data, recipe.split_seed, session.observer.progress)
    session.check_data(dataset)
    for line in data_lines(dataset.summary(), dataset.skipped):
        session.observer.say(line)
    if folds == 1:
        return dataset, []
    session.observer.say(f"That split is set aside for {folds} folds over all the images.")
    return dataset, fold_datasets(dataset, folds, recipe.data, recipe.split_seed)


def train_all(
    command: str,
    data: str,
    out: str,
    recipes: dict[str, Recipe],
    folds: int,
    operation: Operation,
    observer: Observer,
    began: float,
) -> RunState:
    first = next(iter(recipes.values()))
    for name, recipe in recipes.items():
        if (recipe.split_seed, recipe.data) != (first.split_seed, first.data):
            raise InputError(
                f"{name} splits the data differently from {next(iter(recipes))}. "
                "Give all the same split_seed and data settings with --set."
            )
        cost_of(recipe, 2)
    if command == "train" and first.threads and not (operation.threads or operation.workers):
        operation = operation.model_copy(update={"threads": min(first.threads, cores())})
    with open_session(out, data, operation, observer, began) as session:
        state = session.state
        session.check_settings(command, _settings(recipes, folds))
        dataset, parts = _datasets(session, data, first, folds)
        if state.ending != "finished":
            weights = fetch_weights(r.network.weights for r in recipes.values() if r.pretrained)
            pool = session.pool(most_jobs=len(recipes) * folds)
            pool.check_gpus()
            spread = command == "train" and pool.workers > 1
            if spread and min(first.batch_size, len(dataset.part("train"))) < 2 * pool.workers:
                raise InputError(
                    f"A batch of {first.batch_size} is too small for {pool.workers} workers, "
                    "which need two images each. Use fewer workers."
                )
            if not state.head:
                session.create(data, dataset, command=command, settings=_settings(recipes, folds))
            session.start(pool)
            observer.say(f"Training on {pool.describe()}.")
            sides = {recipe.image_size for recipe in recipes.values()}
            shop = stock_workshop(session, pool, dataset, sides, weights, parts)
            schedule = FixedSchedule(session, recipes, folds)
            if spread:
                session.spread(schedule, shop, pool)
            else:
                session.run(schedule, shop, pool, worker.perform)
            shop.remove_inputs()
            if not state.ranked():
                failed = state.with_role("candidate")[0]
                raise LandraceError(f"{failed.id} failed: {failed.failure}")
            session.end("finished")
        if command == "compare":
            from landrace.report.comparison import write_comparison

            write_comparison(state)
        session.mirror(90)
        return state
