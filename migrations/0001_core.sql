-- Roles. This database has one group role, named by runtime_group(), which holds the grants.
-- Each tenant has one runtime role in that group, named runtime_group() || '_' || tenant.
-- Row-level security takes the tenant from the role's name, so no statement can choose another.

DO $$
DECLARE
    runtime text := 'remit_' || left(gen_random_uuid()::text, 8);
BEGIN
    EXECUTE format('CREATE ROLE %I NOLOGIN', runtime);
    EXECUTE format('GRANT USAGE ON SCHEMA %I TO %I', current_schema(), runtime);
    EXECUTE format(
        'CREATE FUNCTION runtime_group() RETURNS text LANGUAGE sql IMMUTABLE RETURN %L', runtime);
END $$;

CREATE FUNCTION current_tenant() RETURNS text LANGUAGE sql STABLE
RETURN substr(current_user::text, length('remit_12345678_') + 1) COLLATE "C";

CREATE PROCEDURE confine(target regclass, privileges text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER TABLE %s ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY', target);
    EXECUTE format('ALTER TABLE %s ALTER tenant SET DEFAULT current_tenant()', target);
    EXECUTE format('CREATE POLICY own_rows ON %s USING (tenant = (SELECT current_tenant()))', target);
    EXECUTE format('GRANT %s ON %s TO %I', privileges, target, runtime_group());
END $$;

-- One row per tenant. Whoever appends to the audit chain locks it, which orders all events.
CREATE TABLE heads (
    tenant text COLLATE "C" PRIMARY KEY,
    epoch bigint NOT NULL DEFAULT 0,
    epoch_raised_by xid8,
    seq bigint NOT NULL DEFAULT 0,
    hash bytea NOT NULL,
    -- Anyone may LISTEN on any channel, so the tenant's has a name that others cannot guess.
    channel text NOT NULL DEFAULT 'remit_' || replace(gen_random_uuid()::text, '-', '')
) WITH (fillfactor = 10);
CALL confine('heads', 'SELECT, INSERT, UPDATE');

-- Encrypted with the master key, which the database never sees.
CREATE TABLE keys (
    tenant text COLLATE "C",
    purpose text,
    number integer,
    sealed bytea NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, purpose, number)
);
CALL confine('keys', 'SELECT, INSERT, DELETE');

-- `body` has its secrets masked. `sealed` is the whole item, encrypted, if it has any.
CREATE TABLE config (
    tenant text COLLATE "C",
    kind text,
    key text,
    version integer NOT NULL,
    body text NOT NULL,
    sealed bytea,
    PRIMARY KEY (tenant, kind, key)
);
CALL confine('config', 'SELECT, INSERT, UPDATE, DELETE');

-- Every save. A deletion is a version with no body.
CREATE TABLE config_versions (
    tenant text COLLATE "C",
    kind text,
    key text,
    version integer,
    body text,
    author text NOT NULL,
    saved_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, kind, key, version)
);
CALL confine('config_versions', 'SELECT, INSERT');

CREATE FUNCTION raise_epoch() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    listeners text;
BEGIN
    UPDATE heads SET epoch = epoch + 1, epoch_raised_by = pg_current_xact_id()
    WHERE tenant = coalesce(NEW.tenant, OLD.tenant)
        AND epoch_raised_by IS DISTINCT FROM pg_current_xact_id()
    RETURNING channel INTO listeners;
    IF FOUND THEN
        PERFORM pg_notify(listeners, 'config:');
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER raise_epoch AFTER INSERT OR UPDATE OR DELETE ON config
FOR EACH ROW EXECUTE FUNCTION raise_epoch();

-- A session's id is the id of its root.
CREATE TABLE delegations (
    tenant text COLLATE "C",
    id text,
    -- Collated like a book's name, or finding a book's delegations could not use the index.
    session text COLLATE "C" NOT NULL,
    parent text,
    person text NOT NULL,
    agent text NOT NULL,
    bounds text NOT NULL,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    revoked_at timestamptz,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, parent) REFERENCES delegations,
    CHECK ((parent IS NULL) = (id = session))
);
CREATE INDEX ON delegations (tenant, session);
CREATE INDEX ON delegations (tenant, created_at) WHERE parent IS NULL;
CREATE INDEX ON delegations (tenant, person, created_at) WHERE parent IS NULL;
CALL confine('delegations', 'SELECT, INSERT, UPDATE (expires_at, revoked_at)');

-- What a session, or a person or agent today, has used and seen. `version` rises with every change
-- to the book, and for a session also with every change to its delegations and approvals.
-- `counts` changes with each call; the two larger parts are written only when they change.
CREATE TABLE books (
    tenant text COLLATE "C",
    name text COLLATE "C",
    version bigint NOT NULL DEFAULT 0,
    counts bytea,
    resources bytea,
    traces bytea,
    PRIMARY KEY (tenant, name)
) WITH (fillfactor = 50);
ALTER TABLE books ALTER resources SET STORAGE EXTERNAL, ALTER traces SET STORAGE EXTERNAL;
CALL confine('books', 'SELECT, INSERT, UPDATE');

CREATE TABLE approvals (
    tenant text COLLATE "C",
    id text,
    session text COLLATE "C" NOT NULL,
    delegation text NOT NULL,
    person text NOT NULL,
    binding text NOT NULL,
    state text NOT NULL
        CHECK (state IN ('pending', 'approved', 'used', 'rejected', 'refused', 'expired')),
    standing boolean NOT NULL DEFAULT false,
    question text NOT NULL,
    arguments bytea,
    created_at timestamptz NOT NULL,
    expires_at timestamptz NOT NULL,
    settled_by text,
    PRIMARY KEY (tenant, id),
    FOREIGN KEY (tenant, delegation) REFERENCES delegations,
    CHECK ((state = 'pending') = (arguments IS NOT NULL))
);
CREATE UNIQUE INDEX ON approvals (tenant, binding) WHERE state = 'pending';
CREATE INDEX ON approvals (tenant, session)
    WHERE state IN ('pending', 'approved', 'rejected') OR standing;
CREATE INDEX ON approvals (tenant, expires_at) WHERE state IN ('pending', 'approved', 'rejected');
CREATE INDEX ON approvals (tenant, created_at);
CALL confine('approvals', 'SELECT, INSERT, UPDATE');

-- `body` is the record, as JSON. The columns before it repeat fields of the body for searching.
CREATE TYPE audit_entry AS (
    at timestamptz, kind text, session text, person text, agent text, tool text, outcome text,
    decision bigint, body text
);

CREATE TABLE audit (
    seq bigint,
    at timestamptz NOT NULL,
    decision bigint,
    tenant text COLLATE "C",
    kind text NOT NULL,
    session text COLLATE "C",
    person text,
    agent text,
    tool text,
    outcome text,
    hash bytea NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (tenant, seq)
);
CREATE INDEX ON audit (tenant, decision) WHERE decision IS NOT NULL;
CALL confine('audit', 'SELECT, INSERT');

-- Links the entries to the chain and returns the position of the first.
CREATE FUNCTION append_records(entries audit_entry[]) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    before bigint;
    place bigint;
    link bytea;
    links bytea[];
    entry audit_entry;
BEGIN
    SELECT seq, seq, hash INTO STRICT before, place, link FROM heads FOR NO KEY UPDATE;
    FOREACH entry IN ARRAY entries LOOP
        place := place + 1;
        link := sha256(link || int8send(place) || convert_to(entry.body, 'UTF8'));
        links := array_append(links, link);
    END LOOP;
    INSERT INTO audit (seq, at, kind, session, person, agent, tool, outcome, decision, body, hash)
    SELECT before + n, at, kind, session, person, agent, tool, outcome, decision, body, hash
    FROM unnest(entries, links) WITH ORDINALITY
        AS e (at, kind, session, person, agent, tool, outcome, decision, body, hash, n);
    UPDATE heads SET seq = place, hash = link;
    RETURN before + 1;
END $$;

CREATE TYPE book_entry AS (name text, version bigint, counts bytea, resources bytea, traces bytea);

-- Admits a batch of decisions and returns the position of its first record. Changes nothing and
-- returns NULL if the configuration or any book is no longer what the decisions were made from.
CREATE FUNCTION admit(decided_epoch bigint, changed book_entry[], entries audit_entry[])
RETURNS bigint LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
BEGIN
    PERFORM FROM heads WHERE epoch = decided_epoch FOR NO KEY UPDATE;
    IF NOT FOUND THEN
        RETURN NULL;
    END IF;
    PERFORM FROM unnest(changed) book
    WHERE book.version IS DISTINCT FROM (SELECT version FROM books WHERE name = book.name);
    IF FOUND THEN
        RETURN NULL;
    END IF;
    -- Every book exists. Unlike an update with a join, this goes by the key whatever the plan.
    INSERT INTO books (name, version, counts, resources, traces) SELECT * FROM unnest(changed)
    ON CONFLICT (tenant, name) DO UPDATE SET
        version = books.version + 1,
        counts = excluded.counts,
        resources = coalesce(excluded.resources, books.resources),
        traces = coalesce(excluded.traces, books.traces);
    RETURN append_records(entries);
END $$;
