"""Emits Prefect events for automations to forward."""

from collections.abc import Sequence

from prefect.events import emit_event

from simshard.model.handoffs import Rejection
from simshard.model.reports import rejection_lines
from simshard.model.wording import printable
from simshard.store.local import LocalStore
from simshard.store.state.run_locks import dataset_name

_MAX_RUNS = 50
_MAX_TEXT_LENGTH = 2000


def emit(event: str, folder: LocalStore, text: str, runs: Sequence[Rejection] = ()) -> None:
    """Emit an event about a dataset.

    Its payload has a whole message for a person, made of `text` and `runs`, and the same runs for a
    program.
    """
    lines = [f"{folder.root.name}: {text}", *rejection_lines(list(runs), "", "`simshard info`")[1:]]
    emit_event(
        event,
        resource={
            "prefect.resource.id": f"simshard.dataset.{dataset_name(folder)}",
            "prefect.resource.name": printable(folder.root.name),
        },
        payload={
            "text": printable("\n".join(lines))[:_MAX_TEXT_LENGTH],
            "dataset": printable(str(folder.root)),
            "runs": [
                {"run": each.run, "reason": each.reason[:_MAX_TEXT_LENGTH]}
                for each in runs[:_MAX_RUNS]
            ],
        },
    )
