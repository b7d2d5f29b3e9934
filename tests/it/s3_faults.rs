//! S3 over a slow link, and through failures, against a mock of this test's own on loopback.

use std::collections::HashMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crate::support::*;

const MERGE: &str = "merge job/captures -f parquet -d s3://bucket";
const PACKAGE: &str = "s3://bucket/merged.rpdb";
/// Longer than the limit that the slow test gives to small requests.
const SLOW_TRANSFER: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, Default, PartialEq)]
enum Fault {
    #[default]
    None,
    /// Requests and answers of over 1 MiB are late.
    SlowLink,
    PartsFail,
    PartsStall,
    /// Requests for Parquet files fail.
    Outage,
    /// From the first part on, nothing is answered.
    FallsSilent,
}

#[derive(Default)]
struct Store {
    fault: Fault,
    objects: HashMap<String, Vec<u8>>,
    /// The numbered parts of each upload that is neither complete nor aborted.
    uploads: HashMap<String, Vec<(u32, Vec<u8>)>>,
    parts_received: usize,
}

struct Request {
    method: String,
    key: String,
    query: String,
    headers: HashMap<String, String>,
    body: Vec<u8>,
}

struct Response {
    status: u16,
    headers: String,
    body: Vec<u8>,
}

fn response(status: u16, body: impl Into<Vec<u8>>) -> Response {
    Response {
        status,
        headers: String::new(),
        body: body.into(),
    }
}

fn read_request(stream: &TcpStream) -> io::Result<Request> {
    let mut reader = BufReader::new(stream);
    let lines = (&mut reader).lines().map_while(Result::ok);
    let head: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
    let words: Vec<&str> = head
        .first()
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .split(' ')
        .collect();
    let (key, query) = words[1].split_once('?').unwrap_or((words[1], ""));
    let headers: HashMap<String, String> = head
        .iter()
        .filter_map(|line| line.split_once(": "))
        .map(|(name, value)| (name.to_lowercase(), value.to_owned()))
        .collect();
    let mut body = vec![
        0;
        headers
            .get("content-length")
            .map_or(0, |bytes| bytes.parse().unwrap())
    ];
    reader.read_exact(&mut body)?;
    Ok(Request {
        method: words[0].to_owned(),
        key: key.to_owned(),
        query: query.to_owned(),
        headers,
        body,
    })
}

impl Store {
    /// `None` leaves the request unanswered.
    fn answer(&mut self, request: Request) -> Option<Response> {
        let Request {
            method,
            key,
            query,
            headers,
            body,
        } = request;
        let part = query
            .split('&')
            .find_map(|pair| pair.strip_prefix("partNumber="));
        self.parts_received += usize::from(part.is_some());
        match self.fault {
            Fault::PartsFail if part.is_some() => return Some(response(500, "")),
            Fault::PartsStall if part.is_some() => return None,
            Fault::FallsSilent if self.parts_received > 0 => return None,
            Fault::Outage if key.ends_with(".parquet") => return Some(response(503, "")),
            _ => {}
        }
        Some(match (method.as_str(), part) {
            ("PUT", Some(number)) => {
                self.uploads
                    .get_mut(&key)?
                    .push((number.parse().unwrap(), body));
                response(200, "")
            }
            ("PUT", None) => {
                self.objects.insert(key, body);
                response(200, "")
            }
            ("POST", _) if query.starts_with("uploads") => {
                self.uploads.insert(key, Vec::new());
                response(200, "<Result><UploadId>1</UploadId></Result>")
            }
            ("POST", _) if query.starts_with("uploadId") => {
                let mut parts = self.uploads.remove(&key)?;
                parts.sort_by_key(|(number, _)| *number);
                let parts: Vec<Vec<u8>> = parts.into_iter().map(|(_, bytes)| bytes).collect();
                self.objects.insert(key, parts.concat());
                response(200, "<Result><ETag>1</ETag></Result>")
            }
            ("DELETE", _) if query.starts_with("uploadId") => {
                self.uploads.remove(&key);
                response(204, "")
            }
            ("GET", _) if query.contains("list-type") => response(200, "<Nothing></Nothing>"),
            _ => self.get(&key, headers.get("range")),
        })
    }

    fn get(&self, key: &str, range: Option<&String>) -> Response {
        let Some(object) = self.objects.get(key) else {
            return response(404, "");
        };
        let Some((first, last)) = range.and_then(|range| range["bytes=".len()..].split_once('-'))
        else {
            return response(200, &object[..]);
        };
        Response {
            headers: format!("Content-Range: bytes {first}-{last}/{}\r\n", object.len()),
            ..response(206, &object[first.parse().unwrap()..=last.parse().unwrap()])
        }
    }
}

fn serve(mut stream: TcpStream, store: &Mutex<Store>) -> io::Result<()> {
    let request = read_request(&stream)?;
    let is_head = request.method == "HEAD";
    let sent = request.body.len();
    let answer = store.lock().unwrap().answer(request);
    let Some(Response {
        status,
        headers,
        body,
    }) = answer
    else {
        // Until the client hangs up.
        return stream.read_to_end(&mut Vec::new()).map(drop);
    };
    let length = body.len();
    let body = if is_head { &[][..] } else { &body };
    let is_slow = store.lock().unwrap().fault == Fault::SlowLink;
    if is_slow && sent + body.len() > 1 << 20 {
        std::thread::sleep(SLOW_TRANSFER);
    }
    write!(
        stream,
        "HTTP/1.1 {status} Mock\r\nConnection: close\r\nETag: \"1\"\r\n{headers}\
         Last-Modified: Thu, 01 Jan 2026 00:00:00 GMT\r\nContent-Length: {length}\r\n\r\n"
    )?;
    stream.write_all(body)
}

/// A run whose package has one file of `mebibytes`, and a store for it.
fn setting(mebibytes: usize, fault: Fault) -> (Sandbox, Arc<Mutex<Store>>) {
    let mut sandbox = Sandbox::with_run(1, 1);
    let noise = format!(
        "CREATE TABLE noise@ (bytes BLOB); INSERT INTO noise@ VALUES (randomblob({mebibytes} << 20))"
    );
    sandbox.edit(RANK_0, &noise);
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let endpoint = format!("http://{}", listener.local_addr().unwrap());
    let variables = [
        ("AWS_ENDPOINT_URL", endpoint.as_str()),
        ("AWS_ACCESS_KEY_ID", "tester"),
        ("AWS_SECRET_ACCESS_KEY", "a-made-up-secret-key"),
        ("AWS_MAX_ATTEMPTS", "1"),
    ];
    sandbox.variables = variables
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .into();
    let store = Arc::new(Mutex::new(Store {
        fault,
        ..Store::default()
    }));
    let shared = Arc::clone(&store);
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let store = Arc::clone(&shared);
            std::thread::spawn(move || serve(stream, &store));
        }
    });
    (sandbox, store)
}

fn limit_small_requests(sandbox: &mut Sandbox) {
    sandbox
        .variables
        .push(("AWS_TIMEOUT".to_owned(), "3s".to_owned()));
}

#[test]
fn an_upload_that_fails_or_is_cancelled_leaves_no_parts() {
    let (sandbox, store) = setting(17, Fault::PartsFail);
    sandbox.fails(MERGE, "s3://bucket/merged.rpdb/noise");
    assert!(store.lock().unwrap().parts_received > 0);
    assert!(store.lock().unwrap().uploads.is_empty());

    let (sandbox, store) = setting(17, Fault::PartsStall);
    let merge = sandbox.start(MERGE);
    wait_until("both parts", || store.lock().unwrap().parts_received == 2);
    merge.signal(libc::SIGINT);
    merge.finish("").exits(130);
    wait_until("the abort", || store.lock().unwrap().uploads.is_empty());
}

#[test]
fn large_transfers_outlast_the_time_limit_of_a_request() {
    let (mut sandbox, _store) = setting(17, Fault::SlowLink);
    limit_small_requests(&mut sandbox);
    sandbox.ok(MERGE);
    assert_eq!(
        sandbox.number(PACKAGE, "SELECT length(bytes) FROM noise"),
        17 << 20
    );
}

#[test]
fn a_store_that_falls_silent_ends_a_large_transfer() {
    let (mut sandbox, _store) = setting(17, Fault::FallsSilent);
    limit_small_requests(&mut sandbox);
    sandbox.fails(MERGE, "parts may remain");
}

#[test]
fn an_outage_is_neither_remembered_nor_taken_for_a_bad_input() {
    let (sandbox, store) = setting(1, Fault::None);
    sandbox.ok(MERGE);
    let mut shell = sandbox.start(&format!("shell -q {PACKAGE}"));
    let mut ask = |sql: &str| {
        let script = format!(".mode csv\n{sql};\nSELECT 'end' AS end_of_answer;\n");
        shell
            .0
            .stdin
            .as_mut()
            .unwrap()
            .write_all(script.as_bytes())
            .unwrap();
        let lines = std::iter::repeat_with(|| shell.line()).take(20);
        lines
            .take_while(|line| line.trim_matches('"') != "end")
            .collect::<Vec<_>>()
    };
    let sql = "SELECT length(bytes) FROM noise";
    let size = (1 << 20).to_string();
    ask("SELECT 1");
    store.lock().unwrap().fault = Fault::Outage;
    assert!(!ask(sql).contains(&size));
    sandbox.fails(&format!("info {PACKAGE} {RUN} --skip-bad"), "503");
    store.lock().unwrap().fault = Fault::None;
    assert!(ask(sql).contains(&size));
}
