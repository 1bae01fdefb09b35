-- What a gateway last saw of each upstream, for the admin app. Nothing is decided from it.
-- `tools` is apart from `body` because it is large and seldom changes.
CREATE TABLE upstream_statuses (
    tenant text COLLATE "C",
    name text,
    body text NOT NULL,
    tools text NOT NULL,
    PRIMARY KEY (tenant, name)
);
CALL confine('upstream_statuses', 'SELECT, INSERT, UPDATE, DELETE');
