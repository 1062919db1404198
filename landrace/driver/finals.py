"""Choose which candidates are retrained with new seeds, and which become champions."""

from collections.abc import Iterator
from dataclasses import replace

from landrace.core.recipe import Recipe
from landrace.core.seeds import derive_seed
from landrace.core.state import RunState, Training
from landrace.driver.purse import EpochPurse, span

# Finalists of a family, and new seeds for each, in the order in which a budget buys them.
_STEPS = ((2, 1), (3, 1), (3, 2), (3, 3), (3, 4))


def repeat_of(candidate: Training, number: int) -> tuple[str, Recipe]:
    seed = derive_seed(candidate.recipe.seed, "repeat", number)
    return f"{candidate.id}-seed{number}", replace(candidate.recipe, seed=seed)


def _missing(state: RunState, finalists: list[Training], seeds: int) -> Iterator[Recipe]:
    for candidate in finalists:
        for name, recipe in (repeat_of(candidate, number + 1) for number in range(seeds)):
            if name not in state.trainings:
                yield recipe


def choose_finalists(
    state: RunState, purse: EpochPurse, room: float
) -> tuple[dict[str, list[str]], dict[str, int]]:
    """Each family's finalists and their number of new seeds, which is the same within a family."""
    ranked = state.ranked()
    families = dict.fromkeys(candidate.family for candidate in ranked)
    best = {family: [c for c in ranked if c.family == family] for family in families}
    chosen = {family: (candidates[:1], 0) for family, candidates in best.items()}

    def offer(family: str, count: int, seeds: int) -> None:
        finished = [candidate for candidate in best[family][:count] if candidate.finished]
        trial = chosen | {family: (finished, seeds)}
        recipes = [recipe for each in trial.values() for recipe in _missing(state, *each)]
        prices = [purse.price(replace(r, seed=state.settings["seed"]), r.epochs) for r in recipes]
        if finished and span(prices, purse.lanes) <= room:
            chosen[family] = (finished, seeds)

    for step in _STEPS:
        for family in families:
            offer(family, *step)
    for family in (family for family in families if not chosen[family][1]):
        # Too little for a contest still buys the spread over seeds.
        offer(family, 1, 1)
    names = {family: [c.id for c in finalists] for family, (finalists, _) in chosen.items()}
    return names, {family: seeds for family, (_, seeds) in chosen.items()}


def choose_champions(state: RunState) -> dict[str, str]:
    return {
        family: max((state.trainings[name] for name in names), key=lambda c: c.mean_standing).id
        for family, names in (state.finalists or {}).items()
    }
