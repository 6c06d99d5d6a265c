//! Every driver, over TLS, with a private certificate authority.

use std::sync::Arc;

use hotlist_testkit::{Flavor, Home, Hotlist, MySql, Port, Postgres, RabbitMq, Redis};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};

use super::amqp::Queue;
use super::receiver::Receiver;
use super::{VIEW, attempt, failure, run, views_reach};
use crate::BINARY;

/// Makes an authority, and a certificate that it has signed for this machine. Gives their files.
fn certificates(home: &Home, name: &str) -> [String; 3] {
    let files =
        ["ca", "certificate", "key"].map(|file| format!("{}/{name}-{file}.pem", home.path().display()));
    let [authority, certificate, key] = &files;
    let new = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let server = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    let openssl =
        |more: String| hotlist_testkit::run(home.command("openssl").args(format!("{new} {more}").split(' ')));
    openssl(format!("-subj /CN={name} -keyout ca-key.pem -out {authority}"));
    openssl(format!(
        "-subj /CN=server {server} -CA {authority} -CAkey ca-key.pem -keyout {key} -out {certificate}"
    ));
    files
}

#[test]
fn connectors_speak_tls_and_check_the_certificate() {
    let (home, ports) = (Home::create(), [Port::reserve(), Port::reserve()]);
    let ([authority, certificate, key], [stranger, ..]) =
        (certificates(&home, "ours"), certificates(&home, "theirs"));
    let [redis_port, amqp_port] = ports.each_ref().map(|port| port.number().to_string());
    let redis_tls = format!(
        "--tls-port {redis_port} --tls-cert-file {certificate} --tls-key-file {key} --tls-auth-clients no"
    );
    let redis = Redis::start_with(&redis_tls.split(' ').collect::<Vec<_>>());
    let mysql = MySql::start_with(
        Flavor::MySql9,
        &[&format!("--ssl-cert={certificate}"), &format!("--ssl-key={key}")],
    );
    let mut postgres = Postgres::start();
    for (setting, value) in [("ssl_cert_file", &*certificate), ("ssl_key_file", &key), ("ssl", "on")] {
        postgres.sql(&format!("ALTER SYSTEM SET {setting} = '{value}'"));
    }
    postgres.restart();
    let broker = RabbitMq::start_with(&format!(
        "listeners.ssl.1 = 127.0.0.1:{amqp_port}\nssl_options.certfile = {certificate}\nssl_options.keyfile = {key}\n\
         ssl_options.cacertfile = {authority}\nssl_options.verify = verify_none"
    ));
    let (chain, key) = (
        vec![CertificateDer::from_pem_file(&certificate).unwrap()],
        PrivateKeyDer::from_pem_file(&key).unwrap(),
    );
    #[expect(deprecated, reason = "ring is the only provider that is built")]
    let https = ServerConfig::builder().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let receiver = Receiver::start(Some(Arc::new(https)));

    let config = format!(
        "sources.list = {{ type = 'redis-list', url = 'rediss://127.0.0.1:{redis_port}', key = 'in' }}
         sources.queue = {{ type = 'rabbitmq', url = 'amqps://127.0.0.1:{amqp_port}', queue = 'in' }}
         sources.mysql = {{ type = 'sql', url = '{}?ssl-mode=verify_identity', query = 'SELECT 1 AS id', every = '1h' }}
         sources.postgres = {{ type = 'sql', url = '{}?sslmode=verify-full', query = 'SELECT 2 AS id', every = '1h' }}
         sinks.hook = {{ type = 'webhook', url = 'https://127.0.0.1:{}', board = 'new', secret = 'c2VjcmV0', every = '1h' }}",
        mysql.url(),
        postgres.url(),
        receiver.port
    );
    redis.command(&["RPUSH", "in", VIEW]);
    Queue::declare(broker.url(), "in").publish([(None, VIEW)]);
    let trusting =
        |authority: &str| Hotlist::builder(BINARY).config(&config).env("SSL_CERT_FILE", authority).start();

    let server = trusting(&stranger);
    server.post("/v1/items", serde_json::json!({"id": 1})).ok();
    attempt(&server, "hook");
    for name in ["list", "queue", "mysql", "postgres", "hook"] {
        let error = failure(&server, name);
        assert!(error.contains("certificate"), "{name}: {error}");
    }

    let server = trusting(&authority);
    for name in ["mysql", "postgres", "hook"] {
        run(&server, name);
    }
    assert_eq!(views_reach(&server, 2), 2);
    assert!(receiver.next().body.contains("board.changed"));
}
