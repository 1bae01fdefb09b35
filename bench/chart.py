"""Draws Remit's calls per second beside the peer's, as SVG."""

from html import escape

WIDTH, LEFT, LONGEST, ROW = 750, 190, 380, 46
STYLE = (
    "text{font:13px system-ui,sans-serif;fill:#1f2328}.ground{fill:#fff}"
    ".peer{fill:#afb8c1}.remit{fill:#2f6f4f}"
)


def chart(rows: list[tuple[str, float, float]]) -> str:
    """A row is a title, the peer's rate and Remit's. Each is drawn to its own scale."""
    height = ROW * len(rows) + 12
    parts = [f'<style>{STYLE}</style><rect class="ground" width="100%" height="100%"/>']
    for number, (title, peer, remit) in enumerate(rows):
        top = 10 + number * ROW
        parts.append(f'<text x="10" y="{top + 21}">{escape(title)}</text>')
        bars = (
            ("peer", peer, f"peer {peer:,.0f}/s"),
            ("remit", remit, f"Remit {remit:,.0f}/s, {remit / peer:.1f} times"),
        )
        for line, (kind, rate, label) in enumerate(bars):
            y, length = top + 18 * line, round(LONGEST * rate / max(peer, remit))
            parts.append(f'<rect class="{kind}" x="{LEFT}" y="{y}" width="{length}" height="15"/>')
            parts.append(f'<text x="{LEFT + length + 6}" y="{y + 12}">{label}</text>')
    opening = f'<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}">'
    return "\n".join((opening, *parts, "</svg>\n"))
