-- How long an answer lasts, and its scope in words, encrypted.
ALTER TABLE approvals
    ADD lasts text NOT NULL DEFAULT 'once' CHECK (lasts IN ('once', 'session', 'always')),
    ADD lasts_until timestamptz,
    ADD acts bytea,
    ADD CHECK ((lasts = 'always') = (lasts_until IS NOT NULL));
CREATE INDEX ON approvals (tenant, person) WHERE standing;
CREATE INDEX ON approvals (tenant, session) WHERE state = 'refused';

-- When the latest refresh tokens were spent, newest first.
ALTER TABLE oauth_grants ADD spent_at timestamptz[] NOT NULL DEFAULT '{}';
