//! Redis's protocol, for commands whose replies have a known number of lines.

use anyhow::{Result, bail};

/// Adds a command to a pipeline.
pub fn push(pipeline: &mut Vec<u8>, words: &[&str]) {
    let mut header = |mark: u8, count: usize, word: &[&str]| {
        pipeline.push(mark);
        for line in [itoa::Buffer::new().format(count)].iter().chain(word) {
            pipeline.extend_from_slice(line.as_bytes());
            pipeline.extend_from_slice(b"\r\n");
        }
    };
    header(b'*', words.len(), &[]);
    words.iter().for_each(|word| header(b'$', word.len(), &[word]));
}

pub fn command(words: &[&str]) -> Vec<u8> {
    let mut command = Vec::new();
    push(&mut command, words);
    command
}

/// Says whether a reply has reached `count` lines. An error among them fails it.
pub fn lines(count: usize) -> impl Fn(&[u8]) -> Result<bool> {
    move |reply| {
        if reply.starts_with(b"-") || memchr::memmem::find(reply, b"\n-").is_some() {
            let text = String::from_utf8_lossy(reply);
            bail!("Redis said {}", text.lines().find(|line| line.starts_with('-')).unwrap_or_default());
        }
        Ok(memchr::memchr_iter(b'\n', reply).count() >= count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_inside_a_pipeline_fails_it() {
        assert_eq!(command(&["GET", "热"]), "*2\r\n$3\r\nGET\r\n$3\r\n热\r\n".as_bytes());
        assert!(!lines(2)(b":1\r\n:1\r").unwrap());
        assert_eq!(lines(3)(b":1\r\n-OOM full\r\n:1\r\n").unwrap_err().to_string(), "Redis said -OOM full");
    }
}
