-- What running the candidate policies beside the live ones has shown. Nothing is decided from it.
-- `trial` names one state of the candidates, and `epoch` is one at which they were in that state.
CREATE TABLE shadow_tallies (
    tenant text COLLATE "C",
    trial text,
    epoch bigint NOT NULL,
    since timestamptz NOT NULL DEFAULT now(),
    judged bigint NOT NULL,
    differing bigint NOT NULL,
    skipped bigint NOT NULL,
    PRIMARY KEY (tenant, trial)
);
CALL confine('shadow_tallies', 'SELECT, INSERT, UPDATE, DELETE');

-- One row for each sort of disagreement, with its latest call.
CREATE TABLE shadow_flips (
    tenant text COLLATE "C",
    trial text,
    sort text,
    calls bigint NOT NULL,
    record bigint NOT NULL,
    body text NOT NULL,
    PRIMARY KEY (tenant, trial, sort),
    FOREIGN KEY (tenant, trial) REFERENCES shadow_tallies ON DELETE CASCADE
);
CALL confine('shadow_flips', 'SELECT, INSERT, UPDATE, DELETE');
