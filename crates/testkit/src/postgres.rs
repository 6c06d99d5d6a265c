//! PostgreSQL, its standbys, and PgBouncer.

use std::process::Command;

use crate::{Home, Port, Server, program, run, wait_until};

/// A PostgreSQL server with its default settings, which trusts the user `postgres`.
pub struct Postgres(Server);

impl Postgres {
    pub fn start() -> Self {
        let home = Home::create();
        run(home
            .command("initdb")
            .args(["-D", "data", "-U", "postgres", "-A", "trust", "-E", "UTF8"])
            .args(["--no-locale", "--no-sync"]));
        Self::serve(home)
    }

    fn serve(home: Home) -> Self {
        let port = Port::reserve();
        let mut command = home.command("postgres");
        command.args(["-D", "data", "-h", "127.0.0.1", "-k", "", "-p", &port.number().to_string()]);
        let mut postgres = Self(Server::spawn(home, port, command, "QUIT"));
        let mut probe = Command::new(program("pg_isready"));
        probe.args(["-d", &postgres.url()]);
        postgres.0.wait_for(probe);
        postgres
    }

    pub fn port(&self) -> u16 {
        self.0.port()
    }

    pub fn url(&self) -> String {
        Self::url_at(&[self.port()])
    }

    /// The URL of a database that is reached through one of these ports, such as a proxy's.
    pub fn url_at(ports: &[u16]) -> String {
        let hosts: Vec<_> = ports.iter().map(|port| format!("127.0.0.1:{port}")).collect();
        format!("postgres://postgres@{}/postgres", hosts.join(","))
    }

    /// The command-line client, which ends at the first error.
    pub fn client(&self) -> Command {
        let mut command = Command::new(program("psql"));
        command.args(["-XqAt", "-v", "ON_ERROR_STOP=1", "-d", &self.url()]);
        command
    }

    /// Runs SQL, and returns its rows as lines with `|` between the columns.
    #[track_caller]
    pub fn sql(&self, sql: &str) -> String {
        run(self.client().args(["-c", sql]))
    }

    /// Stops it as a crash would, with no checkpoint and no farewell.
    pub fn stop(&mut self) {
        self.0.stop();
    }

    pub fn restart(&mut self) {
        self.0.restart();
    }

    /// Starts a copy that follows this server. Commits do not wait for it.
    pub fn standby(&self) -> Self {
        let home = Home::create();
        run(home.command("pg_basebackup").args([
            "-D",
            "data",
            "-R",
            "-c",
            "fast",
            "--no-sync",
            "-d",
            &self.url(),
        ]));
        Self::serve(home)
    }

    /// Starts a standby that every commit here waits for.
    pub fn synchronous_standby(&self) -> Self {
        let standby = self.standby();
        self.sql("ALTER SYSTEM SET synchronous_standby_names = '*'");
        self.sql("SELECT pg_reload_conf()");
        wait_until("the standby to be synchronous", || {
            self.sql("SELECT sync_state FROM pg_stat_replication") == "sync"
        });
        standby
    }

    /// Makes this standby a primary.
    pub fn promote(&self) {
        assert_eq!(self.sql("SELECT pg_promote()"), "t", "{}", self.0.log());
    }
}

/// PgBouncer in transaction mode. It takes its server connections in turn, so that whatever a
/// client leaves on one is soon missed.
pub struct PgBouncer(Server);

impl PgBouncer {
    pub fn start(postgres: &Postgres) -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        let settings = format!(
            "[databases]\n* = host=127.0.0.1 port={} user=postgres\n\
            [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {}\nunix_socket_dir =\nauth_type = any\n\
            pool_mode = transaction\nserver_round_robin = 1\nmin_pool_size = 3\nserver_login_retry = 1\n",
            postgres.port(),
            port.number(),
        );
        let mut command = home.command("pgbouncer");
        command.arg(home.write("pgbouncer.ini", &settings));
        Self(Server::spawn(home, port, command, "KILL"))
    }

    pub fn url(&self) -> String {
        Postgres::url_at(&[self.0.port()])
    }
}
