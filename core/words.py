"""Text in any script as words, each with its place, and the keywords of an ad that names none."""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache
from itertools import groupby, pairwise
from typing import NamedTuple

from core.ads import Ad

MAX_OWN_KEYWORDS = 8

# Patterns are matched on a string that has a letter for each character's class:
#   w  a letter of a script with spaces    u  one of a script without      k, h  katakana, hiragana
#   d  a digit                             m  a mark on the one before     '     an apostrophe
#   .  a point or a comma                  |  another end of a phrase      _     a space       s  the rest
_WORD = re.compile(r"(?P<unspaced>u[um]*)|k[km]*|h[hm]*|[wd](?:[wdm]|'(?=w)|(?<=d)\.(?=d))*")
_LETTER = re.compile(r"um*")
_PHRASE = re.compile(r"(?:[^.|]|(?<=d)\.(?=d))+")
# Hiragana are mostly particles and endings.
_PIECE = re.compile(r"h[hm]*|[^_h]+")
_SCRIPTS = dict.fromkeys(("CJK", "IDEOGRAPHIC", "THAI", "LAO", "KHMER", "MYANMAR"), "u") | {
    "KATAKANA": "k",
    "KATAKANA-HIRAGANA": "k",
    "HIRAGANA": "h",
}
# Soft hyphens and joiners, which stand inside words.
_INVISIBLE = "\u00ad\u200c\u200d"
# With those: Hebrew and Arabic vowel signs, the stretch, and variation selectors. Writers use them at will.
_OPTIONAL = re.compile(f"[{_INVISIBLE}\u0591-\u05c7\u0640\u064b-\u0652\u0670\ufe00-\ufe0f]")

_MAX_KEYWORD_WORDS = 4
_MAX_KEYWORD_CHARACTERS = 40
_FILLER = re.compile(r"(?i)[^\W\d]{1,2}|and|are|but|for|from|our|that|the|this|with|you|your")


class Word(NamedTuple):
    term: str
    """The form that all its spellings share."""
    start: int
    end: int
    """It was written as `text[start:end]`."""


def split(text: str) -> Iterator[Word]:
    """Chinese, Thai and the like give every two neighbouring letters, so their words overlap."""
    classes = _classes(text)
    for run in _WORD.finditer(classes):
        spans = [run.span()]
        if run["unspaced"]:
            letters = _LETTER.finditer(classes, *run.span())
            spans = [(first.start(), second.end()) for first, second in pairwise(letters)] or spans
        for start, end in spans:
            if term := _folded(text[start:end]):
                yield Word(term, start, end)


def keywords_of(ad: Ad) -> tuple[str, ...]:
    """Its own, or else the first few short phrases of its text, as they are written."""
    if ad.keywords or not ad.text:
        return tuple(dict.fromkeys(ad.keywords))
    found: dict[str, str] = {}
    for phrase in _PHRASE.finditer(_classes(ad.text)):
        for keyword in _shortened(ad.text[slice(*phrase.span())].strip()):
            if 1 < len(keyword) <= _MAX_KEYWORD_CHARACTERS and any(split(keyword)):
                found.setdefault(_folded(keyword), keyword)
    return tuple(found.values())[:MAX_OWN_KEYWORDS]


def _shortened(phrase: str) -> Iterator[str]:
    """A long phrase is cut at its filler words, and wherever it is still too long."""
    classes = _classes(phrase)
    pieces = list(_PIECE.finditer(classes))
    if len(pieces) <= _MAX_KEYWORD_WORDS and len(phrase) <= _MAX_KEYWORD_CHARACTERS:
        yield phrase
        return

    def is_filler(piece: re.Match[str]) -> bool:
        return piece[0][0] == "h" or (piece[0][0] == "w" and bool(_FILLER.fullmatch(phrase, *piece.span())))

    for filler, group in groupby(pieces, is_filler):
        run = [] if filler else list(group)
        for first in range(0, len(run), _MAX_KEYWORD_WORDS - 1):
            own = run[first : first + _MAX_KEYWORD_WORDS - 1]
            yield phrase[own[0].start() : own[-1].end()]


def _folded(word: str) -> str:
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", word).casefold())
    return _OPTIONAL.sub("", folded).replace("\u2019", "'")


def _classes(text: str) -> str:
    return "".join(map(_class_of, text))


@lru_cache(1 << 15)
def _class_of(character: str) -> str:
    plain = unicodedata.normalize("NFKC", character)[0]
    category = unicodedata.category(plain)
    if category[0] == "M" or character in _INVISIBLE:
        return "m"
    if character.isalnum():
        return "d" if plain.isdecimal() else _SCRIPTS.get(unicodedata.name(plain, "").partition(" ")[0], "w")
    if plain in "'\u2019":
        return "'"
    if plain in ".,":
        return "."
    if plain in "\n\r|" or (category[0] == "P" and plain not in "-%&/#@"):
        return "|"
    return "_" if plain.isspace() or plain == "\u200b" else "s"
