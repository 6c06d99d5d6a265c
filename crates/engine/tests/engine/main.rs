//! The engine against a naive model, and against scripts that read like the manual.

mod batching;
mod blocklists;
mod driver;
mod freeing;
mod model;
mod paging;
mod properties;
mod replay;
mod scripts;
mod sequencing;
mod steps;
mod turns;
