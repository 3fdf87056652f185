"""The files of a dataset that are derived from its manifest."""

from simshard.model.manifest import Manifest
from simshard.publishing.card import CARD, Presentation, render_card
from simshard.store.plaid_files import plaid_files


def derived_files(manifest: Manifest) -> dict[str, bytes]:
    """Return the content of PLAID's metadata files and of the card, by path."""
    return {**plaid_files(manifest), CARD: render_card(manifest, None, Presentation()).as_bytes()}
