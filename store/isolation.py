"""Closes the ways around row-level security by which tenants could learn about each other.

It is done only where tenants share a database, since it holds for all of that database's users.
"""

from remit.store.database import Connection
from remit.store.migrate import schema_change

# The planner's estimate for `person = 'ada'` shows whether anyone's rows often hold that value.
# Calls need the statistics of the columns that they look up by, most of which hold random ids.
_SAMPLED_CONTENT = """
SELECT attrelid::regclass::text, quote_ident(attname)
FROM pg_attribute JOIN pg_class ON pg_class.oid = attrelid
WHERE relnamespace = current_schema()::regnamespace AND relrowsecurity
    AND attnum > 0 AND NOT attisdropped AND attstattarget IS DISTINCT FROM 0
    AND NOT (
        attname IN ('tenant', 'id', 'session', 'seq', 'decision', 'created_at', 'expires_at')
        OR attname IN ('kind', 'state', 'outcome', 'parent', 'revoked_at', 'standing')
        OR (relname, attname) = ('books', 'name')
    )
"""
# One way to lock stays, for the audit index. Its key is one that other tenants cannot guess.
_PRYING_FUNCTIONS = r"""
SELECT string_agg(oid::regprocedure::text, ', ') FROM pg_proc
WHERE pronamespace = 'pg_catalog'::regnamespace
    AND proname ~ '^pg_(stat_get_|(try_)?advisory_|lock_status|blocking_pids|\w+_size$)'
    AND proname NOT IN ('pg_column_size', 'pg_advisory_xact_lock')
    AND has_function_privilege('public', oid, 'EXECUTE')
"""


async def isolate_tenants(owner: Connection) -> bool:
    """Returns False if something is left open that only a superuser can close."""
    async with schema_change(owner):
        superuser = await owner.fetchval("SELECT current_setting('is_superuser')::boolean")
        for relation, column in await owner.fetch(_SAMPLED_CONTENT):
            await owner.execute(f"ALTER TABLE {relation} ALTER {column} SET STATISTICS 0")
        functions = await owner.fetchval(_PRYING_FUNCTIONS)
        if not superuser:
            return not functions
        await owner.execute(
            "DELETE FROM pg_statistic WHERE (starelid, staattnum) IN"
            " (SELECT attrelid, attnum FROM pg_attribute WHERE attstattarget = 0)"
        )
        if functions:
            keeper = await owner.fetchval(
                "SELECT relowner::regrole::text FROM pg_class WHERE oid = 'heads'::regclass"
            )
            await owner.execute(
                f"REVOKE EXECUTE ON FUNCTION {functions} FROM PUBLIC;"
                f"GRANT EXECUTE ON FUNCTION {functions} TO pg_monitor, pg_database_owner, {keeper}"
            )
    return True
