//! The promises under faults and load.

mod configs;
mod journals;
mod load;
mod peers;

mod tenfold;
mod texts;
