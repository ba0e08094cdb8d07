"""Reads the sockets that `netstat -an` lists. io-pkt has NetBSD's netstat, and io-sock has FreeBSD's."""


def read_listeners(listing: str, port: int) -> list[str]:
    """Returns the protocol and address of each TCP socket that listens on `port`, which follows a dot."""
    rows = (row for row in map(str.split, listing.split("\n")) if row[5:6] == ["LISTEN"])
    return [f"{row[0]} {row[3]}" for row in rows if row[0].startswith("tcp") and row[3].endswith(f".{port}")]
