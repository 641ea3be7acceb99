"""The ledger's tables, a version at a time."""

from core.mysql import Schema

_MIGRATIONS = (
    (
        """CREATE TABLE IF NOT EXISTS ledger_head (
            id TINYINT PRIMARY KEY CHECK (id = 1),
            size BIGINT NOT NULL,
            stamp BINARY(16) NOT NULL,
            master_fingerprint BINARY(8) NOT NULL,
            privacy_fingerprint BINARY(4) NOT NULL,
            mac BINARY(16) NOT NULL
        ) ENGINE = InnoDB""",
        """CREATE TABLE IF NOT EXISTS ledger_entries (
            position BIGINT PRIMARY KEY,
            leaf BINARY(32) NOT NULL,
            slot BIGINT NOT NULL,
            tag VARBINARY(32) NOT NULL,
            sealed MEDIUMBLOB NOT NULL,
            mac BINARY(16) NOT NULL,
            UNIQUE KEY once (slot, tag)
        ) ENGINE = InnoDB""",
        """CREATE TABLE IF NOT EXISTS ledger_nodes (
            last_position BIGINT NOT NULL,
            level TINYINT UNSIGNED NOT NULL,
            hash BINARY(32) NOT NULL,
            PRIMARY KEY (last_position, level)
        ) ENGINE = InnoDB""",
    ),
)
SCHEMA = Schema("ledger", "clickwake ledger deploy", _MIGRATIONS)
