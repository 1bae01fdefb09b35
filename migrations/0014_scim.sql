-- Users and groups as an identity provider sent them. `body` is the SCIM resource without members.
CREATE TABLE scim_resources (
    tenant text COLLATE "C",
    id text COLLATE "C",
    kind text NOT NULL CHECK (kind IN ('User', 'Group')),
    -- `userName` or `displayName`, and the same in the form that is compared.
    name text NOT NULL,
    folded text COLLATE "C" NOT NULL,
    external_id text COLLATE "C" NOT NULL,
    address text COLLATE "C" NOT NULL,
    active boolean NOT NULL,
    body text NOT NULL,
    version integer NOT NULL DEFAULT 1,
    created_at timestamptz NOT NULL DEFAULT now(),
    changed_at timestamptz NOT NULL DEFAULT now(),
    -- Whom a user is. It never changes.
    person text,
    PRIMARY KEY (tenant, id),
    UNIQUE (tenant, kind, folded),
    UNIQUE (tenant, person)
);
CREATE INDEX ON scim_resources (tenant, external_id);
CREATE INDEX ON scim_resources (tenant, address);
CALL confine('scim_resources', 'SELECT, INSERT, UPDATE, DELETE');

CREATE TABLE scim_members (
    tenant text COLLATE "C",
    parent text COLLATE "C",
    member text COLLATE "C",
    body text NOT NULL,
    PRIMARY KEY (tenant, parent, member),
    FOREIGN KEY (tenant, parent) REFERENCES scim_resources ON DELETE CASCADE,
    FOREIGN KEY (tenant, member) REFERENCES scim_resources ON DELETE CASCADE
);
CREATE INDEX ON scim_members (tenant, member);
CALL confine('scim_members', 'SELECT, INSERT, UPDATE, DELETE');
