//! A node, and the unreliable machine under it.

use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use hotlist_model::{Code, Result, Timestamp};
use hotlist_node::{CacheOptions, CacheSize, Clock, Location, Node, Options};
use hotlist_store::{Fault, Store};
use parking_lot::Mutex;

use super::disk::Disk;

pub const PAUSE: Duration = Duration::from_millis(5);

/// What a store without power answers. The node has no use for this code, so it tries nothing more.
const NO_POWER: Code = Code::Timeout;

pub struct Machine {
    /// Whether other machines use the disk too, as they would a database. It then keeps its power.
    shared: bool,
    clock: Clock,
    true_time: Clock,
    luck: Arc<Mutex<Luck>>,
    node: Mutex<Option<Node>>,
    booting: tokio::sync::Mutex<()>,
}

struct Luck {
    rng: Rng,
    disk: Arc<Disk>,
    /// One statement in this many meets a fault.
    odds: u32,
    /// The statements left before the power goes.
    power: i64,
}

impl Luck {
    fn has_power(&self) -> bool {
        self.power > 0 && self.disk.has_power()
    }

    fn next(&mut self) -> Option<Fault> {
        self.power = if self.has_power() { self.power - 1 } else { -1 };
        match self.power {
            ..0 => Some(Fault::Refuse(NO_POWER)),
            0 if self.rng.bool() => Some(Fault::LoseAnswer),
            _ if self.rng.u32(..self.odds) > 0 => None,
            _ => Some(match self.rng.u8(..6) {
                0 => Fault::Refuse(Code::Unavailable),
                1 => Fault::Refuse(Code::StorageFull),
                2 | 3 => Fault::LoseAnswer,
                _ => Fault::Stall(Duration::from_millis(self.rng.u64(1..40))),
            }),
        }
    }
}

impl Machine {
    pub async fn start(disk: Arc<Disk>, shared: bool, true_time: Clock, rng: Rng) -> Self {
        let luck = Arc::new(Mutex::new(Luck { rng, disk, odds: u32::MAX, power: 0 }));
        let clock = Clock::manual(true_time.now());
        let machine = Self { shared, clock, true_time, luck, node: None.into(), booting: Default::default() };
        machine.revive().await;
        machine
    }

    pub fn node(&self) -> Node {
        self.node.lock().clone().unwrap()
    }

    pub fn set_fault_odds(&self, odds: u32) {
        self.luck.lock().odds = odds;
    }

    /// Lets time pass, and then has the wall clock show `time`.
    pub fn set_clock(&self, passing: hotlist_model::Duration, time: Timestamp) {
        self.clock.advance(passing);
        self.clock.step(time - self.clock.now());
    }

    /// The power goes between two statements, or in the middle of one.
    pub fn lose_power_after(&self, steps: u8) {
        let luck = &mut *self.luck.lock();
        match self.shared || luck.rng.bool() {
            true => luck.power = luck.power.min(steps.into()),
            false => luck.disk.lose_power_after(steps.into()),
        }
    }

    /// If the power has gone, starts a new node on whatever the disk has kept.
    pub async fn revive(&self) {
        let _booting = self.booting.lock().await;
        if self.luck.lock().has_power() {
            return;
        }
        {
            let luck = &mut *self.luck.lock();
            luck.power = 0;
            if !self.shared {
                luck.disk = luck.disk.restart(&mut luck.rng);
            }
        }
        self.stop().await;
        self.luck.lock().power = i64::MAX;
        // A node that starts cannot tell a leap from a long time down.
        self.clock.step((self.true_time.now() - self.clock.now()).min(hotlist_model::Duration::ZERO));
        let node = loop {
            if let Some(node) = tolerate(self.boot().await) {
                break node;
            }
        };
        *self.node.lock() = Some(node);
    }

    async fn boot(&self) -> Result<Node> {
        let (disk, luck) = (self.luck.lock().disk.clone(), self.luck.clone());
        let path = disk.path();
        let store = Store::open_faulty(path, self.shared, Arc::new(move || luck.lock().next())).await?;
        // With no cache, a title that is missing from the store is missed at once.
        let cache = CacheOptions { max_size: Some(CacheSize::Bodies(0)), ttl: None };
        let options =
            Options { clock: self.clock.clone(), cache, ..Options::new(Location::Directory(path.into())) };
        Node::open_on(store, options).await
    }

    pub async fn stop(&self) {
        let node = self.node.lock().clone();
        if let Some(node) = node {
            node.close().await;
        }
    }
}

/// Lets through only the errors that a fault can cause.
#[track_caller]
pub fn tolerate<T>(result: Result<T>) -> Option<T> {
    if let Err(error) = &result {
        assert!(matches!(error.code, Code::Unavailable | Code::StorageFull | NO_POWER), "{error:?}");
    }
    result.ok()
}

/// Tries any of the machines until one answers, as a client behind a load balancer does.
pub async fn insist<T, F>(machines: &[Machine], rng: &mut Rng, call: impl Fn(Node) -> F) -> T
where
    F: Future<Output = Result<T>>,
{
    loop {
        let machine = &machines[rng.usize(..machines.len())];
        machine.revive().await;
        match tolerate(call(machine.node()).await) {
            Some(answer) => return answer,
            None => tokio::time::sleep(PAUSE).await,
        }
    }
}
