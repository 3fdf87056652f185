"""Forward simshard's failures, quarantines, holds and drift to a webhook, as {"text": "..."}.

PASSWORD_FILE is the file that `simshard serve` names when it starts:

    export PREFECT_API_URL=http://127.0.0.1:4200/api PREFECT_API_AUTH_STRING="$(cat PASSWORD_FILE)"
    WEBHOOK_URL=https://chat.example/hook python alerts.py
"""

import os

from prefect import get_client
from prefect.automations import AutomationCore, EventTrigger
from prefect.blocks.webhook import Webhook
from prefect.events.actions import CallWebhook

NAME = "simshard-alerts"

webhook = Webhook(url=os.environ["WEBHOOK_URL"], headers={"Content-Type": "application/json"})
automation = AutomationCore(
    name=NAME,
    trigger=EventTrigger(
        expect={"simshard.failed", "simshard.quarantined", "simshard.held", "simshard.drifted"}
    ),
    actions=[
        CallWebhook(
            block_document_id=webhook.save(NAME, overwrite=True),
            # tojson keeps a run's name from breaking out of the string.
            payload='{"text": {{ event.payload.text | tojson }}}',
        )
    ],
)
with get_client(sync_client=True) as client:
    for earlier in client.read_automations_by_name(NAME):
        client.delete_automation(earlier.id)
    client.create_automation(automation)
print(f"The automation {NAME} is in place.")
