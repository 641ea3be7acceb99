# Each case runs for `hours` (3), a sample a minute, and lists all the alerts that then fire. Its series are laid
# over those of the first, a healthy system. They are in the notation of promtool, and the last `x` runs to the end.
- fires: []
  series:
    clickwake_messages_total: 0+60000x
    clickwake_dead_letters_total: 0+60x
    clickwake_lag_messages: 5000+0x
    clickwake_outage{service="redis"}: 0+0x
    clickwake_model_info{version="1"}: 1+0x
    clickwake_predictions_total{kind="click"}: 0+30000x
    clickwake_unknown_ids_total{field="campaign"}: 0+300x
    clickwake_unknown_ids_total{field="ad"}: 0+30000x
    clickwake_expired_messages_total: 7+0x
    clickwake_trainer_failures_total{task="watch"}: 0 1+0x
    clickwake_archive_active{pod="a"}: 1+0x
    clickwake_archive_active{pod="b"}: 0+0x
    clickwake_ledger_size: 100+10x
    clickwake_ledger_anchored_size: 90+10x
    clickwake_api_requests_total{status="200"}: 0+6000x
    clickwake_api_requests_total{status="422"}: 0+6000x
    clickwake_api_requests_total{status="503"}: 0+6x
# A short outage, and a ledger that is not meant to be anchored.
- fires: []
  series: {'clickwake_outage{service="redis"}': 0+0x177 1+0x, clickwake_ledger_anchored_size: 0+0x}
- fires: [ClickwakeDeadLetterFlood]
  series: {clickwake_dead_letters_total: 0+1200x}
- fires: [ClickwakeOutage]
  series: {'clickwake_outage{service="redis"}': 1+0x}
- fires: [ClickwakeFallingBehind]
  series: {clickwake_lag_messages: 70000+0x}
- fires: [ClickwakeNoModel]
  series: {'clickwake_model_info{version="1"}': 1+0x60 stale _x}
- fires: [ClickwakeNoModel]
  series:
    clickwake_model_info{version="1"}: 1+0x60 stale _x
    clickwake_model_info{version="1",instance="api"}: 1+0x
- fires: [ClickwakeMessagesExpired]
  series: {clickwake_ledger_expired_messages_total: 0+0x170 5+0x}
- fires: [ClickwakeCatalogueCrowded]
  series: {clickwake_catalogue_crowded_out_messages_total: 0+0x170 2000000+0x}
- fires: [ClickwakeUnknownCampaigns]
  series: {'clickwake_unknown_ids_total{field="campaign"}': 0+9000x}
- fires: [ClickwakeNotLearning]
  series: {'clickwake_trainer_runs_total{result="refused"}': 0+0x30 1+0x30 2+0x}
- fires: [ClickwakeModelStale]
  hours: 74
- fires: []
  hours: 74
  series:
    clickwake_model_info{version="1"}: 1+0x3000 stale _x
    clickwake_model_info{version="2"}: _x3001 1+0x
- fires: [ClickwakeOtherModelStale]
  hours: 170
  series:
    clickwake_model_info{version="1"}: 1+0x9000 stale _x
    clickwake_model_info{version="2"}: _x9001 1+0x
    clickwake_api_model_info{task="rating",version="1"}: 1+0x
- fires: [ClickwakeModelStale]
  hours: 170
  series:
    clickwake_api_model_info{task="click",version="1"}: 1+0x
    clickwake_api_model_info{task="content",version="1"}: 1+0x9000 stale _x
    clickwake_api_model_info{task="content",version="2"}: _x9001 1+0x
- fires: [ClickwakeLedgerUnanchored]
  series: {clickwake_ledger_anchored_size: 90+0x}
- fires: [ClickwakeNoLedger]
  series: {clickwake_ledger_size: 100+10x60 stale _x}
- fires: [ClickwakeNoArchiver]
  series: {'clickwake_archive_active{pod="a"}': 0+0x}
- fires: [ClickwakeApiFailing]
  series: {'clickwake_api_requests_total{status="503"}': 0+600x}
