"""Features chosen together by a linear model, and how well that model does on unseen samples."""

import functools
import itertools
from collections.abc import Callable
from typing import Annotated, Literal, NamedTuple

import numpy as np
import pyarrow as pa

from gfdb.core.columns import from_numbers
from gfdb.core.declaration import operation
from gfdb.core.errors import OptionError, TableError, listing
from gfdb.core.executor import parallel_map
from gfdb.core.labels import Classes, Label, LabelColumn, Labels, load_label
from gfdb.core.libraries import library_threads, without_warnings
from gfdb.core.matrices import Columns, Matrix, MatrixTable, Rows, load_matrix
from gfdb.core.names import shown_names
from gfdb.core.parameters import Count, Seed, Within
from gfdb.core.schemas import TEXT
from gfdb.core.table import Table
from gfdb.expression import regression
from gfdb.expression.ranking import is_graded
from gfdb.kernels.arrays import Floats, Ints
from gfdb.ordination.centering import Shifted
from gfdb.ordination.principal import standardized

Fit = Callable[[Shifted, Floats, Floats], Floats]

MOST_COMPONENTS = 10
LEAST_FOLDS = 3  # one each to fit, to tune and to test
USUAL_L1_RATIO = 0.5
_OPTIONS = {
    "ols": (),
    "lasso": ("penalty",),
    "ridge": ("penalty",),
    "elastic_net": ("penalty", "l1_ratio"),
    "pls": ("components",),
}


class Selection(NamedTuple):
    features: Table
    score: Table
    predictions: Table


class _Models(NamedTuple):
    """One model for each setting, in the units of the matrix and of the responses."""

    coefficients: Floats  # settings by features by responses
    intercepts: Floats
    spreads: Floats  # of the features

    def predict(self, matrix: Matrix) -> Floats:
        """Items by settings by responses."""
        flat = np.hstack(tuple(self.coefficients))
        products: Floats = (matrix.values @ flat).reshape(-1, *self.intercepts.shape)
        return products + self.intercepts


@operation()
def select_features(
    matrix: MatrixTable,
    labels: Labels,
    *,
    method: Literal["ols", "lasso", "ridge", "elastic_net", "pls"] = "lasso",
    label: Label = None,
    response: Literal["classes", "quantity"] | None = None,
    penalty: Annotated[float, Within(1e-12)] | None = None,
    l1_ratio: Annotated[float, Within(0.01, 1)] | None = None,
    components: Count | None = None,
    folds: Annotated[int, Within(LEAST_FOLDS, 50)] = 5,
    top: Count | None = None,
    seed: Seed = 0,
    rows: Rows = None,
    columns: Columns = None,
) -> Selection:
    """Find the features that together predict the samples' labels.

    `features` has those in the model, with each one's `coefficient`, and its `weight`, which is per
    standard deviation and sets the order. Classes are fitted as indicators, one for each `label`,
    or only for the later of two; with `pls`, that is PLS-DA. NULL labels are left out.

    `score` has the accuracy or R², beside that of `chance`, of the `predictions`. Each of those is
    by a model that was scaled, tuned and fitted without the sample.

    Args:
        matrix: Normalised values.
        method: `lasso` and `elastic_net` drop features; the others only weigh them.
        response: How to take labels that are numbers. By default they are quantities, unless there
            are only two, or they are whole and the column is named like cluster or group.
        penalty: Its strength, for standardised features and labels; by default cross-validated.
        l1_ratio: The part of the elastic net's penalty that is the lasso's; by default a half.
        components: How many `pls` uses; by default cross-validated, up to ten.
        folds: Into how many parts cross-validation splits the samples; at most one for each.
        top: How many features to give for each label; by default all.
        seed: The seed of the split.

    Example:
        select_features(counts, sheet, label='type', method='ridge', folds=3, top=3)
    """
    given = {"penalty": penalty, "l1_ratio": l1_ratio, "components": components}
    if unused := [name for name in given if given[name] and name not in _OPTIONS[method]]:
        raise OptionError(f"select_features: method='{method}' takes no {listing(unused)}.")
    values = load_matrix(matrix, rows, columns).at_least(2 * LEAST_FOLDS)
    column = load_label(labels, values.items, label)
    if column.values.null_count:
        values = values.take(np.flatnonzero(column.values.is_valid())).at_least(2 * LEAST_FOLDS)
        column = column._replace(values=column.values.drop_null(), items=values.items)
    folds = min(folds, values.shape[0])
    is_quantity = response == "quantity" if response else is_graded(column)
    classes = None if is_quantity else _replicated(column)
    responses = _responses(column, classes)
    strata = classes.codes if classes else np.zeros(len(responses), np.int64)
    fit, settings = _method(method, values.complete(), folds, l1_ratio or USUAL_L1_RATIO)
    if fixed := penalty or components:
        settings = np.array([min(fixed, values.shape[1]) if components else fixed], np.float64)
    fold_of = _dealt(strata, folds, seed)
    with library_threads(1), without_warnings():  # of slow convergence
        models, best, predicted = _cross_validate(values, responses, fold_of, fit, settings)
    coefficients = models.coefficients[best]
    chosen = {"penalty": None, "components": None}
    if method != "ols":
        chosen |= {"components" if method == "pls" else "penalty": settings[best].item()}
    predictions, score = _held_out(column, classes, predicted)
    score |= {
        "penalty": pa.array([chosen["penalty"]], pa.float64()),
        "components": pa.array([chosen["components"]], pa.float64()).cast(pa.int64()),
        "features": pa.array([int(coefficients.any(axis=1).sum())]),
    }
    names = classes.names[-responses.shape[1] :] if classes else pa.array([column.name], TEXT)
    return Selection(
        _features_table(values, names, coefficients, models.spreads, top),
        Table.of({"method": pa.array([method], TEXT)} | score),
        Table.of(predictions | {"fold": from_numbers(fold_of + 1)}),
    )


def _replicated(column: LabelColumn) -> Classes:
    classes = column.classes(least=2)
    if (classes.sizes < 2).any():
        alone = shown_names(classes.names.filter(pa.array(classes.sizes < 2)))
        raise TableError(
            f"{column.source}: in column {column.name}, these classes have one sample each, and "
            f"cannot be cross-validated: {alone}. Set their labels to NULL."
        )
    return classes


def _responses(column: LabelColumn, classes: Classes | None) -> Floats:
    if classes:
        return classes.indicators()[:, len(classes.names) == 2 :]
    if not np.ptp(numbers := column.numbers()):
        raise TableError(f"{column.source}: column {column.name} is constant.")
    return numbers[:, None]


def _method(method: str, matrix: Matrix, folds: int, l1_ratio: float) -> tuple[Fit, Floats]:
    """How to fit, and the settings to try, simplest first. No setting depends on the values."""
    height, width = matrix.shape
    if method == "pls":
        return regression.partial_least_squares, np.arange(1.0, min(MOST_COMPONENTS, width) + 1)
    if method == "ridge":
        return regression.ridge, np.geomspace(1e3, 1e-5, 33) * max(width / height, 1)
    if method == "ols":
        if width >= height * (folds - 1) // folds:
            raise TableError(
                f"{matrix.label} has {width:,} features and {height:,} samples: too few for ols. "
                "Use lasso, elastic_net, ridge or pls."
            )
        return regression.ridge, np.zeros(1)
    import sklearn.linear_model  # noqa: F401  (its BLAS must be loaded to be limited)

    ratio = 1 if method == "lasso" else l1_ratio
    penalties = np.geomspace(1, 1e-2, 21) if width >= height else np.geomspace(1, 1e-4, 41)
    return functools.partial(regression.elastic_net, l1_ratio=ratio), penalties / ratio


def _dealt(strata: Ints, folds: int, seed: int) -> Ints:
    """Each item's fold. Shuffled items are dealt out class by class, so that folds are alike."""
    shuffled = np.random.default_rng(seed).permutation(len(strata))
    fold_of = np.empty(len(strata), np.int64)
    fold_of[shuffled[np.argsort(strata[shuffled], kind="stable")]] = np.arange(len(strata)) % folds
    return fold_of


def _fitted(matrix: Matrix, responses: Floats, fit: Fit, settings: Floats) -> _Models:
    shifted, centers, scales, _ = standardized(matrix, scale=True)
    means, spreads = responses.mean(axis=0), responses.std(axis=0, ddof=1)
    weights = fit(shifted, (responses - means) / np.where(spreads, spreads, 1), settings)
    coefficients = weights * spreads / scales[:, None]
    return _Models(coefficients, means - centers @ coefficients, scales)


def _cross_validate(
    matrix: Matrix, responses: Floats, fold_of: Ints, fit: Fit, settings: Floats
) -> tuple[_Models, int, Floats]:
    """The models of all items, the best setting, and each item's held-out prediction.

    A fold's own setting is chosen by cross-validation over the other folds. So the model without
    two folds serves twice: for each of them, it is tested on the other.
    """
    folds = range(fold_of.max() + 1)
    pairs = itertools.combinations(folds, 2) if len(settings) > 1 else ()
    left_out = [(), *((fold,) for fold in folds), *pairs]

    def without(held: tuple[int, ...]) -> _Models:
        used = ~np.isin(fold_of, held)
        return _fitted(matrix.take(used) if held else matrix, responses[used], fit, settings)

    parts = [matrix.take(fold_of == fold) for fold in folds]
    errors = np.zeros((len(folds), len(folds), len(settings)))  # by fold tuned for, and tested on
    predicted = np.empty((len(responses), len(settings), responses.shape[1]))
    fits = parallel_map(without, left_out)
    whole = next(fits)
    for held, models in zip(left_out[1:], fits, strict=True):
        for tuned, tested in zip(held, held[::-1], strict=True):
            own = models.predict(parts[tested])
            errors[tuned, tested] = ((own - responses[fold_of == tested, None]) ** 2).sum((0, 2))
            if tuned == tested:
                predicted[fold_of == tested] = own
    inner = (errors * (1 - np.eye(len(folds)))[:, :, None]).sum(axis=1).argmin(axis=1)
    best = int(errors.trace().argmin())
    return whole, best, predicted[np.arange(len(responses)), inner[fold_of]]


def _held_out(
    column: LabelColumn, classes: Classes | None, predicted: Floats
) -> tuple[dict[str, pa.Array], dict[str, pa.Array]]:
    """The columns of the predictions, and of their score."""
    if classes:
        codes = predicted.argmax(axis=1) if predicted.shape[1] > 1 else 1 * (predicted[:, 0] > 0.5)
        truth, guesses = (classes.names.take(from_numbers(own)) for own in (classes.codes, codes))
        metric, score = "accuracy", np.mean(codes == classes.codes)
        chance = int(classes.sizes.max()) / len(codes)
    else:
        numbers = column.numbers()
        truth, guesses = from_numbers(numbers), from_numbers(predicted[:, 0])
        metric, chance = "r2", 0.0
        score = 1 - np.mean((predicted[:, 0] - numbers) ** 2) / numbers.var()
    scores = {"score": pa.array([float(score)]), "chance": pa.array([float(chance)])}
    predictions = {"sample": column.items, "label": truth, "predicted": guesses}
    return predictions, {"metric": pa.array([metric], TEXT)} | scores


def _features_table(
    matrix: Matrix, labels: pa.Array, coefficients: Floats, spreads: Floats, top: int | None
) -> Table:
    weights = coefficients.T * spreads
    chosen = [
        np.argsort(-np.abs(own), kind="stable")[: np.count_nonzero(own)][:top] for own in weights
    ]
    owners, features = np.repeat(np.arange(len(chosen)), list(map(len, chosen))), np.hstack(chosen)
    return Table.of(
        {
            "label": labels.take(from_numbers(owners)),
            "feature": matrix.features.take(from_numbers(features)),
            "weight": from_numbers(weights[owners, features]),
            "coefficient": from_numbers(coefficients[features, owners]),
        }
    )
