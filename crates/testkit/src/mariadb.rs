//! MariaDB, which stands for MySQL.

use std::process::Command;

use crate::{Home, Port, Server, program, run};

/// Shared by the program that makes the data directory. Small files make a start quick.
const SETTINGS: [&str; 5] = [
    "--no-defaults",
    "--innodb-log-file-size=32M",
    "--innodb-use-native-aio=0",
    "--skip-name-resolve",
    "--character-set-server=utf8mb4",
];

/// A server with an empty database `app`, which lets `root` in with no password.
pub struct MariaDb(Server);

impl MariaDb {
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    pub fn start_with(arguments: &[&str]) -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        // Servers that share a directory for temporary tables remove each other's.
        let places = ["datadir", "tmpdir"].map(|place| format!("--{place}={}", home.path().display()));
        run(home
            .command("mariadb-install-db")
            .args(SETTINGS)
            .args(&places)
            .args(["--skip-test-db", "--auth-root-authentication-method=normal"]));
        let setup = home.write("setup.sql", "CREATE DATABASE IF NOT EXISTS app;\n");
        let mut command = home.command("mariadbd");
        command.args(SETTINGS).args(&places).args(arguments);
        command.args(["--bind-address=127.0.0.1", "--socket=socket", &format!("--port={}", port.number())]);
        command.arg("--init-file").arg(setup);
        let mut mariadb = Self(Server::spawn(home, port, command, "KILL"));
        let mut probe = mariadb.client();
        probe.args(["-e", "DO 1"]);
        mariadb.0.wait_for(probe);
        mariadb
    }

    fn client(&self) -> Command {
        let mut command = Command::new(program("mariadb"));
        command.args(["--no-defaults", "-h", "127.0.0.1", "-u", "root", "-P", &self.port().to_string()]);
        command.args(["--default-character-set=utf8mb4", "--batch", "--raw", "--skip-column-names", "app"]);
        command
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port())
    }

    /// The URL of the database when it is reached through another port, such as a proxy's.
    pub fn url_at(port: u16) -> String {
        format!("mysql://root@127.0.0.1:{port}/app")
    }

    /// Runs SQL, and returns its rows as lines with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        run(self.client().args(["-e", sql])).replace('\t', "|")
    }

    /// `kill -9`.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    pub fn restart(&mut self) {
        self.0.restart();
    }
}
