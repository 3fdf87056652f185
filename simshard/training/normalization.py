"""Scaling features, channel by channel, by the statistics of the training split."""

import warnings
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from simshard.model.errors import UsageError
from simshard.model.feature_names import is_global
from simshard.model.manifest import FeatureStats
from simshard.model.tree import Array
from simshard.model.wording import listed
from simshard.reading.arrays.reader import ArrayReader
from simshard.reading.catalog import check_has_statistics, pooled, stats_of
from simshard.reading.problem import Definition, restricted
from simshard.reading.view import Subset, View
from simshard.store.lookup import Lookup
from simshard.training.options import LoaderOptions
from simshard.training.scales import Scale
from simshard.training.shapes.forms import Form, Forms
from simshard.training.statistics import Tables, identity, measure, merged


class Statistics:
    """The statistics that a loader scales by, whichever split it reads."""

    def __init__(
        self,
        views: Sequence[View],
        definitions: Sequence[Definition],
        forms: Forms,
        options: LoaderOptions,
        may_skip: bool,
    ) -> None:
        self._views, self._definitions = views, definitions
        self._forms, self._options, self._may_skip = forms, options, may_skip

    @cached_property
    def _training(self) -> dict[str, list[tuple[Subset, FeatureStats]]]:
        """By path, the distinct sets of training samples that have it, with their statistics."""
        given = self._options.normalize
        subsets = (
            [given.subsets]
            if isinstance(given, View)
            else map(_training_subsets, self._views, self._definitions)
        )
        by_path: dict[str, dict[str, tuple[Subset, FeatureStats]]] = defaultdict(dict)
        for joined in subsets:
            taken: set[str] = set()
            for subset in joined:
                stats, samples = stats_of(View((subset,))), identity(subset)
                for path in stats.keys() - taken:
                    by_path[path][samples] = subset, stats[path]
                taken.update(stats)
        return {path: list(each.values()) for path, each in by_path.items()}

    def scales(
        self, wanted: Mapping[str, FeatureStats], chosen: Collection[str]
    ) -> dict[str, Scale | None]:
        """Return the scale of each feature, or None for one that stays as it is.

        Meshes keep their shape, and integer fields, which are usually labels, keep their values.
        """
        if (given := self._options.normalize) is False:
            return dict.fromkeys(wanted)
        is_given = isinstance(given, dict)
        training = (
            given if is_given else {p: pooled(s for _, s in e) for p, e in self._training.items()}
        )
        # A prediction of what this split withholds is still turned back into its units.
        wanted = {**{path: training[path] for path in training if path in chosen}, **wanted}
        fields = [path for path, own in wanted.items() if own.kind == "field"]
        subsets = {} if is_given else {id(s): s for e in self._training.values() for s, _ in e}
        forms = self._forms.of(fields, (ArrayReader(View((each,))) for each in subsets.values()))
        moments: dict[str, Array] = {}
        for path in fields:
            is_parameter = is_global(path) and (path not in forms or forms[path].is_parameter)
            stats = training.get(path)
            if _any_of(
                (stats or wanted[path]).dtypes,
                ("float", "int", "uint") if is_parameter else ("float",),
            ):
                if stats is None or stats.mean is None or stats.variance is None:
                    raise UsageError(
                        f'"{path}" cannot be normalised: the training split has no figures.'
                    )
                figures = stats.min, stats.max, stats.mean, stats.variance
                moments[path] = np.array([stats.count, *figures, 0, 0], float)
        self._forms.warn_of_guesses(moments)
        several = {p: forms[p] for p in moments if p in forms and forms[p].num_channels > 1}
        if several and is_given:
            warnings.warn(
                f"A split's stats do not tell the channels of {listed(several)} apart, so those "
                "are scaled alike. To scale each by itself, give the split itself as normalize.",
                stacklevel=2,
            )
        elif several:
            for path, tables in self._measure(several, None).items():
                # An axis whose length varies, as that of a history, is no axis of channels.
                if list(map(len, tables)) == [several[path].num_channels]:
                    moments[path] = _shaped(tables[0], several[path])
        return dict.fromkeys(wanted) | {path: self._scale(each) for path, each in moments.items()}

    def _scale(self, moments: Array) -> Scale:
        _, low, high, mean, variance, _, _ = np.nan_to_num(np.moveaxis(moments, -1, 0))
        shift, divisor = (
            (low, high - low) if self._options.scaling == "minmax" else (mean, np.sqrt(variance))
        )
        return Scale(np.asarray(shift), np.where((low == high) | (divisor == 0), 1.0, divisor))

    def of_differences(self, scales: Mapping[str, Scale | None]) -> list[dict[str, Any]]:
        """Return the statistics of the differences between steps, for each feature so scaled."""
        found, forms = [], self._forms.of(scales)
        self._forms.warn_of_guesses(scales)
        tables = self._measure(forms, self._options)
        for path, scale in scales.items():
            if list(map(len, tables.get(path, []))) != [
                forms[path].num_channels if path in forms else 0
            ]:
                raise UsageError(
                    f'The training split has no two steps of "{path}" that are '
                    f"{self._options.gap} apart, or its channels differ between samples."
                )
            _, low, high, mean, variance, _, _ = np.moveaxis(
                _shaped(tables[path][0], forms[path]), -1, 0
            )
            divisor = scale.divisor if scale else 1
            found.append(
                {
                    "min": low / divisor,
                    "max": high / divisor,
                    "mean": mean / divisor,
                    "variance": variance / divisor**2,
                }
            )
        return found

    def _measure(self, forms: Mapping[str, Form], steps: LoaderOptions | None) -> Tables:
        """Go through each set of training samples once, for all the features that it has."""
        subsets = {id(s): s for path in forms for s, _ in self._training.get(path, ())}
        tables: Tables = defaultdict(list)
        for subset in subsets.values():
            axes = {
                path: form.channel_axes
                for path, form in forms.items()
                if any(each is subset for each, _ in self._training.get(path, ()))
            }
            for path, own in measure(subset, axes, self._may_skip, steps).items():
                tables[path] = merged(tables[path] + own)
        return tables


def _shaped(table: Array, form: Form) -> Array:
    """Return a table of channels with its rows on the form's channel axes."""
    axes = range(min(form.channel_axes, default=0), 0)
    return table.reshape(*(form.shape[a] if a in form.channel_axes else 1 for a in axes), -1)


def _training_subsets(view: View, definition: Definition) -> list[Subset]:
    """Return the training samples of each dataset that a view has joined."""
    return [
        _training_view(subset, definition if subset is view.subsets[0] else {}).subsets[0]
        for subset in view.subsets
    ]


def _training_view(subset: Subset, definition: Definition) -> View:
    """Return the training samples of the dataset that the subset is from."""
    check_has_statistics(subset)
    splits = subset.manifest.splits
    candidates = [
        [name for name in definition.get("train_split") or () if name in splits],
        [subset.split] if subset.split.startswith("train") and "train" not in splits else [],
        ["train"] if "train" in splits else [],
        [name for name in splits if name.startswith("train")],
    ]
    names = next(filter(None, candidates), [])
    if len(names) != 1:
        raise UsageError(
            f"normalize=True cannot tell which of {listed(splits)} is the training split. "
            "Pass that split or its stats instead, as in normalize=split or normalize=split.stats."
        )
    if not candidates[0] and names[0] in (definition.get("test_split") or ()):
        raise UsageError(
            f'normalize=True would learn from the problem\'s test samples in "{names[0]}". '
            'Give the problem its train_split too, and choose with role="test".'
        )
    lookup = Lookup(subset.lookup.store, splits[names[0]])
    whole = View((Subset(subset.manifest, names[0], lookup, subset.verify),))
    return restricted(whole, {"train_split": definition.get("train_split")})


def _any_of(dtypes: Iterable[str], kinds: tuple[str, ...]) -> bool:
    return any(dtype.startswith(kinds) for dtype in dtypes)
