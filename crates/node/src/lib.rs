//! A running hotlist, to embed in a Rust program.
