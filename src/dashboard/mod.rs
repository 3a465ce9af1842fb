//! The pages and the guards of the `admin` listener.
