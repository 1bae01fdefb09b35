-- Request ids, codes and refresh tokens are kept as SHA-256 digests.

CREATE TABLE oauth_clients (
    tenant text COLLATE "C",
    id text,
    name text NOT NULL,
    redirect_uris text[] NOT NULL,
    source text NOT NULL CHECK (source IN ('dynamic', 'document', 'administrator')),
    created_at timestamptz NOT NULL DEFAULT now(),
    consented_at timestamptz,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON oauth_clients (tenant, created_at) WHERE source = 'dynamic' AND consented_at IS NULL;
CALL confine('oauth_clients', 'SELECT, INSERT, UPDATE, DELETE');

-- What a client has asked for, until a person answers.
CREATE TABLE oauth_requests (
    tenant text COLLATE "C",
    id bytea,
    request text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON oauth_requests (tenant, expires_at);
CALL confine('oauth_requests', 'SELECT, INSERT, DELETE');

-- How a client gets tokens for a delegation: once with the code, and then with each refresh token.
-- All its refresh tokens begin with `family`, so a spent one is recognised without being kept.
CREATE TABLE oauth_grants (
    tenant text COLLATE "C",
    delegation text,
    client text NOT NULL,
    upstream text NOT NULL,
    thumbprint text NOT NULL,
    request text,
    code bytea,
    family bytea,
    refresh bytea,
    PRIMARY KEY (tenant, delegation),
    FOREIGN KEY (tenant, delegation) REFERENCES delegations,
    UNIQUE (tenant, code),
    UNIQUE (tenant, family)
);
CREATE INDEX ON oauth_grants (tenant, client);
CALL confine('oauth_grants', 'SELECT, INSERT, UPDATE');

-- The name of the client that a session was started for, so that people can tell sessions apart.
CREATE TABLE session_clients (
    tenant text COLLATE "C",
    session text,
    name text NOT NULL,
    PRIMARY KEY (tenant, session),
    FOREIGN KEY (tenant, session) REFERENCES delegations
);
CALL confine('session_clients', 'SELECT, INSERT');

CREATE TABLE spent_proofs (
    tenant text COLLATE "C",
    id bytea,
    keep_until bigint NOT NULL,
    PRIMARY KEY (tenant, id)
);
CALL confine('spent_proofs', 'SELECT, INSERT, DELETE');

-- Returns the ids that were not yet spent. One that may already have been swept is never among them.
CREATE FUNCTION spend_proofs(ids bytea[], times bigint[]) RETURNS bytea[] LANGUAGE plpgsql AS $$
DECLARE
    fresh bytea[];
BEGIN
    -- A call runs only after its admission is on disk, and the log is written in order, so that
    -- later commit makes this one durable too.
    SET LOCAL synchronous_commit = off;
    WITH spent AS (
        INSERT INTO spent_proofs (id, keep_until)
        SELECT * FROM unnest(ids, times) AS proof (id, keep_until)
        WHERE keep_until > extract(epoch FROM now())::bigint
        -- One order for all replicas, or two batches could wait for each other.
        ORDER BY id
        ON CONFLICT DO NOTHING RETURNING id
    )
    SELECT coalesce(array_agg(id), '{}') INTO fresh FROM spent;
    RETURN fresh;
END $$;
