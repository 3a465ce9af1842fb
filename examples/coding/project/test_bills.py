import unittest

from bills import split


class SplitTest(unittest.TestCase):
    def test_even_bill(self) -> None:
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_no_cent_is_lost(self) -> None:
        self.assertEqual(split(1001, 3), [334, 334, 333])
