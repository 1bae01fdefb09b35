-- Accounts at upstreams that sign people in with OAuth. `holder` is the person whose calls use
-- one, or empty for a shared one. They go with their upstream and their holder, so that a later
-- namesake inherits nothing.
CREATE TABLE accounts (
    tenant text COLLATE "C",
    upstream text,
    holder text,
    -- New with each connection, whereas `version` rises with each renewal.
    id text NOT NULL,
    version integer NOT NULL DEFAULT 1,
    -- A digest of the settings that the tokens were issued for.
    binding bytea NOT NULL,
    issuer text NOT NULL,
    connected_by text NOT NULL,
    connected_at timestamptz NOT NULL DEFAULT now(),
    -- The tokens and how to renew them. Null once the provider has refused to.
    sealed bytea,
    -- Until then, one process alone may use the refresh token.
    renewing_until timestamptz,
    upstream_kind text GENERATED ALWAYS AS ('upstreams') STORED,
    person_kind text GENERATED ALWAYS AS (CASE WHEN holder <> '' THEN 'people' END) STORED,
    PRIMARY KEY (tenant, upstream, holder),
    UNIQUE (tenant, id),
    FOREIGN KEY (tenant, upstream_kind, upstream) REFERENCES config ON DELETE CASCADE,
    FOREIGN KEY (tenant, person_kind, holder) REFERENCES config ON DELETE CASCADE
);
CALL confine('accounts', 'SELECT, INSERT, UPDATE, DELETE');

-- A person's latest visit to an upstream's provider, until they come back.
CREATE TABLE account_attempts (
    tenant text COLLATE "C",
    upstream text,
    person text,
    state bytea NOT NULL,
    sealed bytea NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, upstream, person)
);
CALL confine('account_attempts', 'SELECT, INSERT, UPDATE, DELETE');
