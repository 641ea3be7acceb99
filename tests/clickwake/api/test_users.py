from types import SimpleNamespace
from unittest.mock import AsyncMock, Mock

import anyio

from clickwake.api import users
from core.errors import OutageError
from stream.ranking.messages import RankedAd, Ranking


def test_a_profile_is_shown_without_the_ads_texts_while_mysql_is_down(monkeypatch):
    ranking = Ranking(
        ads=[RankedAd("a", "c", 0.1, [], [])], model="1", personalised=True, missed=[], unknown=[]
    )
    services = Mock(ranker=AsyncMock(**{"rank.return_value": ranking}))
    services.catalogue.ads.get.side_effect = OutageError("mysql", "refused")
    monkeypatch.setattr(users, "record_look", AsyncMock(return_value={}))
    call = SimpleNamespace(services=services)
    shown = anyio.run(anyio.to_thread.run_sync, users.profile, call, users.Look(user="u"))
    assert (shown.ranking, shown.ads) == (ranking, [])
    assert shown.absent == {"ads": "Mysql is unavailable: refused"}
