//! Mail is read whole, and none is dropped unseen.
