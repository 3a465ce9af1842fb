//! A model server that refuses what real ones refuse.
