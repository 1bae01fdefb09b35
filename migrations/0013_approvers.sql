-- `votes` has each answer so far. `asked_of` finds the approvals that a group or a person is asked
-- for: it has people's ids, and groups' names after `group:`.
ALTER TABLE approvals
    ADD votes text NOT NULL DEFAULT '[]',
    ADD asked_of text[] NOT NULL DEFAULT '{}';
