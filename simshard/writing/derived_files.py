"""The files of a dataset that are derived from its manifest."""

from simshard.model.manifest import Manifest
from simshard.publishing.card import CARD, render_card
from simshard.publishing.card_edits import with_local_edits
from simshard.store.local import LocalStore
from simshard.store.plaid_files import plaid_files
from simshard.store.state.small_files import Presentation


def derived_files(
    folder: LocalStore, current: Manifest, previous: Manifest | None
) -> dict[str, bytes | None]:
    """Return the content of PLAID's metadata files and of the card, by path.

    A file that only `previous` had gets None. The card keeps what the user has added to it.
    """
    file = folder.root / CARD
    existing = file.read_bytes() if file.is_file() else b""
    card = render_card(current, None, Presentation(), store=folder)
    replaced = render_card(previous, None, Presentation()) if previous and existing else card
    return {
        **dict.fromkeys(plaid_files(previous) if previous else ()),
        **plaid_files(current),
        CARD: with_local_edits(card, replaced, existing),
    }
