//! Departures from the standard workload, one at a time.

use std::fmt;

use clap::ValueEnum;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub enum Shape {
    /// Integer ids, Zipf traffic, 32 channels
    Standard,
    /// Items, actors and keys are UUIDs
    Uuid,
    /// Items, actors and keys are six Chinese characters
    Chinese,
    /// Every item is as likely as any other
    Uniform,
    /// One item takes half of the events, and the rest share the other half evenly
    OneHot,
    /// Events have their own `at`, in any order over the last three days
    Late,
    /// Only likes and favorites
    Votes,
    /// 100,000 channels
    ManyChannels,
    /// 50 more boards, each read ten times a second
    ManyBoards,
    /// Each item has 2 KB of `data`
    LargeData,
    /// All of a queue's messages have one key
    OneKey,
    /// Each of a queue's messages has a key of its own
    ManyKeys,
}

impl fmt::Display for Shape {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.to_possible_value().expect("no shape is skipped").get_name())
    }
}
