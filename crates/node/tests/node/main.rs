//! The node, as a program that embeds it sees it.

mod jobs;
mod queues;
