"""A small MCP file server over one folder. Usage: python files.py FOLDER"""

import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


def file_server(root: Path) -> MCPServer:
    server = MCPServer("remit-demo-files", log_level="WARNING")

    def inside(path: str) -> Path:
        target = (root / path).resolve()
        if not target.is_relative_to(root):
            raise ToolError(f"This server only has the files in {root}.")
        return target

    def existing(path: str) -> Path:
        if not inside(path).is_file():
            raise ToolError(f"There is no file {path}.")
        return inside(path)

    @server.tool()
    def list_folder(path: str) -> str:
        """List a folder. Use . for the top one."""
        entries = sorted(inside(path).glob("*"))
        return "\n".join(entry.name + "/" * entry.is_dir() for entry in entries)

    @server.tool()
    def read_file(path: str) -> str:
        """Read a text file."""
        return existing(path).read_text("utf-8", "replace")

    @server.tool()
    def write_file(path: str, content: str) -> str:
        """Create a text file, or replace its content."""
        inside(path).parent.mkdir(parents=True, exist_ok=True)
        inside(path).write_text(content, "utf-8")
        return f"Wrote {path}."

    @server.tool()
    def delete_file(path: str) -> str:
        """Delete a file for good."""
        existing(path).unlink()
        return f"Deleted {path}."

    return server


if __name__ == "__main__":
    file_server(Path(sys.argv[1]).resolve()).run()
