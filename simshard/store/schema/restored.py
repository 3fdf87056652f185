"""Finds the schema of a dataset that gets samples of an old version back."""

from simshard.model.errors import UsageError
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Manifest
from simshard.model.schema import Facts, StoredSchema
from simshard.store.base import Store
from simshard.store.schema.earlier import recorded_schema
from simshard.store.schema.facts import COMPARED, ComparedKey, agree, merged, shown


def restored_schema(
    store: Store, base: Manifest, old: Manifest, is_mixed: bool
) -> StoredSchema | None:
    """Return today's schema, with what the samples of `old` state.

    If the result `is_mixed` of both versions, and they differ in a unit, it raises `UsageError`.
    """
    if not (now := base.stored_schema):
        return None
    then = recorded_schema(store, old)
    stated, declared = then.stated | now.stated, dict(now.declared)
    for path in (path for path in then.stated if path in now.stated):
        # A unit that was only declared anew was corrected for the old samples too.
        pairs = (then.stated[path], now.stated[path]), (then.facts(path), now.facts(path))
        key = next((key for key in COMPARED if all(_differ(key, *pair) for pair in pairs)), None)
        if not key:
            stated[path] = merged([now.stated[path], then.stated[path]], first_decides=True)
        elif is_mixed:
            raise UsageError(
                f'"{leaf_name(path)}" has the {key} {shown(then.facts(path)[key])} in version '
                f"{old.version}, and {shown(now.facts(path)[key])} now. Restore all runs, and "
                "remove the later ones first. Nothing was changed."
            )
        else:
            stated[path], declared[path] = then.stated[path], then.declared.get(path, {})
    return now.model_copy(update={"stated": stated, "declared": declared})


def _differ(key: ComparedKey, one: Facts, other: Facts) -> bool:
    return key in one and key in other and not agree(key, one[key], other[key])
