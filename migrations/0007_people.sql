-- An account at the identity provider, and the person that it is. The row outlives the person, so
-- that whoever is later given the same address does not inherit their policies and history.
CREATE TABLE identities (
    tenant text COLLATE "C",
    issuer text,
    subject text,
    person text NOT NULL,
    groups text[] NOT NULL,
    roles text[] NOT NULL,
    signed_in_at timestamptz NOT NULL DEFAULT now(),
    PRIMARY KEY (tenant, issuer, subject),
    UNIQUE (tenant, person)
);
CALL confine('identities', 'SELECT, INSERT, UPDATE (groups, roles, signed_in_at), DELETE');

-- Keys for automation, and what `remit login` stores. `secret` is a SHA-256 digest.
CREATE TABLE api_keys (
    tenant text COLLATE "C",
    id text,
    secret bytea NOT NULL,
    person text NOT NULL,
    name text NOT NULL,
    scopes text[] NOT NULL,
    login boolean NOT NULL,
    created_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    used_at timestamptz,
    revoked_at timestamptz,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, secret)
);
CREATE INDEX ON api_keys (tenant, person);
CALL confine('api_keys', 'SELECT, INSERT, UPDATE (used_at, revoked_at)');

-- Who alone may answer. Empty for a request made with the data folder's token.
ALTER TABLE confirmations ADD person text NOT NULL DEFAULT '';
