-- How many of the epochs changed only relations. Those need nothing loaded or compiled again.
ALTER TABLE heads ADD relation_epochs bigint NOT NULL DEFAULT 0;

-- A removed relation keeps its row, so that a gateway can ask what has changed since an epoch.
CREATE TABLE relations (
    tenant text COLLATE "C",
    prefix text COLLATE "C",
    relation text COLLATE "C",
    subject text COLLATE "C",
    held boolean NOT NULL,
    epoch bigint NOT NULL,
    PRIMARY KEY (tenant, subject, relation, prefix)
);
CREATE INDEX ON relations (tenant, prefix);
CREATE INDEX ON relations (tenant, epoch);
CALL confine('relations', 'SELECT, INSERT, UPDATE (held, epoch)');
