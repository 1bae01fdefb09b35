"""Find paths and URLs in text whose meaning nobody has described."""

import re

from remit.catalog.analysis import Resource
from remit.catalog.identities import Unidentifiable, url_resource
from remit.catalog.pacing import paced
from remit.catalog.programs.arguments import Word
from remit.catalog.programs.site import Site
from remit.catalog.secrets import is_secret_variable

URL = re.compile(r"[A-Za-z][A-Za-z0-9+.-]{0,20}://")
ANCHORED = re.compile(r"\.{0,2}/|\.\.?$|~/")

_EXTENSIONS = (
    "bak|bin|c|cc|cfg|cjs|conf|cpp|crt|cs|css|csv|dat|db|env|go|gz|h|hpp|html|ini|ipynb|jar|java"
    "|patch|diff|jpe?g|js|jsonl?|jsx|key|kt|lock|log|md|mjs|mp[34]|out|p12|parquet|pdf|pem|php|pkl|pl|png"
    "|proto|py|rb|rs|rst|scss|sh|sql|sqlite3?|svg|swift|tar|tf|tfstate|tfvars|tgz|toml|tsv|tsx?|txt"
    "|avi|bz2|docx?|dump|deb|rpm|gem|gif|ico|mkv|mov|rar|tex|wav|webm|webp|xz|zst|csproj|sln|exs?|dart|lua|scala"
    "|vue|whl|xlsx?|xml|ya?ml|zip"
)
_RELATIVE = re.compile(
    rf"(?!(?:application|text|image|multipart)/[\w.+-]+$|s/.*/[gi]*$|[\w-]+\.(?:com|org|net|io)/)"
    rf"(?:[\w.*\0-]++/[^\s:]*+|\.[A-Za-z][\w.-]*+|[\w.*-]+\.(?:{_EXTENSIONS})"
    r"|src|lib|tests)"
)
# A test's name, a line number, or Go's way to say "and below".
_SELECTOR = re.compile(r"::.*|(?::\d+)+$|(?<=/)\.\.\.$", re.S)
_KEY = re.compile(r"[\w.-]+=|@(?=[./~])")
_STRING = re.compile(r""""([^"\n]*+)"|'([^'\n]*+)'|`([^`\n]*+)`""")
_PIECE = re.compile(r"""[^\s'"`<>|;(),\\]+""")
_PRINTS_VARIABLE = re.compile(
    r"\b(?:print|console\.log)\((?:(?!![po]|typeof | if )[^\n;()]|repr\(){0,80}?"
    r"(?:process\.env\.|(?:environ(?:\.get\(|\[)|getenv\()[\"'])(\w{1,100}+)"
    r"(?![\"')\]]{0,3} ?(?:\?[^.?]|&&|!=|==|is |if |\??\.length))"
)
_MAX_GUESS_LENGTH = 4096


def looks_like_path(text: str) -> bool:
    if len(text) > _MAX_GUESS_LENGTH or "\n" in text:
        return False
    return bool(ANCHORED.match(text) or _RELATIVE.fullmatch(text))


def without_selector(word: Word) -> Word:
    text = _SELECTOR.sub("", word.text[:_MAX_GUESS_LENGTH])
    return word if text == word.text else Word(text, computed=word.computed)


def guess(word: Word, source: str, site: Site, *, subtree: bool = False) -> None:
    """Name the resource if the word has the shape of one."""
    if not URL.match(word.text) and (key := _KEY.match(word.text)):
        word = word.after(key.end())
    if URL.match(word.text):
        if _is_identifiable(word):
            site.url(word, source)
        return
    word = without_selector(word)
    if word.text.startswith("~/") and (home := site.environment.get("HOME")):
        word = Word(home.text + word.text[1:])
    if looks_like_path(word.text) or (word.pattern and word.text != "*" and "/" in word.text):
        site.path(word, "use", source, subtree=subtree)


def guess_in_code(code: str, source: str, site: Site) -> None:
    """Name the paths and URLs in the strings of code in any language, and the secrets it prints."""
    for literal in paced(_STRING.finditer(code)):
        guess_in_text(text := literal[literal.lastindex or 0], source, site)
        if "/Application Support/" in text[:_MAX_GUESS_LENGTH] and ANCHORED.match(text):
            guess(Word(text), source, site, subtree=True)
    for printed in paced(_PRINTS_VARIABLE.finditer(code)):
        if is_secret_variable(printed[1]):
            site.shell.findings.mention(Resource(f"env:{printed[1]}", "read"))


def guess_in_text(text: str, source: str, site: Site) -> None:
    site.shell.spend(1 + len(text) // 16)
    for piece in paced(_PIECE.findall(text)):
        if piece.strip("/.") and "\0" not in piece:
            guess(Word(piece), source, site, subtree=True)


def _is_identifiable(word: Word) -> bool:
    try:
        return not word.known or bool(url_resource(word.text))
    except Unidentifiable:
        return False
