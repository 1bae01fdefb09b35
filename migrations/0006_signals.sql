-- Summaries of the audit chain, one for each full block of positions. They are derived from it in
-- the background, so that no call pays for an index, and any that are missing are made again.
CREATE TABLE audit_blocks (
    tenant text COLLATE "C",
    block bigint,
    earliest timestamptz NOT NULL,
    latest timestamptz NOT NULL,
    minutes bytea NOT NULL,
    -- The searchable texts, and which records have each.
    phrases text COLLATE "C" NOT NULL,
    places bytea NOT NULL,
    PRIMARY KEY (tenant, block)
);
ALTER TABLE audit_blocks ALTER phrases SET STORAGE EXTERNAL, ALTER places SET STORAGE EXTERNAL;
CALL confine('audit_blocks', 'SELECT, INSERT');

-- One bit for each record of `block` that has the term. How a call ended is told by a later record,
-- so `source` is the block whose summary this row is part of.
CREATE TABLE audit_terms (
    tenant text COLLATE "C",
    term text COLLATE "C",
    block bigint,
    source bigint,
    bits bytea NOT NULL,
    PRIMARY KEY (tenant, term, block, source),
    FOREIGN KEY (tenant, source) REFERENCES audit_blocks ON DELETE CASCADE
);
CREATE INDEX ON audit_terms (tenant, source);
CALL confine('audit_terms', 'SELECT, INSERT');

-- The records up to `seq` are gone, and `token` is the signed statement that they may be.
CREATE TABLE audit_prunings (
    tenant text COLLATE "C",
    seq bigint,
    token text NOT NULL,
    PRIMARY KEY (tenant, seq)
);
CALL confine('audit_prunings', 'SELECT');

-- Only the schema's owner prunes, and forced row-level security would hide every row from it.
CREATE POLICY pruning ON audit TO CURRENT_USER
USING (tenant = current_setting('remit.pruned_tenant', true));
CREATE POLICY pruning ON audit_blocks TO CURRENT_USER
USING (tenant = current_setting('remit.pruned_tenant', true));
CREATE POLICY pruning ON audit_prunings TO CURRENT_USER
USING (tenant = current_setting('remit.pruned_tenant', true));

-- How far along the chain each webhook is. A process takes its turn by moving `due_at` ahead.
CREATE TABLE webhook_cursors (
    tenant text COLLATE "C",
    name text,
    seq bigint NOT NULL,
    due_at timestamptz NOT NULL DEFAULT now(),
    -- The newest events that are done with, so that a repeat of one is not sent.
    sent text[] NOT NULL DEFAULT '{}',
    failures integer NOT NULL DEFAULT 0,
    error text NOT NULL DEFAULT '',
    delivered_at timestamptz,
    checkpoint bigint NOT NULL DEFAULT 0,
    checkpoint_at timestamptz,
    PRIMARY KEY (tenant, name)
);
CALL confine('webhook_cursors', 'SELECT, INSERT, UPDATE, DELETE');

-- A webhook hears of all that follows its creation, and a corrected one is soon tried again.
CREATE FUNCTION follow_webhook() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' AND OLD.kind = 'webhooks' THEN
        DELETE FROM webhook_cursors WHERE tenant = OLD.tenant AND name = OLD.key;
    ELSIF NEW.kind = 'webhooks' THEN
        INSERT INTO webhook_cursors (tenant, name, seq)
        SELECT tenant, NEW.key, seq FROM heads WHERE tenant = NEW.tenant
        ON CONFLICT (tenant, name) DO UPDATE
        SET due_at = least(webhook_cursors.due_at, now() + interval '15 seconds'), failures = 0;
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER follow_webhook AFTER INSERT OR UPDATE OR DELETE ON config
FOR EACH ROW EXECUTE FUNCTION follow_webhook();
