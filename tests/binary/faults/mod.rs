//! Real faults, on real processes, databases and disks.

mod cluster;
mod disk;
mod kills;
mod workload;
