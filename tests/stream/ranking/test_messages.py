import msgspec
import pytest

from stream.ranking.messages import RankRequest


@pytest.mark.parametrize("signal", [{"gpp": "DBAA"}, {"dnt": True}, {"us_privacy": "1YYN"}])
def test_a_privacy_signal_that_would_not_be_heeded_is_refused(signal):
    with pytest.raises(msgspec.ValidationError, match="unknown field"):
        msgspec.convert({"user": "u", "privacy": signal}, RankRequest)
