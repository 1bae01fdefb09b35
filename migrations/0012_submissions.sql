-- The forms that browsers have sent, so that one sent twice is carried out once.
CREATE TABLE submissions (
    tenant text COLLATE "C",
    id bytea,
    sent_at timestamptz NOT NULL DEFAULT now(),
    finished_at timestamptz,
    -- The response, for a short while. Only the same request yields the key that opens it.
    answer bytea,
    PRIMARY KEY (tenant, id)
);
CREATE INDEX ON submissions (tenant, sent_at);
CREATE INDEX ON submissions (tenant, finished_at) WHERE answer IS NOT NULL;
CALL confine('submissions', 'SELECT, INSERT, UPDATE, DELETE');

-- After this, the command that asked counts as gone. Null until it first waits for the answer.
ALTER TABLE confirmations ADD attended_until timestamptz;
