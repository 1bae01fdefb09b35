"""What a bystander sees while one session, server, policy or replica does its worst."""
