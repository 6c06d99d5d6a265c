//! The application's side of a webhook.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::atomic::{AtomicU16, Ordering};
use std::sync::{Arc, mpsc};

use hotlist_testkit::PATIENCE;
use rustls::{ServerConfig, ServerConnection, StreamOwned};

pub struct Receiver {
    pub port: u16,
    status: Arc<AtomicU16>,
    posts: mpsc::Receiver<Post>,
}

pub struct Post {
    pub headers: HashMap<String, String>,
    pub body: String,
}

impl Receiver {
    pub fn start(tls: Option<Arc<ServerConfig>>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let ((sender, posts), status) = (mpsc::channel(), Arc::new(AtomicU16::new(200)));
        let receiver = Self { port: listener.local_addr().unwrap().port(), status: status.clone(), posts };
        std::thread::spawn(move || {
            for stream in listener.incoming().flatten() {
                let status = status.load(Ordering::SeqCst);
                let post = match tls.clone() {
                    Some(tls) => {
                        answer(StreamOwned::new(ServerConnection::new(tls).unwrap(), stream), status)
                    }
                    None => answer(stream, status),
                };
                post.map(|post| sender.send(post)).ok();
            }
        });
        receiver
    }

    pub fn answer_with(&self, status: u16) {
        self.status.store(status, Ordering::SeqCst);
    }

    pub fn next(&self) -> Post {
        self.posts.recv_timeout(PATIENCE).expect("a post comes")
    }
}

fn answer(stream: impl Read + Write, status: u16) -> io::Result<Post> {
    let (mut stream, mut headers) = (BufReader::new(stream), HashMap::new());
    for line in stream.by_ref().lines().skip(1) {
        let Some((name, value)) = line?.split_once(": ").map(|(a, b)| (a.to_owned(), b.to_owned())) else {
            break;
        };
        headers.insert(name, value);
    }
    let length = headers.get("content-length").ok_or(io::ErrorKind::UnexpectedEof)?.parse().unwrap();
    let body = io::read_to_string(stream.by_ref().take(length))?;
    write!(
        stream.get_mut(),
        "HTTP/1.1 {status} Said\r\nlocation: /\r\ncontent-length: 0\r\nconnection: close\r\n\r\n"
    )?;
    stream.get_mut().flush().map(|()| Post { headers, body })
}
