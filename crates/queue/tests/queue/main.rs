//! Tests of the queues through their commands.

mod cases;
mod fan_out;
mod model;
mod rig;
