"""Every file that is derived from the manifest."""

from simshard.model.manifest import Manifest
from simshard.publishing.card import CARD, Presentation, render_card
from simshard.store.plaid_files import plaid_files


def derived_files(manifest: Manifest) -> dict[str, bytes]:
    return {**plaid_files(manifest), CARD: render_card(manifest, None, Presentation()).as_bytes()}
