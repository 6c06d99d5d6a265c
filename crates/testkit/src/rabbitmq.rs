//! RabbitMQ 4.

use std::process::Command;
use std::sync::Arc;

use crate::shared::Shared;
use crate::{Home, Port, Server, run};

/// Where `scripts/install-test-servers` puts it, with its Erlang.
const PREFIX: &str = "/opt/hotlist-rabbitmq";
/// Erlang's schedulers spin while they wait, unless told not to.
const ERLANG: &str = "+sbwt none +sbwtdcpu none +sbwtdio none -start_epmd false \
                      -kernel inet_dist_use_interface {127,0,0,1}";

/// A broker that lets `guest` in, with the password `guest`.
pub struct RabbitMq {
    server: Server,
    /// Erlang's name server. Left to itself, Erlang starts one that outlives the tests.
    names: Server,
    _peers: Port,
}

impl RabbitMq {
    /// A server that other tests may be using too, so each keeps to names of its own.
    pub fn shared() -> Arc<Self> {
        static SHARED: Shared<RabbitMq> = Shared::new();
        SHARED.get(Self::start)
    }

    pub fn start() -> Self {
        Self::start_with("")
    }

    /// Starts it with more lines in `rabbitmq.conf`.
    pub fn start_with(settings: &str) -> Self {
        let (home, port) = (Home::create(), Port::reserve());
        let mut command = home.command(&format!("{PREFIX}/bin/epmd"));
        command.args(["-address", "127.0.0.1", "-port", &port.number().to_string()]);
        let names = Server::spawn(home, port, command, "KILL");

        let (home, port, peers) = (Home::create(), Port::reserve(), Port::reserve());
        let settings = format!("listeners.tcp.1 = 127.0.0.1:{}\n{settings}\n", port.number());
        let mut command = script(&home, "rabbitmq-server", &names);
        command
            .env("RABBITMQ_CONFIG_FILE", home.write("rabbitmq.conf", &settings))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", home.write("plugins", "[].\n"))
            .env("RABBITMQ_MNESIA_BASE", home.path().join("data"))
            .env("RABBITMQ_LOG_BASE", home.path())
            .env("RABBITMQ_LOGS", "-")
            .env("RABBITMQ_DIST_PORT", peers.number().to_string())
            // How often it looks for a consumer that has timed out. The default is a minute.
            .env("RABBITMQ_SERVER_START_ARGS", "-rabbit channel_tick_interval 1000")
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", ERLANG)
            // Makes the script become the broker, so that a signal reaches it.
            .env("RUNNING_UNDER_SYSTEMD", "true");
        Self { server: Server::spawn(home, port, command, "KILL"), names, _peers: peers }
    }

    /// Runs `rabbitmqctl`, and returns what it printed.
    #[track_caller]
    pub fn control(&self, arguments: &[&str]) -> String {
        let mut command = script(self.server.home(), "rabbitmqctl", &self.names);
        run(command.env("RABBITMQ_CTL_ERL_ARGS", ERLANG).arg("--silent").args(arguments))
    }

    pub fn port(&self) -> u16 {
        self.server.port()
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port())
    }

    /// The URL of the broker when it is reached through another port, such as a proxy's.
    pub fn url_at(port: u16) -> String {
        format!("amqp://guest:guest@127.0.0.1:{port}/%2f")
    }

    /// `kill -9`.
    pub fn stop(&mut self) {
        self.server.stop();
    }

    /// Stops it if it is running, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.server.restart();
    }
}

/// One of RabbitMQ's own scripts. Those in `bin` are wrappers that change to a shared directory.
fn script(home: &Home, name: &str, names: &Server) -> Command {
    let mut command = home.command(&format!("{PREFIX}/lib/rabbitmq/sbin/{name}"));
    command
        .env("PATH", format!("{PREFIX}/bin:/usr/bin:/bin"))
        .env("LANG", "C.UTF-8")
        .env("RABBITMQ_CONF_ENV_FILE", home.path().join("absent.conf"))
        .env("RABBITMQ_NODENAME", "rabbit@localhost")
        .env("ERL_EPMD_PORT", names.port().to_string());
    command
}
