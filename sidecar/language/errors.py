"""A fault in a query, with its place."""

from unicodedata import east_asian_width


class QueryError(Exception):
    def __init__(self, message: str, at: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.at = at
        """An offset into the query's text. `locate` turns it into a line and column."""
        self.line = 1
        self.column = 1

    def locate(self, text: str) -> QueryError:
        self.line = text.count("\n", 0, self.at) + 1
        self.column = self.at - text.rfind("\n", 0, self.at)
        return self

    def render(self, query_name: str, text: str) -> str:
        self.locate(text)
        line = text.split("\n")[self.line - 1].rstrip("\r").replace("\t", " ")
        start = max(0, self.column - 80)
        width = sum(2 if east_asian_width(char) in "WF" else 1 for char in line[start : self.column - 1])
        place = f"{query_name}, line {self.line}, column {self.column}"
        return f"{place}: {self.message}\n  {line[start : start + 160]}\n  {' ' * width}^"
