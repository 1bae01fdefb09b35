"""The agents' side: MCP in, one `enforce` step, MCP out."""
