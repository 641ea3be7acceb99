"""The catalogue's tables, a version at a time, and how text becomes a key in them."""

from hashlib import sha256

from core.mysql import Schema

_KEY_PREFIX_BYTES = 223

_MIGRATIONS = (
    (
        """CREATE TABLE IF NOT EXISTS catalogue_versions (
            version BIGINT PRIMARY KEY,
            deleted LONGBLOB NOT NULL
        ) ENGINE = InnoDB""",
        "INSERT IGNORE INTO catalogue_versions VALUES (0, '{}')",
        """CREATE TABLE IF NOT EXISTS catalogue_ads (
            id VARBINARY(255) PRIMARY KEY,
            version BIGINT NOT NULL,
            body MEDIUMBLOB NOT NULL,
            words MEDIUMBLOB NOT NULL,
            campaign VARBINARY(255) NOT NULL,
            KEY (version),
            KEY (campaign)
        ) ENGINE = InnoDB""",
        """CREATE TABLE IF NOT EXISTS catalogue_products (
            id VARBINARY(255) PRIMARY KEY,
            version BIGINT NOT NULL,
            body MEDIUMBLOB NOT NULL,
            words MEDIUMBLOB NOT NULL,
            KEY (version)
        ) ENGINE = InnoDB""",
    ),
)
SCHEMA = Schema("catalogue", "clickwake catalogue migrate", _MIGRATIONS)


def key(text: str) -> bytes:
    """The text itself, unless it is too long for an index: then its start and its hash.

    As bytes, so that no collation takes two ids for one.
    """
    whole = text.encode(errors="surrogatepass")
    return whole if len(whole) <= _KEY_PREFIX_BYTES else whole[:_KEY_PREFIX_BYTES] + sha256(whole).digest()
