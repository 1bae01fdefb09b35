"""The agents' `/v1` API, for callers that run a tool themselves and only ask first."""
