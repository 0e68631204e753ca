import re


def recover(text):
    """The bytes behind an event's string, by the recipe of docs/events.md."""
    return re.sub(rb"\xef\xbf\xbd(..)", lambda m: bytes.fromhex(m[1].decode()), text.encode())
