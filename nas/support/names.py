"""Names that people type."""

import re
import unicodedata
from collections.abc import Mapping

from django.db.models import Model, Q

from nas.support.rows import take_turn
from sensors_agent.errors import InputError

MAX_NAME_CHARS = 100
MAX_SOUGHT_CHARS = 1000


def tidy(text: str) -> str:
    """Names that look the same become the same: macOS writes accents as separate characters."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def key(label: str) -> str:
    """car_horn, car-horn and "Car horn" are the same label."""
    return re.sub(r"[\s_-]+", " ", unicodedata.normalize("NFKC", label)).rstrip(".").casefold()


def printable(text: str, most: int) -> str:
    """For a record of what someone sent, which may be anything."""
    return "".join(letter if letter.isprintable() else "?" for letter in text[:most])


def checked_name(text: str, what: str) -> str:
    name = tidy(text)
    if not 1 <= len(name) <= MAX_NAME_CHARS:
        raise InputError(f"A {what}'s name needs 1 to {MAX_NAME_CHARS} characters.")
    if any(unicodedata.category(character) in ("Cc", "Cs") for character in name):
        raise InputError(f"A {what}'s name cannot hold control characters or broken text.")
    return name


def hold_names(kind: type[Model]) -> None:
    """Nobody else can name one until the caller's transaction ends."""
    take_turn(f"naming a {kind._meta.verbose_name}")


def unused_name(kind: type[Model], text: str) -> str:
    what = str(kind._meta.verbose_name)
    name = checked_name(text, what)
    hold_names(kind)
    if kind._default_manager.filter(name=name).exists():
        raise InputError(f"A {what} called {name!r} exists. Choose another name.")
    return name


def holding(text: str, *fields: str) -> Q:
    """Any of the fields has it, in either case."""
    text = tidy(text)[:MAX_SOUGHT_CHARS]
    # SQLite's `icontains` is quicker, but folds only A to Z.
    lookup, sought = ("icontains", text) if text.isascii() else ("iregex", re.escape(text))
    return Q(*((f"{field}__{lookup}", sought) for field in fields), _connector=Q.OR)


def find[Named: Model](model: type[Named], name: str) -> Named:
    """A model's `suggested_if` narrows the names that the error offers."""
    what = str(model._meta.verbose_name)
    found = model._default_manager.filter(name=checked_name(name, what)).first()
    if found is None:
        offered = model._default_manager.filter(**getattr(model, "suggested_if", {}))
        known = offered.order_by("-pk").values_list("name", flat=True)[:10]
        hint = f"The latest are: {', '.join(known)}." if known else "There are none yet."
        raise InputError(f"No {what} is called {name!r}. {hint}")
    return found


def choose[Option](options: Mapping[str, Option], name: str, what: str) -> Option:
    if name not in options:
        raise InputError(f"No {what} is called {name!r}. Choose from: {', '.join(options)}.")
    return options[name]
