"""The cross-validation folds that a dataset's owner has published."""

from landrace.data.sources.columns import UnmatchedSettingError, choices
from landrace.recipes.recipe import DataOptions
from landrace.util.errors import InputError, some


class FoldNeededError(InputError):
    """The data is split in several ways, and the user has not chosen one."""

    def __init__(self, where: object, folds: list[str]) -> None:
        super().__init__(
            f"{where} is split in {len(folds)} published folds: {some(folds, 12)}. `compare "
            f"--folds {len(folds)}` uses them all. Otherwise choose one, as with "
            f"{choices('fold', folds[:1])}"
        )
        self.folds = folds


def no_such_fold(where: object, folds: list[str], options: DataOptions) -> InputError:
    has = f"Its folds are: {some(folds, 12)}." if folds else "It has no published folds."
    return UnmatchedSettingError("fold", f"{where} has no fold {options.fold}. {has}")


def chosen_fold(where: object, folds: list[str], options: DataOptions) -> str:
    if options.fold is None:
        raise FoldNeededError(where, folds)
    if str(options.fold) not in folds:
        raise no_such_fold(where, folds, options)
    return str(options.fold)
