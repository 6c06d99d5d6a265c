//! The engine against a naive model, and against scripts that read like the manual.

mod driver;
mod model;
mod paging;
mod properties;
mod scripts;
