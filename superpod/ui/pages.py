"""Renders the picture as HTML, and leaves out of an update the cards that the browser has."""

import hashlib
import itertools
import re
from collections import OrderedDict
from datetime import datetime
from typing import Any, NamedTuple
from urllib.parse import urlencode

from superpod.doctor.record import timestamp
from superpod.doctor.text import memory_text
from superpod.output.drawing import LARGEST_RING
from superpod.output.markup import environment
from superpod.ui.picture import USES, Group, Picture, count_uses
from superpod.ui.selection import one_superpod, search
from superpod.ui.tiers import Box, leaves, nest
from superpod.ui.watch import Outage

_MOST_RINGS = 6
_MOST_LARGE_TILES = 400
_REMEMBERED = 16
# Escaping leaves no "<" in text from outside, so only the template can write this.
_CARD = re.compile(r"<!-- (card-\w+) -->")


class View(NamedTuple):
    """Holds what the address asks for."""

    superpod: str = ""
    search: str = ""


class _Page(NamedTuple):
    frame: str
    cards: dict[str, str]
    version: str

    def filled(self, cards: dict[str, str]) -> str:
        return _CARD.sub(lambda place: cards[place[1]], self.frame)


class Pages:
    def __init__(self, cluster_name: str) -> None:
        self._templates = environment("superpod.ui", "files")
        self._templates.globals |= {"USES": USES, "cluster_name": cluster_name, "link": _link}
        self._templates.filters |= {"uses": count_uses, "memory": memory_text, "iso": _iso}
        self._templates.filters["key"] = _key
        self._templates.tests["box"] = lambda item: isinstance(item, Box)
        self._templates.filters["chain"] = itertools.chain.from_iterable
        self._shown: tuple[Picture | None, Outage | None] = None, None
        self._current: dict[View, _Page] = {}
        self._sent = OrderedDict[str, dict[str, str]]()
        """For each of the latest versions, the cards that it had."""
        self._cards: dict[str, tuple[object, str]] = {}

    def asset(self, name: str) -> str:
        return self._templates.get_template(name).render()

    def whole(self, picture: Picture | None, outage: Outage | None, view: View) -> str:
        page = self._page(picture, outage, view)
        shell = self._templates.get_template("page.html").render(view=view, version=page.version)
        return shell.replace("<!-- live -->", page.filled(page.cards))

    def update(
        self, picture: Picture | None, outage: Outage | None, view: View, had: str
    ) -> tuple[str, str | None]:
        """Return the version, and the markup unless the browser has that version already."""
        page = self._page(picture, outage, view)
        if page.version == had:
            return had, None
        old = self._sent.get(had, {})
        cards = {
            key: f'<li id="{key}" data-same></li>' if old.get(key) == card else card
            for key, card in page.cards.items()
        }
        return page.version, page.filled(cards)

    def _page(self, picture: Picture | None, outage: Outage | None, view: View) -> _Page:
        same = self._shown[0] is picture and self._shown[1] == outage
        if not same or len(self._current) > _REMEMBERED:
            self._shown, self._current = (picture, outage), {}
        if view not in self._current:
            self._current[view] = self._render(picture, outage, view)
        page = self._current[view]
        self._sent[page.version] = page.cards
        self._sent.move_to_end(page.version)
        if len(self._sent) > _REMEMBERED:
            self._sent.popitem(last=False)
        return page

    def _render(self, whole: Picture | None, outage: Outage | None, view: View) -> _Page:
        shown, groups = whole, list[Group]()
        if whole and view.superpod:
            shown = one_superpod(whole, view.superpod)
        elif whole:
            shown = search(whole, view.search) if view.search else whole
            groups = list(shown.groups.values())
            self._cards = {name: c for name, c in self._cards.items() if name in whole.groups}
        style = _style(groups)
        tree = nest(whole, groups, troubled_first=style == "dense") if whole and groups else []
        cards = {_key(group.name): self._card(group, style, path) for group, path in leaves(tree)}
        frame = self._templates.get_template("live.html").render(
            picture=shown, outage=outage, view=view, style=style, tree=tree
        )
        digest = hashlib.sha256("".join([frame, *cards.values()]).encode())
        return _Page(frame, cards, digest.hexdigest()[:20])

    def _card(self, group: Group, style: str, path: str) -> str:
        """Render a card, unless all that it shows is as before. Only a ring shows the links.

        Its markup names the boxes around it, because a browser cannot reuse it in another box.
        """
        links = style == "rings" and group.state
        shown = style, group.marks, group.problems, group.fabric_is_healthy, links, path
        if group.name not in self._cards or self._cards[group.name][0] != shown:
            parts: Any = self._templates.get_template("parts.html").module
            card = parts.card(_key(group.name), group, style, path)
            self._cards[group.name] = shown, str(card)
        return self._cards[group.name][1]


def _style(groups: list[Group]) -> str:
    sizes = [len(group.marks) for group in groups if group.state]
    if len(sizes) <= _MOST_RINGS and max(sizes, default=0) <= LARGEST_RING:
        return "rings"
    return "roomy" if sum(sizes) <= _MOST_LARGE_TILES else "dense"


def _key(name: str) -> str:
    """Make an element's id that needs no escaping, and that no name can make equal to ours."""
    return "card-" + hashlib.sha256(name.encode()).hexdigest()[:12]


def _link(**query: str) -> str:
    return f"?{urlencode(query)}"


def _iso(moment: datetime | str) -> str:
    return moment if isinstance(moment, str) else timestamp(moment)
