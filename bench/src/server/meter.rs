//! What a process spends, from Linux's `/proc` and from `perf`.

use std::fs;
use std::io::{Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Instant;

use anyhow::{Context, Result};

/// `USER_HZ`, which is part of the kernel's interface.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Meter {
    pub perf: Option<PathBuf>,
}

impl Meter {
    /// Runs `work`, and prints the processor time that `pid` and this process spent on it.
    pub fn measure<T>(&self, row: &str, pid: u32, work: impl FnOnce() -> Result<T>) -> Result<T> {
        let perf = self.perf.as_ref().map(|file| Perf::attach(pid, &file.with_added_extension(row)));
        let _perf = perf.transpose().context("starting perf")?;
        let pids = [pid, std::process::id()];
        let (start, before) = (Instant::now(), pids.map(processor_seconds));
        let result = work();
        let (seconds, after) = (start.elapsed().as_secs_f64(), pids.map(processor_seconds));
        let [user, system, own_user, own_system] =
            [(0, 0), (0, 1), (1, 0), (1, 1)].map(|(p, mode)| after[p][mode] - before[p][mode]);
        let own = own_user + own_system;
        eprintln!(
            "  {row}: {seconds:.2} s; pid {pid} used {user:.2} s user and {system:.2} s system; this program {own:.2} s"
        );
        result
    }
}

pub fn resident_bytes(pid: u32) -> Result<f64> {
    status_bytes(pid, "VmRSS:")
}

/// The largest resident set since the process started, or since [`reset_peak`].
pub fn peak_resident_bytes(pid: u32) -> Result<f64> {
    status_bytes(pid, "VmHWM:")
}

pub fn reset_peak(pid: u32) -> Result<()> {
    fs::write(format!("/proc/{pid}/clear_refs"), "5").context("resetting the peak of the resident set")
}

fn status_bytes(pid: u32, field: &str) -> Result<f64> {
    let status = fs::read_to_string(format!("/proc/{pid}/status"))?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(kibibytes.context("the process has ended")?.trim().parse::<f64>()? * 1024.0)
}

/// User and system time so far.
fn processor_seconds(pid: u32) -> [f64; 2] {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    let after_name = stat.rsplit(')').next().unwrap_or_default();
    let ticks = |field| after_name.split_whitespace().nth(field)?.parse().ok();
    [11, 12].map(|field| ticks(field).unwrap_or(f64::NAN) / TICKS_A_SECOND)
}

/// `perf record` lasts as long as the command that it runs. Ours is `cat`, whose echo says that
/// recording has begun, and which ends when its input is closed.
struct Perf(Child);

impl Perf {
    fn attach(pid: u32, file: &Path) -> Result<Self> {
        let mut command = Command::new("perf");
        command
            .args(["record", "--quiet", "--pid", &pid.to_string(), "--output"])
            .arg(file)
            .args(["--", "cat"]);
        let mut perf = Self(command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?);
        perf.0.stdin.as_mut().context("no pipe")?.write_all(b"\n")?;
        perf.0.stdout.as_mut().context("no pipe")?.read_exact(&mut [0])?;
        Ok(perf)
    }
}

impl Drop for Perf {
    fn drop(&mut self) {
        self.0.wait().ok();
    }
}
