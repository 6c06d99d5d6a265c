//! OpenSearch, which stands for Elasticsearch.

use std::ops::Deref;
use std::os::unix::fs::symlink;

use crate::{Client, Home, Port, Reply, Server, run};

/// Where `scripts/install-test-servers` puts it, with its Java.
const PREFIX: &str = "/opt/hotlist-opensearch";
/// A small heap and the quick compiler: a test is over before the other would pay.
const JAVA: &str = "-Xms256m -Xmx256m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:-UsePerfData";
const LOGGING: &str = "appender.out.type = Console\nappender.out.name = out\n\
                       rootLogger.level = info\nrootLogger.appenderRef.out.ref = out\n";

/// A single node with no password, and through `Deref` a [`Client`] of it.
pub struct OpenSearch {
    server: Server,
    client: Client,
    _peers: Port,
}

impl OpenSearch {
    pub fn start() -> Self {
        let (home, port, peers) = (Home::create(), Port::reserve(), Port::reserve());
        let (installed, here) = (format!("{PREFIX}/libexec/opensearch"), home.path().display());
        // A home of its own, with only the module that speaks HTTP, starts in half the time.
        run(home.command("mkdir").args(["config", "modules", "plugins", "tmp"]));
        run(home.command("cp").args(["-R", &format!("{installed}/modules/transport-netty4"), "modules"]));
        for shared in ["bin", "lib"] {
            symlink(format!("{installed}/{shared}"), home.path().join(shared)).unwrap();
        }
        home.write("config/log4j2.properties", LOGGING);
        let settings = format!(
            "discovery.type: single-node\nnetwork.host: 127.0.0.1\nhttp.port: {}\ntransport.port: {}\n\
             cluster.routing.allocation.disk.threshold_enabled: false\n",
            port.number(),
            peers.number()
        );
        home.write("config/opensearch.yml", &settings);

        // Its own script would start three more virtual machines to work out these arguments.
        let mut command = home.command(&format!("{PREFIX}/bin/java"));
        command.args(JAVA.split(' ')).args([
            &format!("-javaagent:{installed}/agent/opensearch-agent.jar"),
            &format!("-Djava.io.tmpdir={here}/tmp"),
            &format!("-Dopensearch.path.home={here}"),
            &format!("-Dopensearch.path.conf={here}/config"),
            "-Dopensearch.distribution.type=tar",
            "-Dlog4j2.disable.jmx=true",
            "-cp",
            &format!("{installed}/lib/*"),
            "org.opensearch.bootstrap.OpenSearch",
        ]);
        let client = Client::new(format!("http://127.0.0.1:{}", port.number()));
        let mut search = Self { server: Server::spawn(home, port, command, "KILL"), client, _peers: peers };
        search.wait_until_ready();
        search
    }

    fn wait_until_ready(&mut self) {
        let health = || self.client.request("GET", "/_cluster/health?wait_for_status=yellow&timeout=1s");
        self.server.wait_until(|| Reply::of(health()).is_ok_and(|reply| reply.status == 200));
    }

    pub fn port(&self) -> u16 {
        self.server.port()
    }

    /// `kill -9`.
    pub fn stop(&mut self) {
        self.server.stop();
    }

    /// Stops it if it is running, and starts it on the same port and data.
    pub fn restart(&mut self) {
        self.server.restart();
        self.wait_until_ready();
    }
}

impl Deref for OpenSearch {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}
