"""Finds the settings in a container's variables, command and arguments, also within scripts."""

import bisect
import itertools
import re
from collections.abc import Iterator
from functools import cached_property

from superpod.api.volcano import Job, Task, TemplateContainer
from superpod.elastic.kinds.base import Json

MPI = re.compile(r"mpirun|mpiexec|horovodrun")

_END = r"""(?:$|[\s\0"'`;&|),}\\])"""
_SETTING = re.compile(
    rf"""
    (?<![^\n\0]) [ \t]*+ \# [^\n\0]*+                        # A line that is a comment,
    | [ \t] \# [^\n\0"'\#]*+ (?![^\n\0])                     # or its end, outside of quotes.
    | \$\{{ (?P<unset>\w++) :?[-=] (?P<fallback>[0-9]{{1,9}}) \}}
    | (?<![\w$.-]) (?P<name> (?P<option>--?)? (?:trainer\.)? [A-Za-z_][\w-]*+ )
      (?: = | ["']?:[ ]*+ | (?(option) [\s\0\\]++ | (?!)) ) (?:\\?["'])?
      (?: (?P<number>[0-9]{{1,9}}) (?P<range>:[0-9]+)? (?={_END})
        | \$\(\( (?P<term>[^()\0]{{1,80}}) \)\)
        | (?= \$[({{]? (?P<variable>\w++) (?:{_END}|:?[-=]) )
      )
    """,
    re.VERBOSE,
)


class Script:
    """Holds all the words of one container as one text."""

    def __init__(self, container: TemplateContainer) -> None:
        # Only the value can be rewritten, so no setting may be found within an unusual name.
        names = (re.sub(r"\W", "_", variable.name) for variable in container.env)
        variables = (f"{name}={v.value}" for name, v in zip(names, container.env, strict=True))
        self._words = (*variables, *container.command, *container.args)
        self.text = "\0".join(self._words)

    def settings(self) -> Iterator[re.Match[str]]:
        """Yield each setting outside of comments.

        It has a `name` with a `number` (which may begin a `range`), an arithmetic `term` or another
        `variable`. Or else it is the `fallback` for a variable that is `unset`.
        """
        return (match for match in _SETTING.finditer(self.text) if match.lastgroup)

    def locate(self, position: int) -> tuple[int, int]:
        """Return the index of the word at that position of the text, and the position in it."""
        word = bisect.bisect(self._starts, position) - 1
        return word, position - self._starts[word]

    @cached_property
    def _starts(self) -> list[int]:
        return list(itertools.accumulate((len(word) + 1 for word in self._words), initial=0))


def scripts_of(task: Task) -> list[Script]:
    """Return one for each container, and then for each init container."""
    spec = task.template.spec
    return [Script(container) for container in (*spec.containers, *spec.init_containers)]


def texts_of(job: Job) -> list[str]:
    return [script.text for task in job.spec.tasks for script in scripts_of(task)]


def replace_text(container: Json, word: int, start: int, old: str, new: str) -> None:
    """Change a container's manifest at a place that `Script.locate` has given."""

    def changed(text: str, at: int) -> str:
        return text[:at] + new + text[at + len(old) :]

    variables, command, args = (container.get(key) or [] for key in ("env", "command", "args"))
    if word < len(variables):
        variable = variables[word]
        variable["value"] = changed(variable["value"], start - len(variable.get("name", "")) - 1)
    elif (word := word - len(variables)) < len(command):
        command[word] = changed(command[word], start)
    else:
        args[word - len(command)] = changed(args[word - len(command)], start)
