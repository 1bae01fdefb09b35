-- A connection is a root whose own id is in `connection`. Each conversation of its client is
-- another root, with the connection's id there. `folders` are those that the person added.
ALTER TABLE delegations
    ADD connection text,
    ADD project text NOT NULL DEFAULT '',
    ADD folders text[] NOT NULL DEFAULT '{}',
    -- Whether use moves `expires_at` on.
    ADD extends boolean NOT NULL DEFAULT false;
CREATE INDEX ON delegations (tenant, connection) WHERE connection IS NOT NULL;
DO $$ BEGIN EXECUTE format('GRANT UPDATE (folders) ON delegations TO %I', runtime_group()); END $$;

-- Where each conversation began, by the delegation whose token its hook holds and the client's id.
CREATE TABLE conversations (
    tenant text COLLATE "C",
    holder text,
    id text,
    -- Its own session if the holder is a connection, and otherwise the holder's.
    session text COLLATE "C" NOT NULL,
    project text NOT NULL,
    folders text[] NOT NULL,
    temp_folders text[] NOT NULL DEFAULT '{}',
    created_at timestamptz NOT NULL DEFAULT now(),
    used_at timestamptz NOT NULL DEFAULT now(),
    -- Digests of the arguments of the latest MCP calls that its hook saw on their way here.
    announced bytea[] NOT NULL DEFAULT '{}',
    PRIMARY KEY (tenant, holder, id),
    FOREIGN KEY (tenant, holder) REFERENCES delegations
);
CALL confine('conversations', 'SELECT, INSERT, UPDATE (used_at, announced)');

-- Sessions that `remit connect` started become connections. Those of the default length extend.
ALTER TABLE delegations NO FORCE ROW LEVEL SECURITY;
ALTER TABLE session_clients NO FORCE ROW LEVEL SECURITY;
ALTER TABLE oauth_grants NO FORCE ROW LEVEL SECURITY;
UPDATE delegations d SET connection = id, extends = (expires_at - created_at = interval '24 hours')
FROM session_clients c
WHERE (c.tenant, c.session) = (d.tenant, d.id)
    AND c.name IN ('claude-code', 'codex', 'cursor', 'gemini', 'vscode')
    AND NOT EXISTS (
        SELECT FROM oauth_grants g WHERE (g.tenant, g.delegation) = (d.tenant, d.id) AND g.client <> ''
    );
ALTER TABLE delegations FORCE ROW LEVEL SECURITY;
ALTER TABLE session_clients FORCE ROW LEVEL SECURITY;
ALTER TABLE oauth_grants FORCE ROW LEVEL SECURITY;
