"""What the caller may do."""

from msgspec import Struct

from clickwake.api.calls import Call, Calls
from clickwake.api.tokens import Right

calls = Calls("Token", None)


class Rights(Struct):
    rights: list[Right]


@calls.get("/token")
async def token_rights(call: Call) -> Rights:
    """The rights of the token that this call is made with."""
    return Rights(sorted(call.holder.rights))
