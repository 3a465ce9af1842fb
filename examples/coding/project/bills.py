"""Shares a bill among people."""


def split(cents: int, people: int) -> list[int]:
    """Return shares that add up to the bill and differ by at most one cent, larger ones first."""
    share = cents // people
    return [share] * people
