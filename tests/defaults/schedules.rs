//! No slot or item is dropped unseen.
