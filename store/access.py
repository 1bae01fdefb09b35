"""What a change to a person means for the ways that they get in."""

from store.database import Change, Database


async def end_access(change: Change, person: str) -> None:
    """For good, so that neither enabling the person again nor a namesake brings any of it back."""
    for statement in (
        "DELETE FROM sign_ins WHERE person = $1",
        "DELETE FROM sign_in_links WHERE person = $1",
        "UPDATE api_keys SET revoked_at = now() WHERE person = $1 AND revoked_at IS NULL",
    ):
        await change.connection.execute(statement, person)


async def linked_people(db: Database) -> list[str]:
    """Those who sign in through the identity provider."""
    async with db.connection() as connection:
        return [row[0] for row in await connection.fetch("SELECT person FROM identities")]
