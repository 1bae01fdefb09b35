-- A session that ended long ago can be removed, and what refers to its delegations goes with it.
DO $$
DECLARE
    link record;
BEGIN
    FOR link IN
        SELECT conrelid::regclass AS owner, conname, pg_get_constraintdef(oid) AS definition
        FROM pg_constraint
        WHERE confrelid IN ('delegations'::regclass, 'approvals'::regclass) AND confdeltype = 'a'
    LOOP
        EXECUTE format(
            'ALTER TABLE %s DROP CONSTRAINT %2$I, ADD CONSTRAINT %2$I %s ON DELETE CASCADE NOT VALID',
            link.owner, link.conname, link.definition);
    END LOOP;
    EXECUTE format(
        'GRANT DELETE ON delegations, books, approvals, conversations TO %I', runtime_group());
END $$;

CREATE INDEX ON delegations (tenant, parent) WHERE parent IS NOT NULL;
CREATE INDEX ON approvals (tenant, delegation);
CREATE INDEX ON conversations (tenant, session);
