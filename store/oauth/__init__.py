"""The authorization server's clients, requests, tokens and proofs."""
