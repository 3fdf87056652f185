"""Every file that is derived from the manifest."""

from simshard.model.manifest import Manifest
from simshard.remote.card import Presentation, render_card
from simshard.store.views import plaid_views


def views(
    manifest: Manifest, repo: str | None = None, presentation: Presentation | None = None
) -> dict[str, bytes]:
    return {
        **plaid_views(manifest),
        "README.md": render_card(manifest, repo, presentation or Presentation()),
    }
