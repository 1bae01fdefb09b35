"""The form of the audit chain: its records, their links, and the summaries for searching."""
