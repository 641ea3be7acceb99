import pytest
from fastapi import HTTPException

from clickwake.api.tokens import Tokens
from core.errors import ClickwakeError
from core.settings.api import Api

ONE, OTHER = "1" * 24, "2" * 24


def test_an_api_with_no_token_does_not_start():
    with pytest.raises(ClickwakeError, match=r"Set api\.ranking_tokens"):
        Tokens(Api())


def test_a_token_has_the_rights_that_list_it_and_no_others():
    tokens = Tokens(Api(ranking_tokens=f"{ONE}, {OTHER}", admin_tokens=OTHER))
    assert tokens.holder(ONE).rights == {"ranking"}
    assert tokens.holder(OTHER).rights == {"ranking", "admin"}


def test_each_token_is_held_to_its_own_rate_and_cannot_save_up():
    now_s = [0.0]
    tokens = Tokens(Api(ranking_tokens=[ONE, OTHER], requests_per_s=4), lambda: now_s[0])

    def admitted(token):
        count = 0
        with pytest.raises(HTTPException, match="429"):  # noqa: PT012
            while True:
                tokens.holder(token).spend()
                count += 1
        return count

    assert (admitted(ONE), admitted(OTHER)) == (4, 4)
    now_s[0] += 0.5
    assert admitted(ONE) == 2
    now_s[0] += 3600
    assert admitted(ONE) == 4
