"""The build systems: `protocol` says what one must do, and `table` lists them."""
