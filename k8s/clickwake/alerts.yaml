# Prometheus rules. Each alert has an entry in docs/operations.md. The chart limits them to its release.
groups:
  - name: clickwake
    rules:
      - alert: ClickwakeDeadLetterFlood
        expr: |
          sum(rate(clickwake_dead_letters_total[5m])) > 0.1
            and sum(rate(clickwake_dead_letters_total[5m])) / sum(rate(clickwake_messages_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of events are being refused.
          runbook_url: docs/operations.md#clickwakedeadletterflood
      - alert: ClickwakeOutage
        expr: max by (service) (clickwake_outage) == 1
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Clickwake is waiting for {{ $labels.service }}.
          runbook_url: docs/operations.md#clickwakeoutage
      - alert: ClickwakeFallingBehind
        expr: |
          sum(clickwake_lag_messages) > 1000
            and sum(clickwake_lag_messages) > 60 * sum(rate(clickwake_messages_total[5m]))
        for: 10m
        labels: {severity: page}
        annotations:
          summary: Predictions are over a minute behind.
          runbook_url: docs/operations.md#clickwakefallingbehind
      - alert: ClickwakeNoModel
        # The API has the click model too, but only a worker has a lag.
        expr: absent(clickwake_model_info and on (instance) clickwake_lag_messages)
        for: 10m
        labels: {severity: page}
        annotations:
          summary: No worker is scoring with a model.
          runbook_url: docs/operations.md#clickwakenomodel
      - alert: ClickwakeMessagesExpired
        expr: |
          sum(increase(clickwake_expired_messages_total[1h])) > 0
            or sum(increase(clickwake_archive_expired_messages_total[1h])) > 0
            or sum(increase(clickwake_catalogue_expired_messages_total[1h])) > 0
            or sum(increase(clickwake_ledger_expired_messages_total[1h])) > 0
        labels: {severity: page}
        annotations:
          summary: Kafka deleted messages before Clickwake had read them.
          runbook_url: docs/operations.md#clickwakemessagesexpired
      - alert: ClickwakeCatalogueCrowded
        expr: sum(increase(clickwake_catalogue_crowded_out_messages_total[1h])) > 0
        labels: {severity: ticket}
        annotations:
          summary: The recorder forgets impressions too soon, so campaigns' figures miss late clicks.
          runbook_url: docs/operations.md#clickwakecataloguecrowded
      - alert: ClickwakeUnknownCampaigns
        expr: |
          sum(rate(clickwake_unknown_ids_total{field="campaign"}[30m]))
            / sum(rate(clickwake_predictions_total{kind="click"}[30m])) > 0.2
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Over a fifth of impressions are for campaigns that the model has not seen.
          runbook_url: docs/operations.md#clickwakeunknowncampaigns
      - alert: ClickwakeNotLearning
        expr: |
          sum(increase(clickwake_trainer_runs_total{result="refused"}[3d])) > 1.5
            or sum(increase(clickwake_trainer_failures_total[2h])) > 2.5
        labels: {severity: ticket}
        annotations:
          summary: The trainer keeps failing, or refusing its data or its candidates.
          runbook_url: docs/operations.md#clickwakenotlearning
      - alert: ClickwakeLedgerUnanchored
        expr: clickwake_ledger_anchored_size > 0 < (clickwake_ledger_size offset 1h)
        labels: {severity: ticket}
        annotations:
          summary: Ledger entries have waited over an hour for a checkpoint.
          runbook_url: docs/operations.md#clickwakeledgerunanchored
      - alert: ClickwakeModelStale
        expr: |
          count by (version) (clickwake_model_info == 1)
            and count by (version) (clickwake_model_info offset 3d == 1)
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: Model {{ $labels.version }} has served every user for three days.
          runbook_url: docs/operations.md#clickwakemodelstale
      - alert: ClickwakeOtherModelStale
        expr: |
          count by (task, version) (clickwake_api_model_info{task!="click"})
            and count by (task, version) (clickwake_api_model_info offset 7d)
        for: 1h
        labels: {severity: ticket}
        annotations:
          summary: The {{ $labels.task }} model {{ $labels.version }} has served for a week.
          runbook_url: docs/operations.md#clickwakeothermodelstale
      - alert: ClickwakeNoLedger
        expr: absent(clickwake_ledger_size)
        for: 15m
        labels: {severity: page}
        annotations:
          summary: No ledger writer is running, so erasures are incomplete.
          runbook_url: docs/operations.md#clickwakenoledger
      - alert: ClickwakeNoArchiver
        expr: absent(clickwake_archive_active == 1)
        for: 30m
        labels: {severity: page}
        annotations:
          summary: No archiver is writing or purging.
          runbook_url: docs/operations.md#clickwakenoarchiver
      - alert: ClickwakeApiFailing
        expr: |
          sum(rate(clickwake_api_requests_total{status=~"5.."}[5m]))
            / sum(rate(clickwake_api_requests_total[5m])) > 0.01
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over 1% of the API's requests fail.
          runbook_url: docs/operations.md#clickwakeapifailing
