"""Finds the schema of a dataset that gets samples of an old version back."""

from simshard.model.errors import UsageError
from simshard.model.feature_names import leaf_name
from simshard.model.manifest import Manifest
from simshard.model.schema import StoredSchema
from simshard.store.base import Store
from simshard.store.schema.earlier import recorded_source
from simshard.store.schema.facts import differing_key, merged, shown


def restored_schema(
    store: Store, base: Manifest, old: Manifest, is_mixed: bool
) -> StoredSchema | None:
    """Return today's schema, with what the samples of `old` state.

    If the result `is_mixed` of both versions, and they differ in a unit, it raises `UsageError`.
    """
    if not (now := base.stored_schema):
        return None
    then = recorded_source(store, old).stored
    stated, declared = dict(now.stated), dict(now.declared)
    for path in then.stated:
        # A unit that was only declared anew was corrected for the old samples too.
        is_restated = differing_key(then.stated[path], stated.get(path, {}))
        key = is_restated and differing_key(then.facts(path), now.facts(path))
        if key and is_mixed:
            raise UsageError(
                f'"{leaf_name(path)}" has the {key} {shown(then.facts(path)[key])} in version '
                f"{old.version}, and {shown(now.facts(path)[key])} now. Restore all runs, and "
                "remove the later ones first. Nothing was changed."
            )
        if key or path not in stated:
            stated[path], declared[path] = then.stated[path], then.declared.get(path, {})
        else:
            stated[path] = merged([stated[path], then.stated[path]], first_decides=True)
    return now.model_copy(update={"stated": stated, "declared": declared})
