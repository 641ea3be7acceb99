"""What a bidder asks."""

from typing import Annotated

from fastapi import Path, Query

from clickwake.api.calls import Call, Calls
from core.events import MAX_TEXT
from stream.ranking.messages import MAX_TOP, Interests, Ranking, RankRequest, Recommendations

calls = Calls("Ranking", "ranking")

Id = Annotated[str, Path(min_length=1, max_length=MAX_TEXT)]
Top = Annotated[int, Query(ge=1, le=MAX_TOP)]


@calls.post("/rank")
async def rank(call: Call, body: RankRequest) -> Ranking:
    """Rank ads for a user, and choose their keywords.

    The answer comes within the deadline. If Redis or Triton is too slow for that, the scores are from the
    ad and the context alone, and `missed` names the service.
    """
    return await call.services.ranker.rank(body, call.arrived_s)


@calls.get("/users/{user:path}/interests")
async def interests(call: Call, user: Id, top: Top = 5) -> Interests:
    """A user's likeliest campaigns."""
    return await call.services.ranker.interests(user, top)


@calls.get("/users/{user:path}/recommendations")
async def recommendations(call: Call, user: Id, top: Top = 10) -> Recommendations:
    """The products that a user would rate highest, of those that they have not rated."""
    return await call.services.ranker.recommend(user, top)
