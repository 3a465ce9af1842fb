//! The promises under faults and load.

mod configs;
mod load;
mod peers;

mod tenfold;
mod texts;
