//! MySQL, in its current version and in 5.7, and MariaDB.

use std::process::Command;
use std::sync::Arc;

use crate::shared::Shared;
use crate::{Home, Port, Server, program, run};

/// Shared by the program that makes the data directory.
const SETTINGS: [&str; 4] =
    ["--no-defaults", "--innodb-use-native-aio=0", "--skip-name-resolve", "--character-set-server=utf8mb4"];

/// A server that speaks MySQL's protocol.
#[derive(Clone, Copy, PartialEq)]
pub enum Flavor {
    MySql9,
    MySql57,
    MariaDb,
}

impl Flavor {
    /// The server and its client, where `scripts/install-test-servers` puts them.
    fn programs(self) -> [&'static str; 2] {
        match self {
            Self::MySql9 => ["/opt/hotlist-mysql/bin/mysqld", "/opt/hotlist-mysql/bin/mysql"],
            Self::MySql57 => ["/opt/hotlist-mysql-5.7/bin/mysqld", "/opt/hotlist-mysql-5.7/bin/mysql"],
            Self::MariaDb => ["mariadbd", "mariadb"],
        }
    }

    /// Small files make a start quick. MySQL's second protocol would listen on a fixed port.
    fn settings(self) -> &'static [&'static str] {
        match self {
            Self::MySql9 => &["--innodb-redo-log-capacity=32M", "--performance-schema=0", "--loose-mysqlx=0"],
            Self::MySql57 => &["--innodb-log-file-size=16M", "--performance-schema=0"],
            Self::MariaDb => &["--innodb-log-file-size=32M"],
        }
    }
}

/// A server with an empty database `app`, which lets `root` in with no password.
pub struct MySql {
    server: Server,
    flavor: Flavor,
}

impl MySql {
    /// A server that other tests may be using too, so each keeps to names of its own.
    pub fn shared() -> Arc<Self> {
        static SHARED: Shared<MySql> = Shared::new();
        SHARED.get(Self::start)
    }

    pub fn start() -> Self {
        Self::start_with(Flavor::MySql9, &[])
    }

    pub fn start_with(flavor: Flavor, arguments: &[&str]) -> Self {
        let (home, port, [server, _]) = (Home::create(), Port::reserve(), flavor.programs());
        let command = |program| {
            let (mut command, here) = (home.command(program), home.path().display());
            // Servers that share a directory for temporary tables remove each other's.
            let places = [format!("--datadir={here}/data"), format!("--tmpdir={here}")];
            command.args(SETTINGS).args(flavor.settings()).args(places);
            command
        };
        let mut setup = String::from("CREATE DATABASE IF NOT EXISTS app;\n");
        if flavor == Flavor::MariaDb {
            run(command("mariadb-install-db")
                .args(["--skip-test-db", "--auth-root-authentication-method=normal"]));
        } else {
            run(command(server).arg("--initialize-insecure"));
            setup += "CREATE USER IF NOT EXISTS root@'127.0.0.1';\n\
                      GRANT ALL ON *.* TO root@'127.0.0.1' WITH GRANT OPTION;\n";
        }
        let mut command = command(server);
        command.args(arguments).arg("--init-file").arg(home.write("setup.sql", &setup));
        command.args(["--bind-address=127.0.0.1", "--socket=socket", &format!("--port={}", port.number())]);
        let mut mysql = Self { server: Server::spawn(home, port, command, "KILL"), flavor };
        let mut probe = mysql.client();
        probe.args(["-e", "DO 1"]);
        mysql.server.wait_for(probe);
        mysql
    }

    /// The command-line client, which prints each row as soon as it has it.
    pub fn client(&self) -> Command {
        let mut command = Command::new(program(self.flavor.programs()[1]));
        command.args(["--no-defaults", "-h", "127.0.0.1", "-u", "root", "-P", &self.port().to_string()]);
        command.args(["--default-character-set=utf8mb4", "--batch", "--raw", "--skip-column-names"]);
        command.args(["--unbuffered", "app"]);
        command
    }

    pub fn port(&self) -> u16 {
        self.server.port()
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
        self.server.stop();
    }

    pub fn restart(&mut self) {
        self.server.restart();
    }
}
