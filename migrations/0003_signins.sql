-- Secrets are kept as SHA-256 digests, so reading these tables signs nobody in.

CREATE TABLE sign_in_links (
    tenant text COLLATE "C",
    secret bytea,
    person text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, secret)
);
CALL confine('sign_in_links', 'SELECT, INSERT, DELETE');

-- A signed-in browser. The cookie lets it look; changing anything also takes its key.
CREATE TABLE sign_ins (
    tenant text COLLATE "C",
    cookie bytea,
    browser_key bytea NOT NULL,
    person text NOT NULL,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, cookie)
);
CALL confine('sign_ins', 'SELECT, INSERT, DELETE');

-- A change that a command asked for and a person has to confirm. `request` and `answer` are encrypted.
CREATE TABLE confirmations (
    tenant text COLLATE "C",
    id text,
    secret bytea NOT NULL,
    code text NOT NULL,
    request bytea,
    answer bytea,
    expires_at timestamptz NOT NULL,
    PRIMARY KEY (tenant, id),
    CHECK (request IS NULL OR answer IS NULL)
);
CALL confine('confirmations', 'SELECT, INSERT, UPDATE, DELETE');
