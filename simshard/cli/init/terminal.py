"""Asks the user on a terminal."""

import shutil
import sys
import textwrap

from simshard.cli.init.interview import Question
from simshard.model.wording import escape_control_chars, printable


class Terminal:
    """Asks each question until it has a valid answer. After the end of input it asks no more."""

    def __init__(self) -> None:
        screens = [stream for stream in (sys.stderr, sys.stdout) if stream and stream.isatty()]
        self._screen = screens[0] if screens and sys.stdin and sys.stdin.isatty() else None

    def ask(self, question: Question) -> int | None:
        """Return the index of the user's choice, or None if the question is to stay open."""
        if not self._screen:
            return None
        meanings = [*(choice.meaning for choice in question.choices), "decide later, in the file"]
        numbers = [str(number) for number in range(1, len(meanings) + 1)]
        width = min(shutil.get_terminal_size().columns, 100)
        self._print(textwrap.fill(question.text, width, break_on_hyphens=False) + "\n")
        for number, meaning in zip(numbers, meanings, strict=True):
            self._print(f"  {number}. {meaning}\n")
        while True:
            self._print(f"Your choice (1 to {numbers[-1]}): ")
            try:
                # As bytes, since a slip of the keyboard need not be valid text.
                line = sys.stdin.buffer.readline()
            except KeyboardInterrupt:
                self._print("\n")
                raise
            if not line:
                self._print("\n\n")
                self._screen = None
                return None
            if (answer := line.decode("ascii", "replace").strip().removesuffix(".")) in numbers:
                self._print("\n")
                return None if answer == numbers[-1] else numbers.index(answer)
            self._print("Type one of the numbers, or Ctrl-C to stop without writing anything.\n")

    def _print(self, text: str) -> None:
        print(escape_control_chars(printable(text)), end="", file=self._screen, flush=True)
