//! What every server needs: a port, a directory, and a process that can be started again.

use std::fs::{self, File};
use std::net::{TcpListener, TcpStream, UdpSocket};
use std::os::unix::fs::{MetadataExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

use crate::process::Process;
use crate::{program, wait_for, wait_until};

const NOBODY: u32 = 65534;

/// A loopback port that stays ours while its server is down. It lies below those that the system
/// hands out by itself, and other tests keep off it because we hold its UDP twin.
pub struct Port(UdpSocket);

impl Port {
    pub fn reserve() -> Self {
        wait_for("a free port", || {
            let address = ("127.0.0.1", fastrand::u16(12_000..32_000));
            let twin = UdpSocket::bind(address).ok()?;
            TcpListener::bind(address).ok().map(|_| Self(twin))
        })
    }

    pub fn number(&self) -> u16 {
        self.0.local_addr().unwrap().port()
    }
}

/// A server's temporary directory. Databases refuse to run as root, so under root it belongs to
/// `nobody`, who then runs the commands.
pub struct Home {
    directory: TempDir,
    as_nobody: bool,
}

impl Home {
    pub fn create() -> Self {
        let directory = TempDir::with_prefix("hotlist-").unwrap();
        let as_nobody = directory.path().metadata().unwrap().uid() == 0;
        if as_nobody {
            chown(&directory, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        Self { directory, as_nobody }
    }

    pub fn path(&self) -> &Path {
        self.directory.path()
    }

    pub fn write(&self, name: &str, text: &str) -> PathBuf {
        let path = self.path().join(name);
        fs::write(&path, text).unwrap();
        path
    }

    /// A command that runs in this directory, as its owner.
    pub fn command(&self, name: &str) -> Command {
        let mut command = Command::new(program(name));
        command.current_dir(self.path()).env("HOME", self.path()).stdin(Stdio::null());
        if self.as_nobody {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

/// A server that can be stopped and started again, on the same port and data.
pub struct Server {
    command: Command,
    stop_signal: &'static str,
    /// Succeeds once the server is ready, where taking connections does not show that.
    probe: Option<Command>,
    process: Option<Process>,
    port: Port,
    home: Home,
}

impl Server {
    /// Runs `command`, which must stay in the foreground, until it takes connections on `port`.
    /// The signal, such as `TERM`, must end the server together with its children.
    pub fn spawn(home: Home, port: Port, mut command: Command, stop_signal: &'static str) -> Self {
        let log = File::options().create(true).append(true).open(home.path().join("output.log")).unwrap();
        command.stdout(log.try_clone().unwrap()).stderr(log);
        let mut server = Self { command, stop_signal, probe: None, process: None, port, home };
        server.start();
        server
    }

    pub fn port(&self) -> u16 {
        self.port.number()
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.home.path().join("output.log")).unwrap()).into_owned()
    }

    fn start(&mut self) {
        assert!(self.process.is_none(), "{:?} is running already", self.command);
        self.process = Some(Process(self.command.spawn().unwrap()));
        let port = self.port();
        self.wait_until(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
        if let Some(probe) = self.probe.take() {
            self.wait_for(probe);
        }
    }

    /// Runs `probe` until it succeeds, now and after every later start.
    pub fn wait_for(&mut self, mut probe: Command) {
        self.wait_until(|| probe.output().unwrap().status.success());
        self.probe = Some(probe);
    }

    /// Stops it if it is running, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.stop();
        self.start();
    }

    /// Polls until `ready` holds, and fails at once if the server ends instead.
    pub fn wait_until(&mut self, mut ready: impl FnMut() -> bool) {
        wait_until(&format!("{:?} to be ready", self.command.get_program()), || {
            if let Some(status) = self.process.as_mut().and_then(Process::status) {
                panic!("{:?} ended with {status}:\n{}", self.command, self.log());
            }
            ready()
        });
    }

    pub fn stop(&mut self) {
        if let Some(process) = self.process.take() {
            process.end(self.stop_signal);
        }
    }

    /// Sends a signal by its name: `STOP` freezes the server, and `CONT` lets it go on.
    pub fn signal(&mut self, name: &str) {
        self.process.as_mut().expect("the server is running").signal(name);
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stop();
    }
}
