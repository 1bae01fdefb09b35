-- Ends the caller's own connections that idle in the way of others of its own. It runs as its owner,
-- since a runtime role may not see its login's activity, and it tells the caller nothing.
-- The application's name spares an operator's psql under the same login.
CREATE FUNCTION end_idle_blockers(seconds float8) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    WITH own AS (
        SELECT pid, state, state_change FROM pg_stat_activity
        WHERE usename = session_user AND datname = current_database()
            AND application_name = current_setting('application_name')
    )
    SELECT count(pg_terminate_backend(pid)) FROM own
    WHERE state = 'idle in transaction'
        AND extract(epoch FROM clock_timestamp() - state_change) > seconds
        AND pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM own)
$$;
