//! `kill -9`, again and again.

use hotlist_testkit::{Hotlist, Port, seeds};

use super::workload::Workload;
use crate::BINARY;

#[test]
fn a_server_that_is_killed_loses_and_doubles_nothing() {
    let port = Port::reserve();
    let mut server = Hotlist::builder(BINARY).port(&port).start();
    Workload::run(vec![server.client()], |load| {
        let mut in_checkpoints = 0;
        // Each seed is one kill, and every other one waits for a checkpoint to be under way.
        for seed in seeds(8) {
            load.wait("a checkpoint", || seed % 2 == 0 || load.is_checkpointing());
            let moment = std::time::Duration::from_micros(fastrand::Rng::with_seed(seed).u64(..10_000));
            std::thread::sleep(moment);
            in_checkpoints += u64::from(load.is_checkpointing());
            server.restart();
            load.progress();
        }
        println!("{} kills, {in_checkpoints} of them in a checkpoint", seeds(8).count());
    });
    assert!(!server.log().contains("recovered from further back"));
}
