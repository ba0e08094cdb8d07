"""The theme's colour for each kind of token in source code."""

from typing import ClassVar

from pygments.token import Token
from textual.content import Content
from textual.highlight import HighlightTheme, highlight


class _Colours(HighlightTheme):
    STYLES: ClassVar = {  # type: ignore[misc]
        Token.Comment: "$muted italic",
        Token.Comment.Preproc: "$special",
        Token.Keyword: "$special",
        Token.Keyword.Type: "$info",
        Token.Literal.Number: "$warning",
        Token.Literal.String: "$success",
        Token.Name.Builtin: "$warning",
        Token.Name.Function: "$accent",
        Token.Name.Tag: "$accent",
        Token.Operator: "$accent",
    }


def coloured_code(code: str, path: str | None) -> Content:
    """Highlights code in the language of the file's name, or else as C++, which suits C too."""
    return highlight(code, language=None if path else "cpp", path=path, theme=_Colours)
