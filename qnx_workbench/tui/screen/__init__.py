"""The main screen and its parts: the header, the grid, the card, the footer and the palette."""
