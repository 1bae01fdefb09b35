-- Masked copies of calls' arguments, kept while `settings.keep_arguments_days` is set. Each is
-- sealed for its decision's position and digest, so it opens beside that record and no other.
CREATE TABLE kept_arguments (
    tenant text COLLATE "C",
    decision bigint,
    kept_at timestamptz NOT NULL DEFAULT now(),
    expires_at timestamptz NOT NULL,
    sealed bytea NOT NULL,
    PRIMARY KEY (tenant, decision)
);
CREATE INDEX ON kept_arguments (tenant, expires_at);
CREATE INDEX ON kept_arguments (tenant, kept_at);
CALL confine('kept_arguments', 'SELECT, INSERT, DELETE');
