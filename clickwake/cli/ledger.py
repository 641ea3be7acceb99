"""Run the privacy ledger, and prove what it recorded."""

from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from clickwake.cli.terminal import counted, note, say
from core.errors import ClickwakeError

if TYPE_CHECKING:
    from core.settings import Settings

commands = typer.Typer(help="Run the privacy ledger, and prove what it recorded.", no_args_is_help=True)

Address = Annotated[str, typer.Argument(help="An account on the chain: 0x and 40 hexadecimal digits.")]


@commands.command()
def run() -> None:
    """Log the records on the privacy topic in MySQL, and anchor the log on the chain. Run one."""
    from chain.role import run
    from core import role

    raise typer.Exit(role.serve(run, _settings()))


@commands.command()
def deploy(
    owner: Annotated[
        str | None, typer.Option(help="The account that may change the writer. By default, the writer's.")
    ] = None,
) -> None:
    """Bring MySQL's tables up to date and, unless chain.contract is set, deploy one and print its address."""
    from chain import admin, migrations
    from chain.contract import Contract
    from core.catalogue import schema
    from core.mysql import Database

    settings = _settings()
    with closing(Database(settings.mysql)) as database:
        migrations.SCHEMA.migrate(database)
        schema.SCHEMA.migrate(database)
    note("MySQL's tables are up to date.")
    if settings.chain.url is None:
        note("No chain.url is set, so no contract was deployed.")
    elif settings.chain.contract is not None:
        contract = Contract(settings.chain)
        note(
            f"chain.contract is deployed already, with the owner {contract.owner()}. Unset it for a new one."
        )
        say(contract.address)
    else:
        say(admin.deploy(settings.chain, owner))
        note("Set chain.contract to this address, and publish it: receipts are checked against it.")


@commands.command()
def set_writer(address: Address) -> None:
    """Let another account anchor the log. chain.private_key must be the owner's for this."""
    from chain import admin

    admin.set_writer(_settings().chain, address)
    say(f"{address} is now the writer. Restart `ledger run` with its key.")


@commands.command()
def offer_ownership(address: Address) -> None:
    """Offer the contract to a new owner. chain.private_key must be the present owner's."""
    from chain import admin

    admin.offer_ownership(_settings().chain, address)
    say(f"{address} can now run `ledger accept-ownership`.")


@commands.command()
def accept_ownership() -> None:
    """Become the contract's owner. chain.private_key must be the key of the account it was offered to."""
    from chain import admin

    admin.accept_ownership(_settings().chain)
    say("This account is now the owner.")


@commands.command()
def receipt(user: Annotated[str, typer.Argument(help="The id that the user's events carry.")]) -> None:
    """Print a user's records as JSON, with the proof that the chain has anchored them. This is recorded."""
    from clickwake.privacy.receipts import issue

    issued, waiting = issue(_settings(), user)
    for line in issued.encode().decode().split("\n"):
        say(line)
    if waiting:
        note(f"This leaves out {counted(waiting, 'record')} that the chain has not anchored yet.")


@commands.command()
def verify(
    file: Annotated[typer.FileBinaryRead, typer.Argument(metavar="RECEIPT", help="A file, or - for stdin.")],
    contract: Annotated[
        str | None, typer.Option(help="The address that the ledger's operator published, or chain.contract.")
    ] = None,
) -> None:
    """Check a receipt against the chain at chain.url. Needs no database and no secret."""
    from chain import receipts
    from chain.contract import Contract

    chain = _settings().chain
    if (address := contract or chain.contract) is None:
        raise ClickwakeError(
            "Say which contract you trust, with --contract or chain.contract. Take its address from the "
            "ledger's operator, not from the receipt: anyone can deploy one."
        )
    checked = receipts.Receipt.decode(file.read())
    trusted = Contract(chain.model_copy(update={"contract": address}))
    receipts.verify(checked, trusted)
    for entry in checked.entries:
        say(entry.record)
    note(f"Verified: {trusted.address} has anchored {counted(len(checked.entries), 'record')}.")


@commands.command()
def audit() -> None:
    """Name every altered, inserted or deleted row. Exits with 1 if there is any."""
    from chain.audit import Audit

    settings, faults = _settings(), 0
    with Audit(settings) as check:
        for finding in check.findings():
            say(str(finding))
            faults += 1
    kinds = "".join(f", {count:,} {kind}" for kind, count in sorted(check.counts.items()) if count)
    note(f"Entries: {check.size:,} in all, {check.anchored:,} anchored{kinds}.")
    if settings.chain.url is None:
        note("No chain.url is set, so the log was not compared with a chain.")
    if faults:
        raise ClickwakeError(f"The audit found {counted(faults, 'fault')}. Restore those rows from a backup.")
    say("Every row is as the writer left it.")


@commands.command()
def backup(target: Annotated[Path, typer.Argument(metavar="FILE", help="A new file.")]) -> None:
    """Copy the key store. Keep the copy apart from the master secret, and not for long."""
    from chain import backups

    backups.back_up(_settings(), target)
    say(f"The keys are in {target}. Until it is deleted, it outlasts any later erasure.")


@commands.command()
def restore(
    source: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="Without it, what is at ledger.keys is taken.")
    ] = None,
) -> None:
    """Make a backup the ledger's key store, and apply the later erasures to it. Stop the writer first."""
    from chain import backups

    lacking = backups.restore(_settings(), source)
    say("The key store is ready, with every erasure applied.")
    if lacking:
        note(f"It lacks {counted(lacking, 'key')}. The records under a lost key cannot be read.")


def _settings() -> "Settings":
    from core.settings import Settings

    return Settings.load()
