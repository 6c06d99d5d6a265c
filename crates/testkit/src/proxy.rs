//! A TCP proxy that breaks on request.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Weak};
use std::thread;

/// Passes connections on to a loopback port.
pub struct Proxy {
    port: u16,
    shared: Arc<Shared>,
}

#[derive(Default)]
struct Shared {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    links: Vec<Weak<Link>>,
    stalled: bool,
    refusing: bool,
    dropped: bool,
    trap: Option<Trap>,
    garbled: Option<&'static str>,
}

/// Cuts the first connection whose client sends `text`.
struct Trap {
    text: &'static str,
    delivered: bool,
    /// Whether it cuts the other connections too, and refuses new ones.
    lasting: bool,
}

struct Link {
    client: TcpStream,
    server: TcpStream,
    /// The next thing that the server says ends the link, unheard.
    doomed: AtomicBool,
}

impl Proxy {
    pub fn start(target: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), shared: Arc::default() };
        let shared = proxy.shared.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten().take_while(|_| !shared.state().dropped) {
                shared.link(client, target).ok();
            }
        });
        proxy
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// Closes every open connection. New ones work.
    pub fn cut(&self) {
        self.shared.state().links.drain(..).filter_map(|link| link.upgrade()).for_each(|link| link.cut());
    }

    /// Closes every connection, and each new one until [`Self::resume`].
    pub fn refuse(&self) {
        self.shared.state().refusing = true;
        self.cut();
    }

    /// Holds back all bytes until [`Self::resume`], as a dead network does.
    pub fn stall(&self) {
        self.shared.state().stalled = true;
    }

    pub fn resume(&self) {
        let mut state = self.shared.state();
        (state.stalled, state.refusing) = (false, false);
        self.shared.changed.notify_all();
    }

    /// Cuts the next connection whose client sends `text`, before the server gets it.
    pub fn cut_before(&self, text: &'static str) {
        self.shared.state().trap = Some(Trap { text, delivered: false, lasting: false });
    }

    /// Lets the server act on the next `text` that a client sends, and cuts off its answer.
    pub fn cut_after(&self, text: &'static str) {
        self.shared.state().trap = Some(Trap { text, delivered: true, lasting: false });
    }

    /// The same, and then [refuses](Self::refuse) connections, so the client cannot ask what happened.
    pub fn refuse_after(&self, text: &'static str) {
        self.shared.state().trap = Some(Trap { text, delivered: true, lasting: true });
    }

    /// Wherever a client sends `text`, turns its first byte into one that is not valid in UTF-8.
    pub fn garble(&self, text: &'static str) {
        self.shared.state().garbled = Some(text);
    }

    /// Whether a cut is still waiting for its text.
    pub fn is_armed(&self) -> bool {
        self.shared.state().trap.is_some()
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.shared.state().dropped = true;
        self.cut();
        self.resume();
        // Wakes the listener, so that it ends.
        TcpStream::connect(("127.0.0.1", self.port)).ok();
    }
}

impl Shared {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap()
    }

    fn link(self: &Arc<Self>, client: TcpStream, target: u16) -> io::Result<()> {
        let mut state = self.state();
        if state.refusing {
            return Ok(());
        }
        let server = TcpStream::connect(("127.0.0.1", target))?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let link = Arc::new(Link { client, server, doomed: AtomicBool::new(false) });
        state.links.push(Arc::downgrade(&link));
        for outward in [true, false] {
            let (shared, link) = (self.clone(), link.clone());
            thread::spawn(move || {
                shared.pump(&link, outward).ok();
                link.cut();
            });
        }
        Ok(())
    }

    fn pump(&self, link: &Link, outward: bool) -> io::Result<()> {
        let (mut from, mut to) =
            if outward { (&link.client, &link.server) } else { (&link.server, &link.client) };
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer)?;
            let bytes = &mut buffer[..length];
            let mut state = self.changed.wait_while(self.state(), |state| state.stalled).unwrap();
            let find = |text: &str| bytes.windows(text.len()).position(|at| outward && at == text.as_bytes());
            let trap = state.trap.take_if(|trap| find(trap.text).is_some());
            if let Some(at) = state.garbled.and_then(find) {
                bytes[at] = 0xff;
            }
            if trap.as_ref().is_some_and(|trap| trap.lasting) {
                state.refusing = true;
                let links = state.links.iter().filter_map(Weak::upgrade);
                links.filter(|other| !std::ptr::eq(&**other, link)).for_each(|other| other.cut());
            }
            drop(state);
            match trap {
                Some(Trap { delivered: true, .. }) => link.doomed.store(true, Ordering::SeqCst),
                Some(_) => return Ok(()),
                None if bytes.is_empty() || (!outward && link.doomed.load(Ordering::SeqCst)) => return Ok(()),
                None => {}
            }
            to.write_all(bytes)?;
        }
    }
}

impl Link {
    fn cut(&self) {
        self.client.shutdown(Shutdown::Both).ok();
        self.server.shutdown(Shutdown::Both).ok();
    }
}
