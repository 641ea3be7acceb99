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
    (
        """CREATE TABLE IF NOT EXISTS catalogue_recorder (
            id TINYINT PRIMARY KEY CHECK (id = 1),
            stamp BINARY(16) NOT NULL,
            progress MEDIUMBLOB NOT NULL
        ) ENGINE = InnoDB""",
        """CREATE TABLE IF NOT EXISTS catalogue_users (
            alias BINARY(16) PRIMARY KEY,
            first_ms BIGINT NOT NULL,
            recorded_day INT NOT NULL,
            KEY (recorded_day)
        ) ENGINE = InnoDB""",
        """CREATE TABLE IF NOT EXISTS catalogue_clicks (
            alias VARBINARY(16) NOT NULL,
            tag BINARY(8) NOT NULL,
            ad TEXT NOT NULL,
            campaign TEXT NOT NULL,
            campaign_key VARBINARY(255) NOT NULL,
            day INT NOT NULL,
            shown_ms BIGINT NOT NULL,
            clicked_ms BIGINT NOT NULL,
            stated_dwell_ms INT,
            next_page_ms BIGINT,
            dwell_ms BIGINT AS (COALESCE(stated_dwell_ms, next_page_ms - clicked_ms)) STORED,
            converted BOOLEAN NOT NULL,
            recorded_day INT NOT NULL,
            PRIMARY KEY (alias, tag),
            KEY classes (campaign_key, day, converted, dwell_ms),
            KEY (recorded_day)
        ) ENGINE = InnoDB CHARSET = utf8mb4""",
        """CREATE TABLE IF NOT EXISTS catalogue_ratings (
            alias BINARY(16) NOT NULL,
            ts BIGINT NOT NULL,
            tag BINARY(8) NOT NULL,
            item TEXT NOT NULL,
            rating DOUBLE NOT NULL,
            recorded_day INT NOT NULL,
            PRIMARY KEY (alias, ts, tag),
            KEY (recorded_day)
        ) ENGINE = InnoDB CHARSET = utf8mb4""",
        """CREATE TABLE IF NOT EXISTS catalogue_impressions (
            campaign_key VARBINARY(255) NOT NULL,
            day INT NOT NULL,
            recorded_day INT NOT NULL,
            campaign TEXT NOT NULL,
            impressions BIGINT NOT NULL,
            PRIMARY KEY (campaign_key, day, recorded_day),
            KEY (recorded_day)
        ) ENGINE = InnoDB CHARSET = utf8mb4""",
    ),
    (
        """CREATE TABLE IF NOT EXISTS catalogue_prints (
            period INT NOT NULL,
            batch BIGINT NOT NULL,
            recorded_day INT NOT NULL,
            prints MEDIUMBLOB NOT NULL,
            PRIMARY KEY (period, batch),
            KEY (recorded_day)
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
