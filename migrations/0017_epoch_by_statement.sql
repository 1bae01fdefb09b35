-- The epoch rises once for a statement. Trying for each row was a third of the time that a large
-- save holds the tenant's lock, and far more while a long query kept the head's old versions.
DROP TRIGGER raise_epoch ON config;

CREATE OR REPLACE FUNCTION raise_epoch() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    listeners text;
BEGIN
    FOR listeners IN
        UPDATE heads SET epoch = epoch + 1, epoch_raised_by = pg_current_xact_id()
        WHERE tenant = ANY(ARRAY(SELECT DISTINCT tenant FROM changed))
            AND epoch_raised_by IS DISTINCT FROM pg_current_xact_id()
        RETURNING channel
    LOOP
        PERFORM pg_notify(listeners, 'config:');
    END LOOP;
    RETURN NULL;
END $$;

CREATE TRIGGER raise_epoch_on_insert AFTER INSERT ON config
REFERENCING NEW TABLE AS changed EXECUTE FUNCTION raise_epoch();
CREATE TRIGGER raise_epoch_on_update AFTER UPDATE ON config
REFERENCING NEW TABLE AS changed EXECUTE FUNCTION raise_epoch();
CREATE TRIGGER raise_epoch_on_delete AFTER DELETE ON config
REFERENCING OLD TABLE AS changed EXECUTE FUNCTION raise_epoch();
