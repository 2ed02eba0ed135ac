"""What stops a recovery."""

from pathlib import Path

from bench.scripts.watch.trace import Line


class Obstacle(Exception):
    """Its words finish a sentence that begins with the script's name."""

    def __init__(self, words: str, line: Line | None = None) -> None:
        super().__init__(words)
        self.words, self.line = words, line

    def sentence(self, script: str) -> str:
        if self.line is None:
            return f"{script} {self.words}."
        file = Path(self.line.file).name
        where = "" if file in script else f" of {file}"
        return f"{script}, at line {self.line.number}{where}, {self.words}."
