//! A disk that keeps only what was synced, and a random part of the rest, when its power goes.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use fastrand::Rng;
use parking_lot::Mutex;
use tempfile::TempDir;

/// What a disk writes whole or not at all.
const SECTOR_BYTES: usize = 4096;

static DISKS: Mutex<Vec<Weak<Disk>>> = Mutex::new(Vec::new());

/// A directory whose files are what the system's cache shows, and beside it what the disk holds.
pub struct Disk {
    directory: TempDir,
    platter: Mutex<Platter>,
}

struct Platter {
    files: BTreeMap<PathBuf, File>,
    /// The changes left before the power goes.
    power: u64,
}

#[derive(Default)]
struct File {
    synced: Vec<u8>,
    unsynced: Vec<Change>,
}

pub enum Change {
    Write { offset: usize, bytes: Vec<u8> },
    Truncate(usize),
    Sync,
    Delete,
}

impl Disk {
    pub fn empty() -> Arc<Self> {
        Self::holding([])
    }

    fn holding(contents: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> Arc<Self> {
        super::vfs::install();
        let (directory, mut files) = (TempDir::new().unwrap(), BTreeMap::new());
        for (old_path, synced) in contents {
            let path = directory.path().join(old_path.file_name().unwrap());
            std::fs::write(&path, &synced).unwrap();
            files.insert(path, File { synced, unsynced: Vec::new() });
        }
        let disk = Arc::new(Self { directory, platter: Mutex::new(Platter { files, power: u64::MAX }) });
        let mut disks = DISKS.lock();
        disks.retain(|disk| disk.strong_count() > 0);
        disks.push(Arc::downgrade(&disk));
        disk
    }

    /// The disk that `file` is on, if it is on any.
    pub fn of(file: &Path) -> Option<Arc<Self>> {
        DISKS.lock().iter().filter_map(Weak::upgrade).find(|disk| file.starts_with(disk.path()))
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn lose_power_after(&self, changes: u64) {
        let power = &mut self.platter.lock().power;
        *power = changes.min(*power);
    }

    pub fn has_power(&self) -> bool {
        self.platter.lock().power > 0
    }

    /// Takes `change`, unless the power has gone.
    pub fn take(&self, path: &Path, change: Change) -> bool {
        let Platter { files, power } = &mut *self.platter.lock();
        let Some(left) = power.checked_sub(1) else { return false };
        *power = left;
        let file = files.entry(path.into()).or_default();
        match change {
            Change::Sync => file.settle(|| true),
            Change::Delete => drop(files.remove(path)),
            change => file.unsynced.push(change),
        }
        true
    }

    /// Cuts the power, if it is still on, and gives what is found afterwards. That is a new disk, so
    /// that no thread of the old machine can reach it.
    pub fn restart(&self, rng: &mut Rng) -> Arc<Self> {
        self.lose_power_after(0);
        let (mut files, share) = (std::mem::take(&mut self.platter.lock().files), rng.u8(..=4));
        files.values_mut().for_each(|file| file.settle(|| rng.u8(..4) < share));
        Self::holding(files.into_iter().map(|(path, file)| (path, file.synced)))
    }
}

impl File {
    /// Puts on the disk each unsynced sector that `lands`, and forgets the others.
    fn settle(&mut self, mut lands: impl FnMut() -> bool) {
        for change in self.unsynced.drain(..) {
            match change {
                Change::Write { mut offset, bytes } => {
                    let (first, rest) = bytes.split_at(bytes.len().min(SECTOR_BYTES - offset % SECTOR_BYTES));
                    for sector in [first].into_iter().chain(rest.chunks(SECTOR_BYTES)) {
                        let end = offset + sector.len();
                        if lands() {
                            self.synced.resize(self.synced.len().max(end), 0);
                            self.synced[offset..end].copy_from_slice(sector);
                        }
                        offset = end;
                    }
                }
                Change::Truncate(length) if lands() => self.synced.resize(length, 0),
                _ => {}
            }
        }
    }
}
