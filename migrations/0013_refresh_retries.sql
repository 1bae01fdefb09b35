-- When the current refresh token replaced the one before it.
ALTER TABLE oauth_grants ADD COLUMN refreshed_at timestamptz;
