"""What msgspec finds wrong with a value, in the words of the person who typed it."""

import ast
import re
from contextlib import suppress
from typing import Any

_PLACE = re.compile(r"(.*?)(?: - at (?:`key` in )?`\$\.?(.*)`)?", re.DOTALL)
_PATTERN = "Expected `str` matching regex "
_REWORDINGS = (
    (r"Expected `int( \| null)?`, got .*", "Enter a whole number."),
    (r"Expected `(int \| )?float( \| null)?`, got .*|Number out of range", "Enter a number."),
    (r"Expected `(?:int|float)` >= (.*?)(\.0)?", r"Enter \1 or more."),
    (r"Expected `(?:int|float)` > (.*?)(\.0)?", r"Enter more than \1."),
    (r"Expected `(?:int|float)` <= (.*?)(\.0)?", r"Enter \1 or less."),
    (r"Expected `str` of length <= (.*)", r"Use at most \1 characters."),
    (r"Expected `array` of length >= 1", "Enter at least one."),
    (r"Expected `str` of length >= 1", "This is needed."),
    (r"Expected `array` of length <= (.*)", r"Give at most \1."),
    (r"Expected `bool.*`, got .*", "Enter true or false."),
    (r"Expected `str( \| null)?`, got .*", "Enter one piece of text."),
    (r"Expected `array.*`, got .*", "Enter a list."),
    (r"Expected `object.*`, got .*", "Enter names with their values."),
    (r"Invalid enum value (.*)", r"\1 is not one of the choices."),
    (r"Invalid RFC3339 encoded date.*", "Enter a date, such as 2030-01-31."),
    (r"Object missing required field (.*)", r"\1 is needed."),
    (r"Object contains unknown field (.*)", r"There is no field \1."),
)


def in_plain_words(error: Exception, given: object) -> tuple[str, str]:
    """The message, and the place in `given` that it is about, such as `tools[1]`."""
    found = _PLACE.fullmatch(str(error))
    message, place = (found[1], found[2] or "") if found else (str(error), "")
    if message.startswith(_PATTERN):
        pattern = re.compile(ast.literal_eval(message.removeprefix(_PATTERN)))
        return _misfit(_at(given, place), pattern), place
    for said, better in _REWORDINGS:
        message = re.sub(f"^(?:{said})$", better, message)
    return message, place


def _at(value: Any, place: str) -> object:
    with suppress(LookupError, TypeError):
        for index, name in re.findall(r"\[(\d+)\]|([^.\[]+)", place):
            value = value[name or int(index)]
        return value
    return None


def _misfit(value: object, pattern: re.Pattern[str]) -> str:
    if isinstance(value, dict):
        value = next((key for key in value if not pattern.search(str(key))), None)
    if not isinstance(value, str):
        return "This has a character that is not allowed."
    if not value:
        return "This is needed."
    # The first character after which no letter could make it right.
    for end in range(1, min(len(value), 500) + 1):
        if not (pattern.search(value[:end]) or pattern.search(value[:end] + "a")):
            character, start = value[end - 1], value[: end - 1]
            # A final * is right until something follows it.
            if start.endswith("*"):
                return "A “*” can only come at the end."
            where = f"after “{start[-30:]}”" if start else "at the start"
            return f"{_named(character)} is not allowed {where}."
    return f"{_named(value[-1])} is not allowed at the end."


def _named(character: str) -> str:
    if character == " ":
        return "A space"
    return f"“{character}”" if character.isprintable() else f"U+{ord(character):04X}"
