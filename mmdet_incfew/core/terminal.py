import re

# Control characters but the newline, and those that reorder text.
UNPRINTABLE = re.compile('[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]')


def printable(text: object) -> str:
    """A name from someone else's file must not steer the terminal."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], str(text))
