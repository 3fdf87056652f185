"""Gives a stored sample its corrected row of the table, when the run's files are gone."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from simshard.codec.blocks import Spool
from simshard.codec.extras import encode_extras
from simshard.codec.flatten import flatten
from simshard.config.settings import Config
from simshard.model.errors import DamageError, SampleError
from simshard.model.naming import parameter_name
from simshard.model.sample import Sample
from simshard.model.tree import GLOBAL, child, children
from simshard.model.wording import listed
from simshard.sources.entries import Run, StoredPlace, Value, files_checksum, fingerprint_of
from simshard.sources.formats.lazy_sample import LazySample
from simshard.sources.parameters.per_run import is_from_case
from simshard.sources.stored import in_steps
from simshard.stages.samples.parameters import with_parameters
from simshard.store.catalog.rows import RunFingerprint, content_checksum
from simshard.store.integrity.damage import note_damage
from simshard.store.local import LocalStore
from simshard.store.stored_split import stored_split


def correction(
    config: Config,
    row: Mapping[str, Any],
    known: RunFingerprint,
    values: dict[str, Value],
    own_names: Collection[str],
) -> Run | None:
    """Return a run that gives a catalog row's sample the table's `values`, unless it has them.

    The run has a problem if that would change one of `own_names`, which runs state themselves.
    """
    fingerprint = fingerprint_of(files_checksum(known["fingerprint"]), values)
    stored = json.loads(row["parameters"])
    # The catalog leaves out an empty cell, which is NaN.
    given = {parameter_name(name): v if v == v else None for name, v in values.items()}
    if fingerprint == known["fingerprint"] or all(
        repr(stored.get(name)) == repr(value) for name, value in given.items()
    ):
        return None
    deciding = {name: stored.get(parameter_name(name), "") for name in config.deciding_parameters}
    return Run(
        id=row["run"],
        name=row["run"],
        path="",
        others=[],
        split=None,
        member=None,
        parameters=values | {name: v for name, v in deciding.items() if name not in values},
        fingerprint=fingerprint,
        identity="",
        nbytes=known["nbytes"],
        modified=known["modified"],
        marked=known["marked"],
        problem=_contradiction(config, stored, given, own_names),
        stored=StoredPlace(
            split=row["split"],
            position=row["position"],
            content=row["content"],
            recipe=row["recipe"],
        ),
    )


def _contradiction(
    config: Config, stored: Mapping[str, Any], given: Mapping[str, Any], own_names: Collection[str]
) -> str | None:
    """Say how a row contradicts what its run stated itself, as it would if the files were there."""
    settings = config.parameters
    if not (settings and (settings.openfoam or settings.run_file or settings.run_name)):
        return None
    own = set(map(parameter_name, own_names))
    for name, value in given.items():
        is_own = name in own or is_from_case(settings.openfoam, name)
        if is_own and stored.get(name, value) != value:
            return (
                f'"{name}" is {value!r} in the table, but the run itself had {stored[name]!r} when '
                "it was read. Correct the row."
            )
    return None


def load_corrected(
    config: Config, run: Run, place: StoredPlace, spool: Spool, joined: list[str]
) -> Sample:
    """Read a run's stored sample, with the run's parameters in place of those that it has.

    The names of all its parameters that came from a table are added to `joined`.
    """
    folder = LocalStore(config.output)
    manifest = folder.manifest()
    recipe = manifest.recipes.get(place["recipe"] or "")
    if recipe and (functions := recipe.user_transforms):
        raise SampleError(
            f"its row has changed, but its files are gone, and {listed(sorted(functions))} may "
            "have used the old values. Bring the files back, or restore the row"
        )
    split = stored_split(folder, manifest.splits[place["split"]])
    try:
        sample = split.read(place["position"], lambda stored: in_steps(stored).load(spool))
    except DamageError as error:
        note_damage(folder, error)
        raise SampleError(
            f"its row has changed, but its stored sample is damaged: {error}"
        ) from None
    joined += _joined_names(sample, place["content"])
    replaced = set(joined) & set(map(parameter_name, run["parameters"]))
    if base := child(sample.data[min(sample.data)], GLOBAL):
        base[2] = [node for node in base[2] if node[0] not in replaced]
    return with_parameters(LazySample.of_sample(sample), run["parameters"], joined).load(
        spool, run["id"]
    )


def _joined_names(sample: Sample, content: str) -> list[str]:
    """Return the names in `Global` that were joined to the run, and not read from its files.

    They come last, and are the only ones that the checksum of its content leaves out.
    """
    base, flat = child(sample.data[min(sample.data)], GLOBAL), flatten(sample.data)
    names = [node[0] for node in children(base, "DataArray_t")] if base else []
    tails = (names[start:] for start in range(len(names) + 1))
    members = encode_extras(sample) if sample.keyed else {}
    fitting = (tail for tail in tails if tail and content_checksum(flat, tail, members) == content)
    return next(fitting, [])
