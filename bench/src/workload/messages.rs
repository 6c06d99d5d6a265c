//! Queue messages, and the check that each is delivered once.

use std::fmt::Write;
use std::thread;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use fastrand::Rng;
use parking_lot::Mutex;

use super::{Shape, Workload, scramble};
use crate::wire::PATIENCE;

pub const MESSAGES_A_REQUEST: usize = 1000;
const PRIORITIES: [&str; 4] = ["low", "normal", "high", "critical"];
const SERIAL_DIGITS: usize = 10;

/// A hundred bytes that start with the message's serial number.
pub fn message_body(serial: usize) -> String {
    format!("{serial:0SERIAL_DIGITS$}{:.<90}", " A story that you follow is on the front page")
}

impl Workload {
    /// The `request`th thousand messages, as JSON. The four priorities take turns, and keys are actors.
    pub fn messages(&self, request: usize) -> String {
        let (mut rng, mut out) = (Rng::with_seed(scramble(request as u32)), String::from(r#"{"messages":["#));
        for serial in (request * MESSAGES_A_REQUEST..).take(MESSAGES_A_REQUEST) {
            let key = match self.shape {
                Shape::OneKey => 0,
                Shape::ManyKeys => scramble(serial as u32),
                _ => rng.u32(..self.site.actors).into(),
            };
            out.push_str(r#"{"key":"#);
            self.naming.write_json(key, &mut out);
            let _ = write!(
                out,
                r#","priority":"{}","body":"{}"}},"#,
                PRIORITIES[serial % 4],
                message_body(serial)
            );
        }
        out.pop();
        out + "]}"
    }
}

/// Which messages have been delivered and acknowledged.
pub struct Deliveries(Mutex<Progress>);

struct Progress {
    seen: Vec<bool>,
    left: usize,
    latest: Instant,
    failed: bool,
}

impl Deliveries {
    pub fn expect(messages: usize) -> Self {
        Self(Mutex::new(Progress {
            seen: vec![false; messages],
            left: messages,
            latest: Instant::now(),
            failed: false,
        }))
    }

    pub fn record<'a>(&self, bodies: impl IntoIterator<Item = &'a str>) -> Result<()> {
        let (progress, now) = (&mut *self.0.lock(), Instant::now());
        for body in bodies {
            let serial =
                body.get(..SERIAL_DIGITS).filter(|_| body.len() == 100).and_then(|n| n.parse::<usize>().ok());
            let seen = serial.and_then(|serial| progress.seen.get_mut(serial));
            let seen = seen.with_context(|| format!("the message {body:?} was never sent"))?;
            ensure!(!std::mem::replace(seen, true), "the message {body:?} was delivered twice");
            (progress.left, progress.latest) = (progress.left - 1, now);
        }
        Ok(())
    }

    /// Whether a consumer should go on. It is an error if messages are left and none comes.
    pub fn are_due(&self) -> Result<bool> {
        let progress = self.0.lock();
        ensure!(
            progress.left == 0 || progress.latest.elapsed() < PATIENCE,
            "{} messages never came",
            progress.left
        );
        Ok(progress.left > 0 && !progress.failed)
    }

    /// Runs `consumer` on several threads, and says when the last message was recorded.
    pub fn consume(&self, threads: usize, consumer: impl Fn() -> Result<()> + Sync) -> Result<Instant> {
        let consumer = || consumer().inspect_err(|_| self.0.lock().failed = true);
        thread::scope(|scope| {
            let threads: Vec<_> = (0..threads).map(|_| scope.spawn(consumer)).collect();
            threads
                .into_iter()
                .try_for_each(|thread| thread.join().map_err(|_| anyhow!("a consumer panicked"))?)
        })?;
        Ok(self.0.lock().latest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_must_come_exactly_once() {
        let (deliveries, bodies) = (Deliveries::expect(2), [0, 1, 2].map(message_body));
        deliveries.record([&*bodies[1]]).unwrap();
        assert!(deliveries.are_due().unwrap());
        assert!(deliveries.record([&*bodies[1]]).unwrap_err().to_string().ends_with("delivered twice"));
        assert!(deliveries.record([&*bodies[2]]).unwrap_err().to_string().ends_with("never sent"));
        deliveries.record([&*bodies[0]]).unwrap();
        assert!(!deliveries.are_due().unwrap());
    }
}
