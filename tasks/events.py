"""Emits Prefect events for automations to forward."""

from collections.abc import Sequence

from prefect.events import emit_event

from simshard.model.handoffs import Rejection
from simshard.model.wording import printable
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import dataset_name

_MAX_RUNS = 50
_MAX_TEXT_LENGTH = 2000
_END_LENGTH = 500


def emit(event: str, folder: LocalStore, text: str, runs: Sequence[Rejection] = ()) -> None:
    """Emit an event about a dataset.

    Its payload has `text` for a person, and the `runs` that it is about for a program.
    """
    text = printable(f"{folder.root.name}: {text}")
    if len(text) > _MAX_TEXT_LENGTH:
        # The end may say what to do.
        text = f"{text[: _MAX_TEXT_LENGTH - _END_LENGTH - 5]}\n...\n{text[-_END_LENGTH:]}"
    emit_event(
        event,
        resource={
            "prefect.resource.id": f"simshard.dataset.{dataset_name(folder)}",
            "prefect.resource.name": printable(folder.root.name),
        },
        payload={
            "text": text,
            "dataset": printable(str(folder.root)),
            "runs": [
                {"run": entry.run, "reason": entry.reason[:_MAX_TEXT_LENGTH]}
                for entry in runs[:_MAX_RUNS]
            ],
        },
    )
