"""Argparse `type` functions for command-line options."""

from argparse import ArgumentTypeError


def parse_positive_int(text: str) -> int:
    if not (text.isdecimal() and int(text) > 0):
        raise ArgumentTypeError(f"must be a whole number above 0, not {text!r}")
    return int(text)


def parse_key_value(text: str) -> tuple[str, str]:
    key, separator, value = text.partition("=")
    if not separator:
        raise ArgumentTypeError(f"must look like KEY=VALUE, not {text!r}")
    return key.strip(), value.strip()
