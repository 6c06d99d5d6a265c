//! Tests of the queues through their commands.

mod cases;
mod fan_out;
mod load;
mod model;
mod receipts;
mod rig;
