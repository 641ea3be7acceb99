"""The catalogue of every metric that the recorder exports."""

from core.metrics import counter, gauge

ACTIVE = gauge("catalogue_active", "1 on the archiver that records clicks and ratings, 0 on the others.")
LAG = gauge("catalogue_lag_messages", "Messages of the current round that are not yet recorded.")
EXPIRED = counter("catalogue_expired_messages", "Messages that Kafka deleted before they were recorded.")
UNMATCHED = counter("catalogue_unmatched_clicks", "Clicks left out because their impression was not found.")
CROWDED_OUT = counter(
    "catalogue_crowded_out_messages", "Messages forgotten for lack of room, while a click could still come."
)
USERS = gauge("catalogue_users", "Users who have an alias.")
